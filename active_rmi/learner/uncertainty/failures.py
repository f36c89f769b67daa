"""Learns where the simulator crashes."""

import numpy as np
import torch
from scipy.spatial.distance import cdist

from active_rmi.learner.gp import Hyperparameters, ParameterGP
from active_rmi.learner.gp_tuning import tune

LIKELY_FAILURE = 0.5
SHORTEST_LENGTH, LEAST_NOISE = 0.3, 0.03


class FailureModel:
    """A GP through "did it fail?". Crashes that strike at random come out as noise, and condemn no region."""

    def __init__(self, completed: np.ndarray, failed: np.ndarray, rng: np.random.Generator) -> None:
        self._gp, self._completed, self._failed = None, completed, failed
        if len(failed) and len(completed):
            points = torch.as_tensor(np.vstack([completed, failed]))
            labels = (torch.arange(len(points)) >= len(completed)).double()
            self._rate = labels.mean()
            self._centred = labels - self._rate
            gram = torch.outer(self._centred, self._centred)
            # Left to itself, it fits the step exactly, and forgets the region between two failures.
            fitted = tune(points, gram, None, rng, warp=False)
            lengths = np.maximum(fitted.log_lengths, np.log(SHORTEST_LENGTH)).tolist()
            hyper = Hyperparameters(fitted.family, lengths, max(fitted.log_noise, np.log(LEAST_NOISE)))
            self._gp = ParameterGP(points, gram, hyper)

    def is_suspect(self, points: np.ndarray) -> np.ndarray:
        """Where failure is likely, or the nearest simulation failed, however the GP explains that."""
        if self._gp is None:
            return np.zeros(len(points), dtype=bool)
        to_failed, to_completed = (
            cdist(points, runs).min(axis=1) for runs in (self._failed, self._completed)
        )
        return (to_failed < to_completed) | ((self.chance(points) >= LIKELY_FAILURE) & (to_completed > 0))

    def chance(self, points: np.ndarray) -> np.ndarray:
        """The chance that a simulation fails at each point."""
        if self._gp is None:
            return np.zeros(len(points))
        weights, variance = self._gp.weights(torch.as_tensor(points))
        mean = self._rate + weights @ self._centred
        return torch.special.ndtr((mean - 0.5) / (variance * self._gp.signal).sqrt()).numpy()
