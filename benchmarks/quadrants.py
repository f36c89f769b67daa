"""Four gases that meet at a point, seen on a disc of triangles. Nothing was tuned on it."""

from functools import cache

import numpy as np
from scipy.ndimage import map_coordinates
from scipy.spatial import Delaunay

from active_rmi.config import Config, load_config
from active_rmi.simulators.gas.problems import GAMMA
from active_rmi.simulators.gas.solver import solve

CELLS, NODES, TIMES = 64, 3000, np.linspace(0, 0.2, 9)


def config() -> Config:
    """It gives no initial state."""
    bounds = {"pressure": (1.5, 4), "density": (0.4, 2), "x_centre": (0.4, 0.6)}
    parameters = {name: {"low": low, "high": high} for name, (low, high) in bounds.items()}
    return load_config(
        {"parameters": parameters, "physics": load_config("shock-bubble").physics.model_dump()}
    )


@cache
def _mesh() -> dict:
    turns = np.arange(NODES) * np.pi * (3 - 5**0.5)
    points = 0.5 + 0.48 * np.sqrt((np.arange(NODES) + 0.5) / NODES)[:, None] * np.column_stack(
        [np.cos(turns), np.sin(turns)]
    )
    return {"points": points, "cells": Delaunay(points).simplices}


def simulate(params: dict) -> dict:
    y, x = (np.indices((CELLS, CELLS)) + 0.5) / CELLS
    right, upper = ((1 + np.tanh(CELLS * offset)) / 2 for offset in (x - params["x_centre"], y - 0.5))
    start = {
        "density": 1 + (params["density"] - 1) * right * upper + (1 - right) * (1 - upper),
        "velocity_x": 0.4 * (1 - right) * upper,
        "velocity_y": 0.4 * right * (1 - upper),
        "pressure": 0.6 + (params["pressure"] - 0.6) * (1 - right) * (1 - upper),
    }
    places = CELLS * _mesh()["points"].T[::-1] - 0.5
    fields = solve(start, 1 / CELLS, TIMES, "", GAMMA)
    return (
        _mesh()
        | {"t": TIMES}
        | {
            name: np.array([map_coordinates(frame, places, order=1) for frame in frames])
            for name, frames in fields.items()
        }
    )
