"""Finds out in under a second whether the neural field could come near a GP's error."""

from typing import Any

import numpy as np
import torch

from active_rmi.learner.dataset import Dataset
from active_rmi.learner.snapshots import left_out_profile, snapshot_gram
from active_rmi.learner.surrogates.neural.lineage import first_held_out, is_small
from active_rmi.learner.surrogates.neural.trials import brief_error

LEAST_ERROR = 6e-4  # about what a network has left on its own runs
# If no sum of the other runs leaves less than this share of the GP's error, features move. A few runs span
# little even of a smooth problem, so the second is for those.
BEYOND_SPAN, BEYOND_FEW = 0.3, 0.6
FEWEST_RUNS, FEWEST_IF_STILL = 8, 16
# How many times the GP's error each may have: a brief training where features move, at ten runs; one where
# they do not, on small runs, whose full training costs little, and on others; and the last full training.
MOVING_MARGIN, SMALL_MARGIN, MARGIN, TRAINED_MARGIN = 2.5, 1.8, 0.9, 1.3
SPANNED_RUNS = 128


def can_rival(data: Dataset, error: float, state: dict[str, Any], rng: np.random.Generator) -> bool:
    """`error` is the GP's on left-out runs. What need not be found out again is noted in `state`."""
    if error == np.inf:
        return True
    if error < LEAST_ERROR or len(data) < FEWEST_RUNS:
        return False
    if last := state.get("tested"):
        return last["error"] * last["runs"] / len(data) < TRAINED_MARGIN * error
    if _projection_error(data) > (BEYOND_SPAN if len(data) >= FEWEST_IF_STILL else BEYOND_FEW) * error:
        # The question is then whether it can resolve the features at all, which its own runs answer. That
        # error stays as runs arrive, while the GP's falls as their root, and a full training's with it.
        if "resolution" not in state:
            state["resolution"] = brief_error(data, [], rng)
        return state["resolution"] < MOVING_MARGIN * (len(data) / 10) ** 0.5 * error
    margin = SMALL_MARGIN if is_small(data) else MARGIN
    return len(data) >= FEWEST_IF_STILL and brief_error(data, first_held_out(data), rng) < margin * error


def _projection_error(data: Dataset) -> float:
    """What is left of a run by the sum of the others that fits it best in hindsight."""
    data = data.subset(data.spread_runs(SPANNED_RUNS)) if len(data) > SPANNED_RUNS else data
    gram = snapshot_gram(data)
    covariance = gram / gram.trace().clamp_min(1e-300) + 1 + 1e-10 * torch.eye(len(gram)).double()
    return float(data.frame_weights @ left_out_profile(data, covariance.inverse(), data.spread_runs(4)))
