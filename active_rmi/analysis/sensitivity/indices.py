"""Sobol indices of a quantity, on the model."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.stats import bootstrap, sobol_indices, uniform

from active_rmi.analysis.quantities.estimator import RESOLUTION, Estimator
from active_rmi.data.progress import Report, silent
from active_rmi.data.space import Space
from active_rmi.errors import InputError
from active_rmi.learner.uncertainty.calibration import COVERAGE
from active_rmi.learner.uncertainty.failures import LIKELY_FAILURE

SAMPLES, DIRECT_SAMPLES = 256, 4096
BLOCKS = 4  # of each set of points, to report progress by
ERROR_POINTS, MOST_REDRAWS = 128, 10_000
ORDERS = ("first_order", "total_order")


@dataclass(frozen=True)
class Index:
    value: float
    interval: tuple[float, float]  # 90%, for the sampling alone
    with_model_error: tuple[float, float]  # the same, widened by the most that the model's error can do


@dataclass(frozen=True)
class Sensitivity:
    quantity: str
    method: str
    samples: int
    first_order: dict[str, Index]
    total: dict[str, Index]
    std: float  # of the quantity over the space
    model_error: float  # root mean square, as a share of `std`
    failing_share: float  # of the space, where simulations are likely to fail
    dependent: bool  # constraints tie the parameters together, so an index alone may exceed its total


Predict = Callable[[np.ndarray], np.ndarray]  # from quantiles, (points, parameters), to the quantity
Estimates = dict[str, np.ndarray]  # for each order: (the index and its interval's ends, free parameters)


def sobol(
    estimator: Estimator, space: Space, samples: int | None = None, report: Report = silent
) -> Sensitivity:
    """Over the distributions and within the constraints of `space`. A fixed parameter has no index."""
    model, name = estimator.model, estimator.quantity.name
    if not space.free or np.ptp(estimator.values) <= RESOLUTION * np.abs(estimator.values).max():
        raise InputError(f"{name} is the same in every run, so it has no variance to share out.")
    samples = samples or (SAMPLES if estimator.cost else DIRECT_SAMPLES)
    total = samples * (2 * len(space.free) + 1 if space.constraints else max(len(space.free), 2) + 2)
    rows: list[np.ndarray] = []
    values: list[np.ndarray] = []

    def predicted(quantiles: np.ndarray) -> np.ndarray:
        first = len(values)
        for block in np.array_split(quantiles, BLOCKS):
            report("Predictions", sum(map(len, values)), total)
            rows.append(model.data.space.to_unit(space.points(space.at_quantiles(block))))
            values.append(estimator.means(rows[-1]))
        return np.hstack(values[first:])

    # An index that is exactly zero has no bootstrap interval, and is then its own.
    with warnings.catch_warnings(action="ignore"):
        found = (_dependent if space.constraints else _independent)(predicted, space, samples)
    points, std = np.vstack(rows), float(np.hstack(values).std())
    if not std:
        raise InputError(f"{name} is the same at every point, so it has no variance to share out.")
    error = estimator.rms_error(estimator.half_widths(points[:ERROR_POINTS])) / std

    def indices(order: str) -> dict[str, Index]:
        table = np.where(np.isnan(found[order]), found[order][0], found[order]).clip(0, 1)
        return {
            parameter: Index(value, (low, high), (_turned(low, -error), _turned(high, error)))
            for parameter, (value, low, high) in zip(space.free, table.T.tolist(), strict=True)
        }

    return Sensitivity(
        quantity=name,
        method=estimator.method,
        samples=samples,
        first_order=indices("first_order"),
        total=indices("total_order"),
        std=std,
        model_error=error,
        failing_share=float((model.failures.chance(points) >= LIKELY_FAILURE).mean()),
        dependent=bool(space.constraints),
    )


def _independent(predicted: Predict, space: Space, samples: int) -> Estimates:
    free = np.isin(space.names, space.free)

    def of_columns(columns: np.ndarray) -> np.ndarray:
        quantiles = np.full((columns.shape[1], len(free)), 0.5)
        quantiles[:, free] = columns[: free.sum()].T
        return predicted(quantiles)

    width = max(len(space.free), 2)  # SciPy fails on one input, so that gets an idle companion
    result = sobol_indices(func=of_columns, n=samples, dists=[uniform()] * width, rng=0)
    confidence = result.bootstrap(confidence_level=COVERAGE)
    return {
        order: np.array([getattr(result, order), *getattr(confidence, order).confidence_interval])[
            :, : free.sum()
        ]
        for order in ORDERS
    }


def _dependent(predicted: Predict, space: Space, samples: int) -> Estimates:
    """Constraints make parameters depend on each other, so each is drawn afresh given the rest.

    These are the indices of Kucherenko, Klymenko and Shah (2017), by Jansen's differences.
    """
    rng, base = np.random.default_rng(0), space.sobol_quantiles(samples, 0)

    def redrawn(which: np.ndarray) -> np.ndarray:
        quantiles, left = base.copy(), np.arange(samples)
        for _ in range(MOST_REDRAWS):  # where none succeeds, there is next to no room to move
            trial = np.where(which, rng.random((len(left), len(which))), base[left])
            met = space.is_feasible(space.at_quantiles(trial))
            quantiles[left[met]], left = trial[met], left[~met]
            if not len(left):
                break
        return predicted(quantiles)

    own, each = predicted(base), np.equal.outer(space.free, space.names)
    table = np.array([own, *map(redrawn, ~each), *map(redrawn, each)])

    def statistic(picks: np.ndarray) -> np.ndarray:
        some = table[:, picks]
        of_others, of_itself = np.split(np.square(some[1:] - some[0]).mean(axis=1) / (2 * some.var()), 2)
        return np.array([1 - of_others, of_itself])

    every = np.arange(samples)
    ends = bootstrap(
        (every,), statistic, n_resamples=999, confidence_level=COVERAGE, method="percentile", rng=0
    )
    return dict(zip(ORDERS, np.stack([statistic(every), *ends.confidence_interval], axis=1), strict=True))


def _turned(index: float, error: float) -> float:
    """The furthest that an error of this share of the standard deviation can move an index, up or down.

    An index is the squared sine of the angle between the quantity and the functions that it leaves out,
    and the error turns the quantity by at most its arcsine.
    """
    angle = np.arcsin(np.sqrt(index)) + np.arcsin(np.clip(error, -1, 1))
    return float(np.sin(np.clip(angle, 0, np.pi / 2)) ** 2)
