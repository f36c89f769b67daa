"""Models of the whole field history."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from torch import Tensor

from active_rmi.learner.belief import Belief
from active_rmi.learner.dataset import Dataset


@dataclass(frozen=True)
class Estimate:
    """One prediction as lines, (lines, frames, channels, width), in physical units.

    The learner calibrates `uncertainty` and `std`, so each need only be in proportion to the error.
    """

    mean: Tensor
    uncertainty: float  # of the whole history, whichever frames were asked for
    std: Callable[[], Tensor]  # shaped like `mean`, and worked out only on demand


class Surrogate(Protocol):
    """It is built with no arguments. Points are rows of the unit cube."""

    name: str

    def fit(self, data: Dataset, state: dict[str, Any], rng: np.random.Generator | None) -> dict[str, Any]:
        """Learn the runs, starting from the JSON `state` that the last fit returned (empty at first).

        With no `rng`, `state` came from these same runs, and the model is only to be rebuilt from it.
        """

    def predict(self, point: np.ndarray, frames: np.ndarray, without: int | None = None) -> Estimate:
        """`without` is the index of the run at `point`, to be predicted from the others."""

    def belief(self, points: np.ndarray) -> Belief: ...


def due_for_tuning(data: Dataset, state: dict[str, Any], growth: float) -> bool:
    """Hyperparameters are kept until the runs have grown by this factor since `state["tuned_on"]`."""
    return len(data) >= growth * state.get("tuned_on", 0)
