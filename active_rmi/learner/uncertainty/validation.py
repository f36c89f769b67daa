"""What is learned from predicting each run without itself."""

from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from active_rmi.learner.uncertainty.error_model import UNCERTAINTY, ErrorModel, Signs


@dataclass(frozen=True)
class Validation:
    runs: list[str]  # their keys, in the order of `signs` and `errors`
    signs: list[Signs]
    errors: np.ndarray
    std_factors: list[float]  # for each field: what makes the 90% intervals hold 90% of the values
    # For each field whose initial state is nearer the first frame than the model is, the ratio of the errors.
    initial_ratios: dict[str, float]
    factor_frames: list[float] = field(default_factory=list)
    frame_factors: list[list[float]] = field(default_factory=list)  # at those, for each field
    even_share: float = 0.0  # see calibration.py for this and the next
    front_gain: float = 0.0
    cohorts: list[int] = field(default_factory=list)  # see `ErrorModel.fit`
    worst: dict[str, Any] = field(default_factory=dict)  # see `worst_frame`

    def factors(self, frames: np.ndarray) -> np.ndarray:
        """(frames, fields): what the surrogate's `std` is multiplied by."""
        own = [np.interp(frames, self.factor_frames, row) for row in np.transpose(self.frame_factors)]
        return (np.transpose(own or [np.ones(len(frames))]) * self.std_factors).astype(np.float32)

    @cached_property
    def error_model(self) -> ErrorModel:
        return self._fitted(None)

    @cached_property
    def uncertainty_model(self) -> ErrorModel:
        """The estimate with no indicators."""
        return self._fitted([UNCERTAINTY])

    @cached_property
    def _violation_model(self) -> ErrorModel:
        return self._fitted([name for name in self.signs[0] if name != UNCERTAINTY])

    def _fitted(self, names: list[str] | None) -> ErrorModel:
        return ErrorModel.fit(self.signs, self.errors.tolist(), names, self.cohorts)

    def violation(self, signs: Signs) -> float:
        """The indicators in one number, with no help from the GP's uncertainty."""
        return self._violation_model.estimate(signs)

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"errors": self.errors.tolist()}

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> Self:
        stored = cls(**record)
        return replace(stored, errors=np.array(stored.errors))
