"""Turns one run's folder into arrays. Put your own format in its place."""

from pathlib import Path

import numpy as np


def read(workdir: Path) -> dict[str, np.ndarray]:
    """Return `t`, and each field as (t, y, x). `x` and `y` may be left to the config's [output]."""
    return {name: np.load(workdir / f"{name}.npy") for name in ("t", "density", "velocity_x", "velocity_y")}
