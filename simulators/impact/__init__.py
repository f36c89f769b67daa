"""A copper plate strikes a grooved copper target, whose free face throws Richtmyer-Meshkov jets.

See docs/impact.md. Numba is imported only to simulate.
"""

from pathlib import Path
from typing import Any

import numpy as np

from active_rmi.simulators.hydro.mesh import Deposit, centres
from active_rmi.simulators.impact.layout import Layout
from active_rmi.simulators.impact.settings import Settings, resolve

__all__ = ["Settings", "initial_state", "simulate"]

FIELDS = ("density", "velocity_x", "velocity_y")


def simulate(params: dict[str, float], workdir: Path, **options: Any) -> dict[str, np.ndarray]:
    """Run one impact, and return the axes t, x and y and the fields (t, y, x). Nothing goes in `workdir`.

    `options` are the fields of `Settings`. `params` holds b, q, s, and any numeric setting to override.
    Where it holds knots of the free face, it may leave the grooves out.
    """
    groove, settings = resolve(params, options)
    from active_rmi.simulators.hydro.solver import Solver

    layout = Layout(groove, settings)
    x_edges, y_edges = layout.lattice.x_edges, layout.lattice.y_edges
    solver = Solver(layout.mesh(), layout.bodies())
    deposit = Deposit(solver.mesh, x_edges, y_edges)
    times = np.linspace(0, settings.end_time, settings.frames)
    fields = {
        name: np.empty((settings.frames, settings.rows, settings.columns), np.float32) for name in FIELDS
    }
    for frame, nodes in enumerate(solver.frames(times)):
        for name, values in zip(FIELDS, deposit.fields(nodes), strict=True):
            fields[name][frame] = values
    return {"t": times, "x": centres(x_edges), "y": centres(y_edges), **fields}


def warm_up() -> None:
    """Load the compiled kernels once, in the process from which each run is forked."""
    import numba

    # A pool of threads would not survive the fork.
    if numba.config.NUMBA_NUM_THREADS == 1:  # type: ignore[attr-defined]
        simulate({"b": 0.1, "q": 5, "s": 0}, Path(), cells=16, rows=2, columns=2, frames=2, end_time=0.1)


def initial_state(params: dict[str, float], **options: Any) -> dict[str, np.ndarray]:
    """The density (y, x) of `simulate`'s first frame, without running the solver."""
    return {"density": Layout(*resolve(params, options)).density()}
