"""A learner to try plug-ins in."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from active_rmi import plugins
from active_rmi.config import LearnerSettings, Physics
from active_rmi.data.arrays import read_arrays
from active_rmi.data.common_layout import common_layout
from active_rmi.data.output import Output
from active_rmi.data.sample import Sample
from active_rmi.data.space import Params
from active_rmi.learner import Learner
from active_rmi.testing.problems import SPACE, Problem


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


def require(holds: object, complaint: str) -> None:
    """Unlike `assert`, it is not switched off by `python -O`."""
    if not holds:
        raise AssertionError(complaint)
