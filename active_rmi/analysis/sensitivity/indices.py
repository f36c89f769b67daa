"""Sobol indices of a quantity, by SciPy's estimators on the model."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy.stats import sobol_indices, uniform

from active_rmi.analysis.quantities.estimator import RESOLUTION, Estimator
from active_rmi.data.progress import Report, silent
from active_rmi.errors import InputError
from active_rmi.learner.uncertainty.calibration import COVERAGE
from active_rmi.learner.uncertainty.failures import LIKELY_FAILURE

SAMPLES, DIRECT_SAMPLES = 256, 4096
BLOCKS = 4  # of each set of points, to report progress by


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


def sobol(estimator: Estimator, samples: int | None = None, report: Report = silent) -> Sensitivity:
    """Parameters are independent, and uniform over their bounds on their own scales."""
    space, name = estimator.model.data.space, estimator.quantity.name
    if np.ptp(estimator.values) <= RESOLUTION * np.abs(estimator.values).max():
        raise InputError(f"{name} is the same in every run, so it has no variance to share out.")
    samples = samples or (SAMPLES if estimator.cost else DIRECT_SAMPLES)
    width = max(space.dimension, 2)  # SciPy fails on one input, so that gets an idle companion
    parts: list[np.ndarray] = []

    def predicted(columns: np.ndarray) -> np.ndarray:
        first = len(parts)
        for block in np.array_split(columns.T, BLOCKS):
            report("Predictions", sum(part.shape[1] for part in parts), samples * (width + 2))
            points = space.snap(block[:, : space.dimension])
            parts.append(np.array([*estimator.predict(points), estimator.model.failures.chance(points)]))
        return np.hstack(parts[first:])[0]

    result = sobol_indices(func=predicted, n=samples, dists=[uniform()] * width, rng=0)
    values, half_widths, chances = np.hstack(parts)
    error = estimator.rms_error(half_widths) / values.std()
    # An index that is exactly zero has no bootstrap interval, and is then its own.
    with warnings.catch_warnings(action="ignore"):
        confidence = result.bootstrap(confidence_level=COVERAGE)

    def indices(order: str) -> dict[str, Index]:
        estimate, interval = getattr(result, order), getattr(confidence, order).confidence_interval
        ends = [np.where(np.isnan(end), estimate, end) for end in interval]
        columns = (column[: space.dimension].clip(0, 1).tolist() for column in (estimate, *ends))
        return {
            parameter: Index(value, (low, high), (_turned(low, -error), _turned(high, error)))
            for parameter, value, low, high in zip(space.names, *columns, strict=True)
        }

    return Sensitivity(
        quantity=name,
        method=estimator.method,
        samples=samples,
        first_order=indices("first_order"),
        total=indices("total_order"),
        std=float(values.std()),
        model_error=float(error),
        failing_share=float((chances >= LIKELY_FAILURE).mean()),
    )


def _turned(index: float, error: float) -> float:
    """The furthest that an error of this share of the standard deviation can move an index, up or down.

    An index is the squared sine of the angle between the quantity and the functions that it leaves out,
    and the error turns the quantity by at most its arcsine.
    """
    angle = np.arcsin(np.sqrt(index)) + np.arcsin(np.clip(error, -1, 1))
    return float(np.sin(np.clip(angle, 0, np.pi / 2)) ** 2)
