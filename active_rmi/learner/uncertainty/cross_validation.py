"""Predicts runs from the others, and calibrates `std` and the error estimate on what is missed."""

from collections.abc import Callable

import numpy as np
from scipy.stats import norm

from active_rmi.learner.dataset import Dataset
from active_rmi.learner.measure import cell_sums, field_means, relative_error
from active_rmi.learner.surrogates import Estimate, Surrogate
from active_rmi.learner.uncertainty.error_model import Signs
from active_rmi.learner.uncertainty.validation import Validation

COVERAGE = 0.9
HALF_WIDTH = float(norm.ppf(0.5 + COVERAGE / 2))  # of a 90% interval, in standard deviations
VALIDATED_RUNS, CALIBRATED_RUNS = 48, 22
CALIBRATION_CELLS = 8_000  # of each run and field
BETTER_START = 0.5  # an initial state with at most this share of the model's error replaces its first frame


def cross_validate(surrogate: Surrogate, signs_of: Callable[[np.ndarray, Estimate], Signs]) -> Validation:
    data, cells = surrogate.data, surrogate.data.subsample.cells
    names, weights = data.layout.names, data.subsample_layout.domain.weights
    runs = data.spread_runs(VALIDATED_RUNS, surrogate.unseen_runs)
    calibrated = data.spread_runs(CALIBRATED_RUNS, runs)
    signs, sums, start_sums, scores = [], [], [], []
    for run in runs:
        point, truth = data.points[run], data.truth(run)
        estimate = surrogate.estimate(point, data.subsample, without=run)
        mean = data.encoding.decode(estimate.mean, cells)
        miss = np.abs(mean - truth)
        signs.append(signs_of(point, estimate))
        sums.append(cell_sums(miss, weights))
        state = data.initial_state(point, cells)
        start = [state.get(name, mean[0, field]) for field, name in enumerate(names)]
        start_sums.append(cell_sums(np.abs(np.array(start) - truth[0])[None], weights))
        if run in calibrated:
            scores.append(
                _some_scores(data, miss, data.encoding.decode_std(estimate.std(), mean, cells), truth)
            )

    by_model, by_state = np.sum(sums, axis=0)[0, 0], np.sum(start_sums, axis=0)[0, 0]
    replaced = np.isin(names, list(data.initial_state(data.points[0]))) & (
        by_state <= BETTER_START * by_model
    )
    for own, start_own in zip(sums, start_sums, strict=True):
        own[:, 0, replaced] = start_own[:, 0, replaced]
    errors = [relative_error(field_means(own, data.frame_weights), data.ranges) for own in sums]
    ratios = by_state / np.where(by_model > 0, by_model, 1)
    frames, drawn = np.concatenate([f for f, _ in scores]), np.concatenate([s for _, s in scores])
    drawn[np.ix_(frames == 0, replaced)] = np.nan
    held = (column[~np.isnan(column)] for column in drawn.T)
    factors = [float(np.quantile(column, COVERAGE)) / HALF_WIDTH if column.any() else 1.0 for column in held]
    return Validation(
        [data.keys[run] for run in runs],
        signs,
        np.array(errors),
        [factor or 1.0 for factor in factors],
        {name: float(ratios[field]) for field, name in enumerate(names) if replaced[field]},
    )


def _some_scores(
    data: Dataset, miss: np.ndarray, std: np.ndarray, truth: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Drawn frames, and misses in standard deviations there: (draws, fields), NaN where none is judged."""
    rng = np.random.default_rng(0)
    frame = rng.choice(len(miss), CALIBRATION_CELLS, p=data.frame_weights)
    cell = rng.choice(miss.shape[2], CALIBRATION_CELLS, p=data.subsample_layout.domain.weights)
    scored = data.encoding.is_scored(truth, data.subsample.cells)[frame, :, cell]
    return frame, np.where(scored, miss[frame, :, cell] / std[frame, :, cell].astype(float), np.nan)
