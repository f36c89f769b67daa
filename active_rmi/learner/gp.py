"""A Gaussian process on the unit cube of parameters, with one kernel shared by any number of outputs.

Its prediction is a weighted sum of the runs, so it is handed only their Gram matrix, and returns weights.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from gpytorch.kernels import Kernel, MaternKernel, RBFKernel
from torch import Tensor

LOG_LENGTH_BOUNDS = (np.log(4e-3), np.log(50.0))
LOG_NOISE_BOUNDS = (np.log(1e-9), np.log(3.0))
FAMILIES = ("matern", "rbf")
SCREENED_STARTS = 32
MAX_TUNING_RUNS = 384
SUSPICIOUS_NOISE, SHORT_LENGTH, SHORTENED_AXES = 0.1, 0.03, 4
OFFSET_VARIANCE = 10.0  # of the unknown constant mean, against a signal variance of one


@dataclass(frozen=True)
class Hyperparameters:
    family: str
    log_lengths: list[float]
    log_noise: float


class ParameterGP:
    def __init__(self, points: Tensor, gram: Tensor, hyper: Hyperparameters) -> None:
        """`points` is (runs, dimension) and `gram` (runs, runs), of centred outputs. Both are float64."""
        self.points, self.hyper, self._gram = points, hyper, gram
        self.noise = float(np.exp(hyper.log_noise))
        self._lengths = points.new_tensor(hyper.log_lengths).exp()
        self._factor = _factor(self.prior(points, points), self.noise)
        self.precision = torch.cholesky_inverse(self._factor)
        self.signal = float((self.precision * gram).sum().clamp_min(0)) / max(1, len(points) - 1)

    def prior(self, first: Tensor, second: Tensor) -> Tensor:
        return kernel_matrix(self.hyper.family, first / self._lengths, second / self._lengths)

    def weights(self, queries: Tensor) -> tuple[Tensor, Tensor]:
        """Each query's weights on the runs, (queries, runs), and its variance as a share of the signal's."""
        cross = self.prior(self.points, queries)
        weights = torch.cholesky_solve(cross, self._factor)
        variance = 1 + OFFSET_VARIANCE + self.noise - (weights * cross).sum(0)
        return weights.T, variance.clamp_min(self.noise)

    def weights_without(self, run: int) -> tuple[Tensor, Tensor]:
        """The same for one run predicted from the others (Rasmussen and Williams, equation 5.12)."""
        row = self.precision[run]
        weights = -row / row[run]
        weights[run] = 0
        return weights[None], 1 / row[run][None]

    def blend(self, point: np.ndarray, without: int | None = None) -> tuple[Tensor, float]:
        """One query's weights, (runs,), made to sum to one so that a constant stays so; and its variance."""
        used = torch.ones(len(self.points), dtype=torch.float64)
        if without is None:
            weights, variance = self.weights(self.points.new_tensor(point)[None])
        else:
            weights, variance = self.weights_without(without)
            used[without] = 0
        return weights[0] + (1 - weights.sum()) * used / used.sum(), float(variance)

    def left_out_error(self) -> float:
        """The mean size of each run's residual when it is predicted from the others."""
        residuals = self.precision / self.precision.diagonal()[:, None]
        return float(((residuals @ self._gram) * residuals).sum(1).clamp_min(0).sqrt().mean())

    def covariance(self, queries: Tensor) -> Tensor:
        """The joint posterior, as a share of the signal's variance."""
        explained = torch.linalg.solve_triangular(self._factor, self.prior(self.points, queries), upper=False)
        return self.prior(queries, queries) - explained.T @ explained


def tune(
    points: Tensor, gram: Tensor, warm: Hyperparameters | None, rng: np.random.Generator
) -> Hyperparameters:
    """Maximise the evidence from several starts: from one alone, a fit falls into "all is noise"."""
    all_points, whole_gram = points, gram
    if len(points) > MAX_TUNING_RUNS:
        kept = torch.as_tensor(rng.permutation(len(points))[:MAX_TUNING_RUNS])
        points, gram = points[kept], gram[kept][:, kept]
    gram = gram / gram.trace().clamp_min(1e-300)
    dimension = points.shape[1]
    starts = [
        Hyperparameters(FAMILIES[index % 2], logs.tolist(), float(rng.uniform(-12, -2)))
        for index, logs in enumerate(rng.uniform(-4.5, 1.5, (SCREENED_STARTS, dimension)))
    ]
    starts += [Hyperparameters(family, [0.0] * dimension, -10.0) for family in FAMILIES]

    def misfit(hyper: Hyperparameters) -> float:
        return float(
            _misfit(hyper.family, points.new_tensor([*hyper.log_lengths, hyper.log_noise]), points, gram)
        )

    starts.sort(key=misfit)
    best = [next(start for start in starts if start.family == family) for family in FAMILIES]
    chosen = [warm, starts[0]] if warm else [*best, *[start for start in starts if start not in best][:2]]
    found = min((_descend(start, points, gram) for start in chosen), key=misfit)
    if found.log_noise < np.log(SUSPICIOUS_NOISE):
        return found
    # What passes for noise may be quick variation along one axis. The evidence for the two can be a tie.
    lengths = np.where(np.eye(dimension, dtype=bool), np.log(SHORT_LENGTH), found.log_lengths).tolist()
    shortened = sorted(
        (Hyperparameters(found.family, row, found.log_noise - 1) for row in lengths), key=misfit
    )
    rivals = [found, *(_descend(start, points, gram) for start in shortened[:SHORTENED_AXES])]
    return min(rivals, key=lambda hyper: ParameterGP(all_points, whole_gram, hyper).left_out_error())


def _descend(start: Hyperparameters, points: Tensor, gram: Tensor) -> Hyperparameters:
    from botorch.optim.closures import ForwardBackwardClosure  # slow to import, and predicting needs none
    from botorch.optim.core import scipy_minimize

    logs = points.new_tensor([*start.log_lengths, start.log_noise]).requires_grad_()
    bounds = points.new_tensor([LOG_LENGTH_BOUNDS] * len(start.log_lengths) + [LOG_NOISE_BOUNDS])
    with torch.enable_grad():
        closure = ForwardBackwardClosure(lambda: _misfit(start.family, logs, points, gram), {"logs": logs})
        scipy_minimize(
            closure, {"logs": logs}, {"logs": tuple(bounds.T)}, options={"maxiter": 40, "ftol": 1e-6}
        )
    *log_lengths, log_noise = logs.tolist()
    return Hyperparameters(start.family, log_lengths, log_noise)


def _misfit(family: str, logs: Tensor, points: Tensor, gram: Tensor) -> Tensor:
    """Minus the log evidence for each run, with the signal variance at its optimum."""
    scaled = points / logs[:-1].exp()
    factor = _factor(kernel_matrix(family, scaled, scaled), logs[-1].exp())
    signal = (torch.cholesky_inverse(factor) * gram).sum().clamp_min(1e-30)
    runs = len(points)
    weak_prior = 0.02 * logs[:-1].square().sum()  # settles what a few runs cannot
    return ((runs - 1) * signal.log() / 2 + factor.diagonal().log().sum() + weak_prior) / runs


def kernel_matrix(family: str, first: Tensor, second: Tensor) -> Tensor:
    return _unit_kernel(family).forward(first, second) + OFFSET_VARIANCE


@cache
def _unit_kernel(family: str) -> Kernel:
    kernel = (MaternKernel(nu=2.5) if family == "matern" else RBFKernel()).double()
    kernel.lengthscale = torch.ones(1, 1, dtype=torch.float64)
    return kernel.requires_grad_(False)


def _factor(covariance: Tensor, noise: float | Tensor) -> Tensor:
    return torch.linalg.cholesky(covariance + noise * torch.eye(len(covariance)).to(covariance))
