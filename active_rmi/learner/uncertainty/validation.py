"""What is learned from predicting each run without itself."""

from dataclasses import asdict, dataclass, replace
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

    @cached_property
    def error_model(self) -> ErrorModel:
        return ErrorModel.fit(self.signs, self.errors.tolist())

    @cached_property
    def uncertainty_model(self) -> ErrorModel:
        """The estimate with no indicators."""
        return ErrorModel.fit(self.signs, self.errors.tolist(), [UNCERTAINTY])

    @cached_property
    def _violation_model(self) -> ErrorModel:
        return ErrorModel.fit(
            self.signs, self.errors.tolist(), [n for n in self.signs[0] if n != UNCERTAINTY]
        )

    def violation(self, signs: Signs) -> float:
        """The indicators in one number, with no help from the GP's uncertainty."""
        return self._violation_model.estimate(signs)

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"errors": self.errors.tolist()}

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> Self:
        stored = cls(**record)
        return replace(stored, errors=np.array(stored.errors))
