"""Models of the whole field history."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from torch import Tensor

from active_rmi.learner.dataset import Dataset, Part
from active_rmi.learner.uncertainty.belief import Belief


@dataclass(frozen=True)
class Estimate:
    """One prediction as lines, (lines, frames, channels, width), in physical units.

    `uncertainty` and `std` are worked out only on demand. The learner calibrates them, so each need only be
    in proportion to the error.
    """

    mean: Tensor
    uncertainty: Callable[[], float]  # of the whole history, whichever frames were asked for
    std: Callable[[], Tensor]  # shaped like `mean`


class Surrogate(Protocol):
    """Points are rows of the unit cube. It is built with no arguments, or with `context` if it takes one.

    One that cannot leave any run out lists those that it was not trained on as `held_out`. One that
    takes any time sets `continuous`, and is then asked for fractional frames. One that predicts from its
    state and some `files` in the context's folder, with no run, lists those files.
    """

    name: str

    def fit(self, data: Dataset, state: dict[str, Any], rng: np.random.Generator | None) -> dict[str, Any]:
        """Learn the runs, starting from the JSON `state` that the last fit returned (empty at first).

        With no `rng`, `state` came from these same runs, and the model is only to be rebuilt from it.
        """

    def predict(self, point: np.ndarray, part: Part, without: int | None = None) -> Estimate:
        """`without` is the index of the run at `point`, to be predicted from the others."""

    def belief(self, points: np.ndarray) -> Belief: ...


def due_for_tuning(data: Dataset, state: dict[str, Any], growth: float) -> bool:
    """Hyperparameters are kept until the runs have grown by this factor since `state["tuned_on"]`."""
    return len(data) >= growth * state.get("tuned_on", 0)
