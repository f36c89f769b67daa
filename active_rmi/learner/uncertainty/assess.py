"""A model's mean error over the whole space, what that is confidently below, and what may still hide."""

from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import stdtrit

from active_rmi.data.assessment import Assessment
from active_rmi.learner.model import Model
from active_rmi.learner.uncertainty.failures import LIKELY_FAILURE
from active_rmi.learner.uncertainty.headline import beside_guesses
from active_rmi.learner.uncertainty.validation import Validation

PROBES, MOST_PROBES, PROBED_VALUES = 16, 64, 200_000  # small runs get more probes
POINTS_PER_PROBE, GAP_POINTS, GAP_CENTRES = 8, 1024, 128
CONFIDENCE = 0.95
FEWEST_RUNS_FOR_A_BOUND, FEWEST_VALIDATED = 8, 4
# Leaving a run out is not quite like meeting a new point, least so where errors scatter and runs are few.
# These set the std of the log ratio of the two. They were chosen on the tuning half of benchmarks/trust.
BIAS, SCATTER_BIAS, BIASING_SCATTER = 0.15, 0.8, 0.5
LEAST_BIAS, EARLIER_MODELS_BIAS = 0.05, 0.13
MOST_SCATTER = 1.1  # more comes of one outlier, which has raised the estimate itself


def assess(model: Model, seed: int) -> Assessment:
    """Runs are not a fair sample of the space, so their errors are carried over to evenly spread probes."""
    validation, data = model.validation, model.data
    points = data.space.sobol(GAP_POINTS, [seed, 1])
    safe = model.failures.chance(points) < LIKELY_FAILURE
    points = points[safe] if safe.any() else points
    # A belief is cheap, and stands for the points that get no whole prediction. The probes span its range.
    count = np.clip(PROBED_VALUES // data.varying.size, PROBES, MOST_PROBES)
    std = np.sqrt(model.surrogate.belief(points[: POINTS_PER_PROBE * count]).variance()) + 1e-150
    probes = np.unique(std.argsort()[(2 * np.arange(count) + 1) * len(std) // (2 * count)])
    estimates, of_mean, of_nearest = _probed(model, points[probes])
    mean, varied = float(estimates.mean() * std.mean() / std[probes].mean()), bool(data.varying.any())
    bound, headline = None, dict[str, Any]()
    enough = len(data) >= FEWEST_RUNS_FOR_A_BOUND and len(validation.errors) >= FEWEST_VALIDATED
    if varied and enough and not len(data.space.untried(data.points, 1)):
        shape = estimates / estimates.mean()
        sampling = (shape - std[probes] / std[probes].mean()).var() / len(probes) + shape.var() / len(std)
        bound = mean * _margin(validation, len(data), shape.std(), sampling)
    if varied:
        worst = validation.worst.get("worst_frame_error", 0) * mean / (validation.errors.mean() or 1)
        headline = (
            beside_guesses(mean, of_mean, of_nearest) | validation.worst | {"worst_frame_error": float(worst)}
        )
    return Assessment(
        runs=len(data),
        model=model.surrogate.name,
        cross_validated_error=float(validation.errors.mean()),
        space_error=mean,
        error_bound=bound,
        weights=validation.error_model.weights,
        hidden_share=hidden_share(data.points, points),
        varied=varied,
        **headline,
    )


def _margin(validation: Validation, runs: int, unevenness: float, sampling: float) -> float:
    """The bound over the estimate.

    Args:
        validation: Of the model.
        runs: That it has learned.
        unevenness: The estimates' std over the space, as a share of their mean. Errors that are so uneven
            scatter too, even if the few left-out runs happen not to show it.
        sampling: The relative variance that comes of averaging over some points alone.
    """
    scored, scatter = (
        len(validation.errors),
        min(max(validation.error_model.scatter, unevenness), MOST_SCATTER),
    )
    of_few_runs = (BIAS + SCATTER_BIAS * min(scatter, BIASING_SCATTER)) * (12 / runs) ** 1.5
    lasting = EARLIER_MODELS_BIAS if validation.cohorts else LEAST_BIAS
    variance = scatter**2 / scored + sampling + of_few_runs**2 + lasting**2
    return float(np.exp(stdtrit(scored - 1, CONFIDENCE) * np.sqrt(variance)))


def _probed(model: Model, probes: np.ndarray) -> tuple[np.ndarray, float, float]:
    """The estimated error at each probe, and the mean errors there of the runs' mean and of the nearest run.

    The truth is not known at a probe. It is taken to lie off the prediction by the estimate, at right angles.
    """
    data = model.data
    centre = data.encoding.decode(data.table(data.subsample).mean(axis=0), data.subsample.cells)
    rows = []
    for probe, nearest in zip(probes, cdist(probes, data.points).argmin(axis=1), strict=True):
        estimate, fields = model.probe(probe)
        rows.append([estimate, data.error(centre, fields), data.error(fields, data.truth(nearest))])
    estimates, *apart = np.transpose(rows)
    of_mean, of_nearest = np.hypot(estimates, apart).mean(axis=1)
    # A model that overfits strays from the mean by its own error, and must get no credit for that.
    of_runs = np.mean([data.error(centre, data.truth(run)) for run in data.spread_runs(PROBES)])
    return estimates, min(of_mean, of_runs * len(data) / (len(data) - 1)), of_nearest


def hidden_share(runs: np.ndarray, spread: np.ndarray) -> float:
    """The size of a region that all runs miss one time in twenty, as a share of the `spread` points.

    It is that for random runs and any shape, or for a ball among these very runs if they leave wider gaps.
    """
    centres = spread[:GAP_CENTRES]
    empty = (cdist(centres, spread) < cdist(centres, runs).min(axis=1, keepdims=True)).mean(axis=1)
    return max(1 - (1 - CONFIDENCE) ** (1 / len(runs)), float(np.quantile(empty, CONFIDENCE)))
