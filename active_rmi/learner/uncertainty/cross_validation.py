"""Predicts runs from the others, and calibrates `std` and the error estimate on what is missed."""

from collections.abc import Callable, Collection

import numpy as np

from active_rmi.learner.measure import cell_sums, field_means, relative_error
from active_rmi.learner.surrogates import Estimate, Surrogate
from active_rmi.learner.uncertainty.calibration import Scores, calibrate
from active_rmi.learner.uncertainty.error_model import Signs
from active_rmi.learner.uncertainty.headline import worst_frame
from active_rmi.learner.uncertainty.validation import Validation

VALIDATED_RUNS, CALIBRATED_RUNS = 48, 24
BETTER_START = 0.5  # an initial state with at most this share of the model's error replaces its first frame


def cross_validate(
    surrogate: Surrogate, signs_of: Callable[[np.ndarray, Estimate], Signs], wanted: Collection[int] = ()
) -> Validation:
    """On evenly spread runs, and on any that are `wanted`, as far as it can leave them out."""
    data, cells, unseen = surrogate.data, surrogate.data.subsample.cells, surrogate.unseen_runs
    names, weights = data.layout.names, data.subsample_layout.domain.weights
    runs = sorted({*data.spread_runs(VALIDATED_RUNS, unseen), *(run for run in wanted if run in unseen)})
    calibrated, learned = data.spread_runs(CALIBRATED_RUNS, runs), list(map(surrogate.runs_learned, runs))
    signs, sums, start_sums, scores = [], [], [], []
    for run in runs:
        point, truth = data.points[run], data.truth(run)
        estimate = surrogate.estimate(point, data.subsample, without=run)
        mean = data.encoding.decode(estimate.mean, cells)
        signs.append(signs_of(point, estimate))
        sums.append(cell_sums(np.abs(mean - truth), weights))
        state = data.initial_state(point, cells)
        start = [state.get(name, mean[0, field]) for field, name in enumerate(names)]
        start_sums.append(cell_sums(np.abs(np.array(start) - truth[0])[None], weights))
        if run in calibrated:
            scores.append(Scores.draw(data, mean, estimate.std(), truth))

    by_model, by_state = np.sum(sums, axis=0)[0, 0], np.sum(start_sums, axis=0)[0, 0]
    replaced = np.isin(names, list(data.initial_state(data.points[0]))) & (
        by_state <= BETTER_START * by_model
    )
    for own, start_own in zip(sums, start_sums, strict=True):
        own[:, 0, replaced] = start_own[:, 0, replaced]
    errors = np.array([relative_error(field_means(own, data.frame_weights), data.ranges) for own in sums])
    ratios = by_state / np.where(by_model > 0, by_model, 1)
    return Validation(
        runs=[data.keys[run] for run in runs],
        signs=signs,
        errors=errors,
        initial_ratios={name: float(ratios[field]) for field, name in enumerate(names) if replaced[field]},
        cohorts=learned if min(learned) < len(data) - 1 else [],
        worst=worst_frame(np.sum(sums, axis=0), data.subsample_layout, data.ranges),
        **calibrate(data, scores, replaced),
    )
