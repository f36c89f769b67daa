"""A GP through one number for each run."""

import json
from dataclasses import asdict

import numpy as np
import torch

from active_rmi.data.domain.base import checksum
from active_rmi.io.array_cache import ArrayCache
from active_rmi.learner.gp import Hyperparameters, ParameterGP
from active_rmi.learner.gp_tuning import tune
from active_rmi.learner.uncertainty.belief import GaussianBelief

FOLDS = 4
MANY_RUNS = 100  # with more, no one run moves the hyperparameters


class ScalarGP:
    def __init__(self, points: np.ndarray, values: np.ndarray, cache: ArrayCache) -> None:
        self._cache = cache
        self._mean, self._spread = values.mean(), values.std() or 1.0
        self._points = torch.as_tensor(points)
        self._values = torch.as_tensor((values - self._mean) / self._spread)
        self._gp = self._tuned_on(np.arange(len(values)))

    def predict(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the standard deviation at each point."""
        return self._moments(self._gp, *self._gp.weights(torch.as_tensor(points)))

    def left_out(self, runs: list[int]) -> tuple[np.ndarray, np.ndarray]:
        """The same for each of these runs, from the others.

        Hyperparameters that had seen a run would flatter its error, often by half, so they are tuned again.
        """
        fold = np.arange(len(self._values)) % FOLDS
        gps = {
            k: self._gp if len(fold) > MANY_RUNS else self._tuned_on(np.flatnonzero(fold != k))
            for k in set(fold[runs])
        }
        moments = [self._moments(gps[fold[run]], *gps[fold[run]].weights_without(run)) for run in runs]
        mean, std = np.hstack(moments)
        return mean, std

    def belief(self, points: np.ndarray) -> GaussianBelief:
        return GaussianBelief(self._gp.covariance(torch.as_tensor(points)), self._gp.noise)

    def _tuned_on(self, runs: np.ndarray) -> ParameterGP:
        points, some = self._points[runs], self._values[runs]

        def tuned() -> np.ndarray:
            # One number for each run is too little to fit warps on: its intervals would be too narrow.
            found = tune(points, some.outer(some), None, np.random.default_rng(0), warp=False)
            return np.array([json.dumps(asdict(found))])

        (record,) = self._cache.remembered(checksum("kernel", points.numpy(), some.numpy()), tuned)
        hyper = Hyperparameters(**json.loads(record))
        return ParameterGP(self._points, self._values.outer(self._values), hyper)

    def _moments(
        self, gp: ParameterGP, weights: torch.Tensor, variance: torch.Tensor
    ) -> tuple[np.ndarray, np.ndarray]:
        std = (variance * gp.signal + 1e-30).sqrt()
        return self._mean + self._spread * (weights @ self._values).numpy(), self._spread * std.numpy()
