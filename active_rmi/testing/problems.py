"""A small problem on each kind of domain."""

from collections.abc import Callable
from typing import Any

import numpy as np

from active_rmi.data.parameter import Parameter
from active_rmi.data.space import Params, Space

SPACE = Space({"a": Parameter(low=1, high=2), "k": Parameter(low=1, high=3)})
T, X = np.linspace(0, 1, 4), (np.arange(8) + 0.5) / 8

Problem = Callable[[Params], dict[str, Any]]


def _wave(p: Params, *places: np.ndarray) -> np.ndarray:
    return p["a"] * np.sin(p["k"] * (1 + sum(places)) - T.reshape(-1, *[1] * np.ndim(sum(places))))


def plane(p: Params) -> dict[str, Any]:
    return {
        "t": T,
        "x": X,
        "y": X[:6],
        "u": _wave(p, X, X[:6, None]),
        "heat": 2 + _wave(p, X, 0 * X[:6, None]) ** 2,
    }


def holed(p: Params) -> dict[str, Any]:
    u = _wave(p, X, X[:6, None])
    return {"t": T, "x": X, "y": X[:6], "u": np.ma.masked_where(np.abs(X - X[:6, None]) + 0 * u < 0.01, u)}


def line(p: Params) -> dict[str, Any]:
    return {"t": T, "x": X, "u": _wave(p, X)}


def volume(p: Params) -> dict[str, Any]:
    return {"t": T, "x": X, "y": X[:4], "z": X[:3], "u": _wave(p, X, X[:4, None], X[:3, None, None])}


def mesh(p: Params) -> dict[str, Any]:
    """Steady, with a vector field, on a fan of triangles."""
    points = np.vstack([(0, 0), np.column_stack([np.cos(3 * X), np.sin(3 * X)])])
    cells = [(0, corner, corner + 1) for corner in range(1, len(X))]
    return {"points": points, "cells": cells, "u": _wave(p, points[:, 0])[0, :, None] * (1, 2)}


def trace(p: Params) -> dict[str, Any]:
    return {"t": T, "u": _wave(p)}


def number(p: Params) -> dict[str, Any]:
    return {"u": _wave(p)[0]}


PROBLEMS: list[Problem] = [plane, holed, line, volume, mesh, trace, number]


def design(count: int, seed: int = 0) -> list[Params]:
    return list(map(SPACE.from_unit, SPACE.sobol(count, seed)))
