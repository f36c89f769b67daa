"""A small problem on each kind of domain, and a learner to try plug-ins in."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from active_rmi import plugins
from active_rmi.config import LearnerSettings, Physics
from active_rmi.data.arrays import read_arrays
from active_rmi.data.common_layout import common_layout
from active_rmi.data.output import Output
from active_rmi.data.sample import Sample
from active_rmi.data.space import Parameter, Params, Space
from active_rmi.learner import Learner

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


def taught(
    problem: Problem, points: Iterable[Params], kind: str, spec: str, options: Mapping[str, Any] | None = None
) -> Learner:
    """A learner that has been told these runs, with the given `surrogate` or `strategy`."""
    spec = plugins.anchored(spec, Path())

    def initial_state(params: Params) -> dict[str, np.ndarray]:
        run = read_arrays(problem(params))
        first = dict(zip(run.layout.names, run.flat[0].reshape(-1, *run.layout.domain.shape), strict=True))
        return {name: np.ma.masked_invalid(values) for name, values in first.items()}

    settings = LearnerSettings.model_validate({"surrogate": "pod-gp"} | {kind: spec} | dict(options or {}))
    learner = Learner(SPACE, settings, Physics(), initial_state if "t" in problem(SPACE.centre) else None)
    samples = [Sample.of(params, read_arrays(problem(params))) for params in points]
    learner.tell(common_layout((sample.layout for sample in samples), Output())[0], samples)
    return learner


def design(count: int, seed: int = 0) -> list[Params]:
    return list(map(SPACE.from_unit, SPACE.sobol(count, seed)))


def require(holds: object, complaint: str) -> None:
    """Unlike `assert`, it is not switched off by `python -O`."""
    if not holds:
        raise AssertionError(complaint)
