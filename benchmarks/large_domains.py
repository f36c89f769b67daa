"""Closed-form simulators with large output: a spherical front that spreads from a centre which moves."""

import numpy as np


def _front(params: dict, t: np.ndarray, *places: np.ndarray) -> np.ndarray:
    centre = 0.4 + 0.2 * params["a"], 0.5, 0.5
    radius = np.sqrt(sum((axis - middle) ** 2 for axis, middle in zip(places, centre, strict=False)))
    radius, ahead = np.float32(radius), np.float32(0.1 + (0.1 + 0.2 * params["b"]) * t)
    return np.float32(1 + params["c"]) * np.tanh(np.float32(12) * np.subtract.outer(ahead, radius))


def volume(params: dict, workdir) -> dict:
    """128³ cells, and 20 frames."""
    t, x = np.linspace(0, 1, 20), (np.arange(128) + 0.5) / 128
    return {"t": t, "x": x, "y": x, "z": x, "u": _front(params, t, x, x[:, None], x[:, None, None])}


def mesh(params: dict, workdir) -> dict:
    """A million points and two million triangles, in no order, and 20 frames."""
    t, side, rng = np.linspace(0, 1, 20), 1000, np.random.default_rng(0)
    index = rng.permutation(side**2).reshape(side, side)
    points = np.empty((side**2, 2))
    points[index.ravel()] = np.indices((side, side)).reshape(2, -1).T + rng.uniform(0.3, 0.7, points.shape)
    a, b, c, d = (index[i : side - 1 + i, j : side - 1 + j].ravel() for i in (0, 1) for j in (0, 1))
    cells = np.concatenate([np.column_stack([a, b, d]), np.column_stack([a, d, c])])
    return {"t": t, "points": points / side, "cells": cells, "u": _front(params, t, *points.T / side)}
