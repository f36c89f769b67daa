"""Turns the GP's uncertainty and the indicators into an estimate of the error.

    log error = intercept + Σ weight · log(sign + floor)

It is fitted on leave-one-run-out errors. An indicator can mislead, so no weight is negative, and all are
shrunk towards "the error is proportional to the uncertainty".
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import nnls

UNCERTAINTY = "uncertainty"
PRIOR_RUNS = 4.0  # the prior counts for as much as this many runs
FLOOR_SHARE = 0.05  # of a sign's mean, so that a zero does not send its logarithm away
SMALLEST_ERROR = 1e-9

Signs = Mapping[str, float]


@dataclass(frozen=True)
class ErrorModel:
    intercept: float
    weights: dict[str, float]
    floors: dict[str, float]
    scatter: float  # of log error about the fit

    @classmethod
    def fit(cls, signs: Sequence[Signs], errors: Sequence[float], names: Sequence[str] | None = None) -> Self:
        """Use the given signs, or else all that every run has."""
        names = [n for n in (signs[0] if names is None else names) if all(n in row for row in signs)]
        table = np.array([[row[name] for name in names] for row in signs]).reshape(len(signs), -1)
        floors = FLOOR_SHARE * table.mean(axis=0) + np.finfo(float).tiny
        logs, target = np.log(table + floors), np.log(np.maximum(errors, SMALLEST_ERROR))
        prior = np.array([float(name == UNCERTAINTY) for name in names])
        # Relative to each sign's own spread; but one that hardly varies must not get a huge weight.
        stiffness = np.sqrt(PRIOR_RUNS) * np.maximum(logs.std(axis=0), 0.5 * target.std() + 1e-3)
        system = np.vstack([logs - logs.mean(axis=0), np.diag(stiffness)])
        weights = nnls(system, np.append(target - target.mean(), stiffness * prior))[0] if names else prior
        residuals = target - logs @ weights
        # The estimate is to be right in the mean, and not in the mean of logarithms.
        shape = logs @ weights
        intercept = np.log(np.exp(target).sum() / np.exp(shape - shape.max()).sum()) - shape.max()
        freedom = max(1, len(errors) - 1 - np.count_nonzero(weights) / 2)
        return cls(
            float(intercept),
            dict(zip(names, weights.tolist(), strict=True)),
            dict(zip(names, floors.tolist(), strict=True)),
            float(np.sqrt(residuals.var() * len(errors) / freedom)),
        )

    def estimate(self, signs: Signs) -> float:
        logs = [w * np.log(signs.get(name, 0.0) + self.floors[name]) for name, w in self.weights.items() if w]
        return float(np.exp(self.intercept + sum(logs)))
