"""Turns the GP's uncertainty and the indicators into an estimate of the error.

    log error = intercept + Σ weight · log(sign + floor)

It is fitted on leave-one-run-out errors. An indicator can mislead, so no weight is negative, and all are
shrunk towards "the error is proportional to the uncertainty".
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

UNCERTAINTY = "uncertainty"
PRIOR_RUNS = 4.0  # the prior counts for as much as this many runs
FLOOR_SHARE = 0.05  # of a sign's mean, so that a zero does not send its logarithm away
COHORT_STIFFNESS = 2.5  # a cohort's few runs show less of an indicator's worth than their number suggests
UNCERTAINTY_FLOOR = 1e-3
SMALLEST_ERROR = 1e-9

Signs = Mapping[str, float]


@dataclass(frozen=True)
class ErrorModel:
    intercept: float
    weights: dict[str, float]
    floors: dict[str, float]
    scatter: float  # of the errors about the fit, as a share of their mean

    @classmethod
    def fit(
        cls,
        signs: Sequence[Signs],
        errors: Sequence[float],
        names: Sequence[str] | None = None,
        cohorts: Sequence[int] = (),
    ) -> Self:
        """Fit it to left-out runs.

        Args:
            signs: Each run's.
            errors: Each run's.
            names: The signs to use. By default, all that every run has.
            cohorts: If earlier models predicted the runs, a number for each that tells its model. An earlier
                one has more error and more of every sign, which would pass for a link between them.
        """
        from scipy.optimize import nnls  # slow to import, and predicting needs none

        names = [n for n in (signs[0] if names is None else names) if all(n in row for row in signs)]
        table = np.array([[row[name] for name in names] for row in signs]).reshape(len(signs), -1)
        prior = np.array([float(name == UNCERTAINTY) for name in names])
        floors = np.where(prior, UNCERTAINTY_FLOOR, FLOOR_SHARE) * table.mean(axis=0) + np.finfo(float).tiny
        sizes = np.maximum(errors, SMALLEST_ERROR)
        logs, target = np.log(table + floors), np.log(sizes + FLOOR_SHARE * sizes.mean())
        together = np.equal.outer(*[cohorts or np.zeros(len(errors))] * 2)
        cohort_mean = together / together.sum(axis=1, keepdims=True)
        spread, wanted = logs - cohort_mean @ logs, target - cohort_mean @ target
        # Relative to each sign's own spread; but one that hardly varies must not get a huge weight.
        stiffness = np.sqrt(PRIOR_RUNS) * np.maximum(spread.std(axis=0), 0.5 * wanted.std() + 1e-3)
        if cohorts:  # the fit must carry over to a far better model, as only a plain proportion does
            stiffness *= np.where(prior, 1e3, COHORT_STIFFNESS)
        system = np.vstack([spread, np.diag(stiffness)])
        weights = nnls(system, np.append(wanted, stiffness * prior))[0] if names else prior
        # The estimate is to be right in the mean, and not in the mean of logarithms.
        top = (logs @ weights).max()
        shape = np.exp(logs @ weights - top)
        actual, expected = (values / (cohort_mean @ shape) for values in (sizes, shape))
        ratio = actual.sum() / expected.sum()
        freedom = max(1, len(errors) - 1 - np.count_nonzero(weights) / 2)
        return cls(
            float(np.log(ratio) - top),
            dict(zip(names, weights.tolist(), strict=True)),
            dict(zip(names, floors.tolist(), strict=True)),
            float(np.sqrt(np.square(actual / ratio - expected).sum() / freedom)),
        )

    def estimate(self, signs: Signs) -> float:
        logs = [w * np.log(signs.get(name, 0.0) + self.floors[name]) for name, w in self.weights.items() if w]
        return float(np.exp(self.intercept + sum(logs)))
