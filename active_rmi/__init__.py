"""Learns a full-field surrogate of an expensive simulation from few runs, and says how far to trust it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from active_rmi.errors import ActiveRmiError, InputError, OutputError

if TYPE_CHECKING:
    from active_rmi.config import load_config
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
    "load_config",
    "load_model",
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
    "load_config": "config",
    "load_model": "workflows.exported",
    "write_report": "workflows.report",
    "view": "workflows.viewer",
    "write_picture": "workflows.pictures.files",
    "simulate": "workflows.simulate",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
