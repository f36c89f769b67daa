"""Learns a full-field surrogate of an expensive simulation from few runs, and says how far to trust it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from active_rmi.errors import ActiveRmiError, InputError, OutputError

if TYPE_CHECKING:
    from active_rmi.analysis.compare import compare
    from active_rmi.analysis.invert import invert
    from active_rmi.analysis.optimize import optimize
    from active_rmi.analysis.propagate import propagate
    from active_rmi.analysis.quantities import quantities
    from active_rmi.analysis.sensitivity import sensitivity
    from active_rmi.config import load_config
    from active_rmi.data.quantity import reads
    from active_rmi.io.writers import write_fields
    from active_rmi.learner.surrogates import Surrogate
    from active_rmi.viz.pictures.files import write_picture
    from active_rmi.viz.report import write_report
    from active_rmi.viz.studies.calibration import write_posterior
    from active_rmi.viz.studies.propagation import write_propagation
    from active_rmi.viz.viewer import view
    from active_rmi.workflows.campaign import Campaign
    from active_rmi.workflows.checking import check
    from active_rmi.workflows.exported_model.loading import load_model
    from active_rmi.workflows.simulate import simulate

__all__ = [
    "ActiveRmiError",
    "Campaign",
    "InputError",
    "OutputError",
    "Surrogate",
    "check",
    "compare",
    "invert",
    "load_config",
    "load_model",
    "optimize",
    "propagate",
    "quantities",
    "reads",
    "sensitivity",
    "simulate",
    "view",
    "write_fields",
    "write_picture",
    "write_posterior",
    "write_propagation",
    "write_report",
]

# Imported on first use, so that `--help` and every worker process start quickly.
_HOMES = {
    "Campaign": "workflows.campaign",
    "Surrogate": "learner.surrogates",
    "check": "workflows.checking",
    "compare": "analysis.compare",
    "invert": "analysis.invert",
    "load_config": "config",
    "load_model": "workflows.exported_model.loading",
    "optimize": "analysis.optimize",
    "propagate": "analysis.propagate",
    "quantities": "analysis.quantities",
    "reads": "data.quantity",
    "sensitivity": "analysis.sensitivity",
    "simulate": "workflows.simulate",
    "view": "viz.viewer",
    "write_fields": "io.writers",
    "write_picture": "viz.pictures.files",
    "write_posterior": "viz.studies.calibration",
    "write_propagation": "viz.studies.propagation",
    "write_report": "viz.report",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
