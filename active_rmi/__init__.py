"""Learns a full-field surrogate of an expensive simulation from few runs, and says how far to trust it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from active_rmi.errors import ActiveRmiError, InputError, OutputError

if TYPE_CHECKING:
    from active_rmi.config import load_config
    from active_rmi.data.quantity import reads
    from active_rmi.workflows.answers import invert, optimize, quantities, sensitivity
    from active_rmi.workflows.campaign import Campaign
    from active_rmi.workflows.checking import check
    from active_rmi.workflows.compare import compare
    from active_rmi.workflows.exported import load_model
    from active_rmi.workflows.pictures.files import write_picture
    from active_rmi.workflows.report import write_report
    from active_rmi.workflows.simulate import simulate
    from active_rmi.workflows.viewer import view

__all__ = [
    "ActiveRmiError",
    "Campaign",
    "InputError",
    "OutputError",
    "check",
    "compare",
    "invert",
    "load_config",
    "load_model",
    "optimize",
    "quantities",
    "reads",
    "sensitivity",
    "simulate",
    "view",
    "write_picture",
    "write_report",
]

# Imported on first use, so that `--help` and every worker process start quickly.
_HOMES = {
    "Campaign": "workflows.campaign",
    "check": "workflows.checking",
    "compare": "workflows.compare",
    "invert": "workflows.answers",
    "load_config": "config",
    "load_model": "workflows.exported",
    "optimize": "workflows.answers",
    "quantities": "workflows.answers",
    "reads": "data.quantity",
    "sensitivity": "workflows.answers",
    "simulate": "workflows.simulate",
    "view": "workflows.viewer",
    "write_picture": "workflows.pictures.files",
    "write_report": "workflows.report",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
