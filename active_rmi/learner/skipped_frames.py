"""Finds out whether the frames that a subsample skips hold error that the others do not show."""

import numpy as np
import torch

from active_rmi.learner.dataset import Dataset
from active_rmi.learner.gp import ParameterGP
from active_rmi.learner.gp_tuning import tune
from active_rmi.learner.snapshots import left_out_profile, snapshot_gram

READ_RUNS, SCORED_RUNS = 24, 8
UNDERSTATED = 1.15  # the whole history's error over the subsample's, beyond which that will not do
ROUNDING = 1e-7


def skipped_frames_matter(data: Dataset, rng: np.random.Generator) -> bool:
    """A GP is tuned on the subsample's frames, as a surrogate would be, and is scored on every frame."""
    if len(data.subsample.frames) == len(data.all_frames):
        return False
    whole = data.subset(data.spread_runs(READ_RUNS)).on_every_frame()
    points, gram = torch.as_tensor(whole.points), snapshot_gram(whole, data.subsample.frames)
    gp = ParameterGP(points, gram, tune(points, gram, None, rng, warp=False))
    profile = left_out_profile(whole, gp.precision, whole.spread_runs(SCORED_RUNS))
    return bool(profile.mean() > UNDERSTATED * data.frame_weights @ profile[data.subsample.frames] + ROUNDING)
