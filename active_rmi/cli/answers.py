from collections.abc import Callable

from active_rmi.cli.invert import invert
from active_rmi.cli.optimize import optimize
from active_rmi.cli.quantities import quantities
from active_rmi.cli.sensitivity import sensitivity

COMMANDS: tuple[Callable[..., None], ...] = (quantities, optimize, invert, sensitivity)
