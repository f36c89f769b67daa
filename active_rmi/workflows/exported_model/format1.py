"""Reads the record of a model that was exported in format 1, as format 2 has it."""

import base64
import zlib
from typing import Any

import numpy as np

from active_rmi.data.domain import Grid
from active_rmi.data.fields import Layout

VALIDATED_RUNS = 48


def layout_of(record: dict[str, Any]) -> Layout:
    axes = {name: np.array(values) for name, values in record["layout"].items() if name != "names"}
    return Layout(tuple(record["layout"]["names"]), axes.pop("t"), Grid(**axes))


def upgraded_state(record: dict[str, Any], keys: list[str]) -> dict[str, Any]:
    """The learner's state, with each run under its new key in place of its old one or its position."""
    old, layout = record["state"], layout_of(record)
    conventions, surrogate = old["survey"]["conventions"] or {}, old["surrogate"]
    channels = len(layout.names) + ("faintest" in conventions)
    renamed = {run["key"]: key for run, key in zip(record["runs"], keys, strict=True)}

    def local(state: dict[str, Any]) -> dict[str, Any]:
        metric = dict(state["metric"])
        axis = "x" if metric.pop("transposed") else "y"
        return state | {"channels": channels, "metric": metric | {"axis": axis}}

    validated = [
        keys[i] for i in np.unique(np.linspace(0, len(keys) - 1, VALIDATED_RUNS).round().astype(int))
    ]
    if "lesson" in surrogate:
        stage = surrogate["lesson"]
        validated = [key for was, key in renamed.items() if was in stage["held_out"]][:VALIDATED_RUNS]
        runs = {name: [renamed[key] for key in stage[name]] for name in ("trained", "held_out")}
        weights = next(name for name in record["files"] if name != "initial-state.safetensors")
        surrogate = {
            "stage": stage | runs | {"name": weights.partition(".")[0]},
            "errors": surrogate["doubt"],
        }
    elif "metric" in surrogate:
        surrogate = local(surrogate)
    elif "kernel" not in surrogate:
        share = surrogate.get("share", 0.0)
        shares = {name: part for name, part in (("local-gp", share), ("pod-gp", 1 - share)) if part}
        members = {
            name: local(surrogate["local"]) if name == "local-gp" else surrogate["pod"] for name in shares
        }
        surrogate = {"shares": shares, "members": members, "tuned_on": len(keys)}
    validation = old["validation"] | {"runs": validated, "initial_ratios": {}}
    return {
        "surrogate": surrogate,
        "statistics": _statistics(old["survey"], layout),
        "validation": validation,
    }


def _statistics(survey: dict[str, Any], layout: Layout) -> dict[str, Any]:
    """Format 1 knew no holes, logarithms or unchanging cells."""
    fields, conventions = len(layout.names), survey["conventions"] or {}
    everywhere = np.packbits(np.ones((fields, layout.domain.size), bool)).tobytes()
    along_x, along_y = survey["extents"]
    return {
        "low": survey["low"],
        "high": survey["high"],
        "rounding": [1e-6] * fields,
        "holes_move": [0] * fields,
        "changing": base64.b64encode(zlib.compress(everywhere)).decode(),
        "fills": ["nan"] * fields,
        "support": np.stack([along_y, along_x][-len(layout.domain.shape) :], axis=1).tolist(),
        "least_density": conventions.get("faintest", "inf"),
        "has_vacuum": "faintest" in conventions,
        "vacuum_moves": False,
        "logarithmic": [],
    }
