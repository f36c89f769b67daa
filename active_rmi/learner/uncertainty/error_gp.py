"""The uncertainty of a model that has none: a GP through the logarithms of its errors at the runs."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch

from active_rmi.learner.gp import Hyperparameters, ParameterGP
from active_rmi.learner.gp_tuning import tune
from active_rmi.learner.uncertainty.belief import GaussianBelief

# With few runs a shorter length scale cannot be identified, and a longer one makes every point look known.
LENGTH_BOUNDS = (0.15, 0.7)
BELIEF_NOISE = 1e-3  # a run settles its own point, however much the errors scatter


def fit_error_gp(
    points: np.ndarray, errors: np.ndarray, unseen: np.ndarray, rng: np.random.Generator
) -> dict[str, Any]:
    """Runs that it trained on show where it is weak, and `unseen` ones by how much those flatter it."""
    logs = np.log(errors + 1e-12)
    logs[~unseen] += max(0.0, logs[unseen].mean() - logs[~unseen].mean())
    centred = torch.as_tensor(logs - logs.mean())
    hyper = tune(torch.as_tensor(points), torch.outer(centred, centred), None, rng, warp=False)
    lengths = np.clip(hyper.log_lengths, *np.log(LENGTH_BOUNDS)).tolist()
    hyper = Hyperparameters("matern", lengths, max(hyper.log_noise, float(np.log(BELIEF_NOISE))))
    return {"points": points.tolist(), "logs": logs.tolist(), "kernel": asdict(hyper)}


class ErrorGP:
    def __init__(self, record: dict[str, Any], all_points: np.ndarray) -> None:
        points, logs = (torch.tensor(record[name], dtype=torch.float64) for name in ("points", "logs"))
        self._level, self._centred = logs.mean(), logs - logs.mean()
        self._errors = ParameterGP(
            points, torch.outer(self._centred, self._centred), Hyperparameters(**record["kernel"])
        )
        self._all_points = torch.as_tensor(all_points)

    def at(self, point: np.ndarray, *, left_out: bool) -> float:
        """The error expected there. At a run that is `left_out`, its own error is not looked at."""
        query = torch.as_tensor(point)[None]
        if left_out:
            weights, variance = self._errors.weights_without(
                int(torch.cdist(query, self._errors.points).argmin())
            )
        else:
            weights, variance = self._errors.weights(query)
        return float(self._expected(weights, variance))

    def belief(self, points: np.ndarray) -> GaussianBelief:
        """How far each point lies from all runs, scaled by the error expected there."""
        queries, runs = torch.as_tensor(points), len(self._all_points)
        exact = replace(self._errors.hyper, log_noise=float(np.log(BELIEF_NOISE)))
        coverage = ParameterGP(self._all_points, torch.eye(runs, dtype=torch.float64), exact)
        scale = self._expected(*self._errors.weights(queries)) / self._level.exp()
        return GaussianBelief(torch.outer(scale, scale) * coverage.covariance(queries), BELIEF_NOISE)

    def _expected(self, weights: torch.Tensor, variance: torch.Tensor) -> torch.Tensor:
        return torch.exp(self._level + weights @ self._centred + variance * self._errors.signal / 2)
