"""Measures of the impact's quality, for the tests and the benchmark."""

from pathlib import Path
from typing import Any

import numpy as np

from active_rmi.simulators.hydro.solver import Solver
from active_rmi.simulators.impact import FIELDS, simulate
from active_rmi.simulators.impact.jets import jet_length
from active_rmi.simulators.impact.layout import Layout
from active_rmi.simulators.impact.settings import resolve

BOUNDS = {"b": (0.1, 0.25), "q": (5.0, 25.0), "s": (0.0, 3.14)}
TYPICAL = {"b": 0.175, "q": 12.0, "s": 1.0}


def run(params: dict[str, float] = TYPICAL, **options: Any) -> dict[str, np.ndarray]:
    return simulate(params, Path(), **options)


def start(params: dict[str, float] = TYPICAL, threads: int = 1, **options: Any) -> Solver:
    """The solver of `simulate`, before its first step."""
    layout = Layout(*resolve(params, options))
    return Solver(layout.mesh(), layout.bodies(), threads)


def drift(totals: np.ndarray) -> float:
    return float(np.abs(totals / totals[0] - 1).max())


def output_drifts(result: dict[str, np.ndarray]) -> dict[str, float]:
    """The largest relative change of mass and x-momentum, summed over the output window."""
    density = result["density"].astype(float)
    momentum = density * result["velocity_x"]
    return {"mass": drift(density.sum(axis=(1, 2))), "x_momentum": drift(momentum.sum(axis=(1, 2)))}


def energy_drift(params: dict[str, float] = TYPICAL) -> float:
    solver = start(params)
    return drift(np.array([solver.total_energy for _ in solver.frames(np.linspace(0, 7, 51))]))


def sensitivity(name: str, steps: list[float]) -> dict[str, list[float]]:
    """Each field's mean change, over its range, as one parameter moves by fractions of its own range."""
    low, high = BOUNDS[name]
    base = run()
    moved = [run(TYPICAL | {name: TYPICAL[name] + step * (high - low)}) for step in steps]
    return {
        field: [float(np.abs(other[field] - base[field]).mean() / np.ptp(base[field])) for other in moved]
        for field in FIELDS
    }


def ripple_height(amplitude: float, *, strength: bool) -> np.ndarray:
    """The peak-to-trough height of the free face of an ungrooved target, at 0, 1, ... 7 µs."""
    result = run(TYPICAL | {"b": 0}, free_face_amplitude=amplitude, strength=strength, frames=8)
    # A skin thicker than the blur of the surface resolves heights well below a cell.
    return jet_length(result["density"], result["x"], skin=1.0)


def final_jet_length(cells: int) -> float:
    result = run(cells=cells, frames=2)
    return float(jet_length(result["density"][-1], result["x"]))
