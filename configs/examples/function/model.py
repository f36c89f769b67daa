"""A pulse that drifts and spreads. Put your own simulation in its place."""

from pathlib import Path

import numpy as np


def simulate(params: dict[str, float], workdir: Path, cells: int) -> dict[str, np.ndarray]:
    """Runs in its own process, in the empty folder `workdir`. An exception makes a failed run.

    Return the axes, and each field as (t, x). With a `y`, each field is (t, y, x).
    """
    t, x = np.linspace(0, 1, 21), (np.arange(cells) + 0.5) / cells
    variance = 0.005 + 2 * params["diffusivity"] * t[:, None]
    pulse = np.exp(-((x - 0.2 - params["speed"] * t[:, None]) ** 2) / (2 * variance)) / np.sqrt(variance)
    return {"t": t, "x": x, "concentration": pulse}


def initial_state(params: dict[str, float], cells: int) -> dict[str, np.ndarray]:
    """Any fields at the first time, on the same grid. It is called often, so keep it quick."""
    x = (np.arange(cells) + 0.5) / cells
    return {"concentration": np.exp(-((x - 0.2) ** 2) / 0.01) / np.sqrt(0.005)}
