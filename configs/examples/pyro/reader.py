"""Reads pyro's dumps: one HDF5 file for each time, with conserved variables as (x, y)."""

from pathlib import Path

import h5py
import numpy as np


def read(workdir: Path) -> dict[str, np.ndarray]:
    states = {}
    for file in workdir.glob("dump_*.h5"):
        with h5py.File(file, "r", locking=False) as dump:
            names = ("density", "x-momentum", "y-momentum")
            states[dump.attrs["time"]] = [dump[f"state/{name}/data"][:].T for name in names]
            grid = dict(dump["grid"].attrs)
    times = sorted(states)
    density, momentum_x, momentum_y = np.stack([states[time] for time in times], axis=1)
    return {
        "t": np.array(times),
        "x": (np.arange(grid["nx"]) + 0.5) * grid["xmax"] / grid["nx"],
        "y": (np.arange(grid["ny"]) + 0.5) * grid["ymax"] / grid["ny"],
        "density": density,
        "velocity_x": momentum_x / density,
        "velocity_y": momentum_y / density,
    }
