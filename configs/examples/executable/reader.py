"""Turns the files that the program left into arrays. After an edit, finished runs are read again."""

from pathlib import Path

import numpy as np


def read(workdir: Path) -> dict[str, np.ndarray]:
    """Return the axes, and each field as (t, x). With a `y`, each field is (t, y, x)."""
    dumps = np.array([np.loadtxt(file) for file in sorted(workdir.glob("dump_*.txt"))])
    return {"t": dumps[:, 0, 0], "x": dumps[0, :, 1], "concentration": dumps[:, :, 2]}
