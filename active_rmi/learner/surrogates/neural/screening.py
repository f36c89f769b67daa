"""Finds out in under a second whether the neural field could come near a GP's error."""

from typing import Any

import numpy as np
import torch

from active_rmi.learner.dataset import Dataset
from active_rmi.learner.snapshots import left_out_profile, snapshot_gram
from active_rmi.learner.surrogates.neural.lineage import first_held_out, is_small
from active_rmi.learner.surrogates.neural.trials import brief_error

LEAST_ERROR = 6e-4  # about what a network has left on its own runs
BEYOND_SPAN = 0.3  # of the GP's error: if no sum of the other runs does better than this, features move
FEWEST_RUNS, FEWEST_IF_STILL = 8, 16
# How many times the GP's error a brief training may have. It cannot resolve moving features, so there a full
# one gains far more. On small runs a full one costs little.
MOVING_MARGIN, SMALL_MARGIN, MARGIN = 3.0, 1.8, 0.9
TRAINED_MARGIN = 1.3
SPANNED_RUNS = 128


def can_rival(data: Dataset, error: float, state: dict[str, Any], rng: np.random.Generator) -> bool:
    """`error` is the GP's on left-out runs. A brief training's own is noted in `state`."""

    def hoped(last: dict[str, float]) -> float:
        return last["error"] * last["runs"] / len(data)

    if error == np.inf:
        return True
    if error < LEAST_ERROR or len(data) < FEWEST_RUNS:
        return False
    if "tested" in state:
        return hoped(state["tested"]) < TRAINED_MARGIN * error
    if _projection_error(data) > BEYOND_SPAN * error:
        limit = MOVING_MARGIN * error
        if "brief" in state and hoped(state["brief"]) > limit:
            return False
    elif len(data) < FEWEST_IF_STILL:
        return False
    else:
        limit = (SMALL_MARGIN if is_small(data) else MARGIN) * error
    state["brief"] = {"runs": len(data), "error": brief_error(data, first_held_out(data), rng)}
    return state["brief"]["error"] < limit


def _projection_error(data: Dataset) -> float:
    """What is left of a run by the sum of the others that fits it best in hindsight."""
    data = data.subset(data.spread_runs(SPANNED_RUNS)) if len(data) > SPANNED_RUNS else data
    gram = snapshot_gram(data)
    covariance = gram / gram.trace().clamp_min(1e-300) + 1 + 1e-10 * torch.eye(len(gram)).double()
    return float(data.frame_weights @ left_out_profile(data, covariance.inverse(), data.spread_runs(4)))
