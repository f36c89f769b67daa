"""The simulator protocol, and the simulator that a config describes."""

import ast
import inspect
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from pydantic import ValidationError

from active_rmi import plugins
from active_rmi.config import Config, SimulatorSettings
from active_rmi.config.loading import explain
from active_rmi.data.fields import InitialState
from active_rmi.data.output import finite_array
from active_rmi.data.space import Params
from active_rmi.errors import InputError, OutputError


class Simulator(Protocol):
    def __call__(self, params: Params, workdir: Path) -> Mapping[str, np.ndarray]:
        """Run once in the empty folder `workdir`. Return `t`, `x`, `y` and each field as (t, y, x)."""


def load_simulator(config: Config) -> Simulator:
    settings = _settings(config)
    return _bound("function", settings.function, settings, "params", "workdir")


def load_initial_state(config: Config) -> InitialState | None:
    settings = config.simulator
    if settings is None or settings.initial_state is None:
        return None
    return _bound("initial_state", settings.initial_state, settings, "params")


def check_simulator(config: Config) -> None:
    """Find what can be found wrong without spending a simulation."""
    load_simulator(config)
    initial_state = load_initial_state(config)
    if initial_state is None:
        return
    centre = config.space.from_unit([0.5] * config.space.dimension)
    try:
        state = initial_state(centre)
        if not isinstance(state, Mapping) or not state:
            raise OutputError("it must return a dict of arrays")
        for name, values in state.items():
            finite_array(name, values, np.float32)
    except ValidationError as error:
        raise InputError(f"Please mend the config:\n{explain(error, 'simulator.options')}") from error
    except Exception as error:
        raise InputError(f"simulator.initial_state failed at {centre}: {error!r}") from error


def simulator_sources(config: Config) -> dict[str, str]:
    """The user's text that decides a run's result, by file name, less its comments and layout."""
    file = plugins.source_file(config.simulator.function) if config.simulator else None
    return {file.name: ast.unparse(ast.parse(file.read_bytes()))} if file else {}


def _settings(config: Config) -> SimulatorSettings:
    if config.simulator is None:
        raise InputError('The config has no simulator. Add [simulator] with function = "model.py:simulate".')
    return config.simulator


def _bound(key: str, spec: str, settings: SimulatorSettings, *arguments: str) -> Any:
    try:
        function = plugins.load(spec, "simulators")
        inspect.signature(function).bind(*arguments, **settings.options)
    except InputError as error:
        raise InputError(f"simulator.{key}: {error}") from error
    except TypeError as error:
        call = ", ".join([*arguments, *(f"{option}=..." for option in settings.options)])
        raise InputError(
            f"simulator.{key}: {plugins.short_name(spec)} cannot be called with ({call}): {error}."
        ) from error
    return partial(function, **settings.options)
