"""A Gaussian process on the unit cube of parameters, with one kernel shared by any number of outputs.

Its prediction is a weighted sum of the runs, so it is handed only their Gram matrix, and returns weights.
"""

from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

if TYPE_CHECKING:
    from gpytorch.kernels import Kernel

OFFSET_VARIANCE = 10.0  # of the unknown constant mean, against a signal variance of one
JITTER = 2e-14  # for each run: the least noise under which the covariance can still be factored


@dataclass(frozen=True)
class Hyperparameters:
    """`warps` stretch each parameter's low end if positive, and its high end if negative. See `warped`."""

    family: str
    log_lengths: list[float]
    log_noise: float
    warps: list[float] = field(default_factory=list)


class ParameterGP:
    def __init__(self, points: Tensor, gram: Tensor, hyper: Hyperparameters) -> None:
        """`points` is (runs, dimension) and `gram` (runs, runs), of centred outputs. Both are float64."""
        self.points, self.hyper, self._gram = points, hyper, gram
        self.noise = float(np.exp(hyper.log_noise)) + JITTER * len(points)
        self._lengths = points.new_tensor(hyper.log_lengths).exp()
        self._warps = points.new_tensor(hyper.warps)
        self._factor = factor(self.prior(points, points), self.noise)
        self.precision = torch.cholesky_inverse(self._factor)
        self.signal = float((self.precision * gram).sum().clamp_min(0)) / max(1, len(points) - 1)

    def prior(self, first: Tensor, second: Tensor) -> Tensor:
        first, second = (warped(points, self._warps) / self._lengths for points in (first, second))
        return kernel_matrix(self.hyper.family, first, second)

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

    def distances(self, queries: Tensor) -> Tensor:
        """(queries, runs), in length scales."""
        first, second = (warped(points, self._warps) / self._lengths for points in (queries, self.points))
        return torch.cdist(first, second)

    def innovations(self, runs: Tensor, without: int | None = None) -> tuple[Tensor, Tensor]:
        """What is missed of each of these runs when it is left out, over the std that the kernel expects.

        Args:
            runs: Their indices.
            without: One more run, which is left out as well.

        Returns:
            Each miss as weights on the runs, (runs, all runs), and its size.
        """
        rows, used = self.precision[runs], torch.ones(len(self.points), dtype=torch.float64)
        if without is not None:
            rows = rows - rows[:, without, None] * self.precision[without] / self.precision[without, without]
            used[without] = 0
        rows = rows / rows[torch.arange(len(runs)), runs, None].clamp_min(1e-3).sqrt()
        rows = (rows - rows.sum(dim=1, keepdim=True) / used.sum()) * used
        return rows, ((rows @ self._gram) * rows).sum(dim=1).clamp_min(0).sqrt()

    def covariance(self, queries: Tensor) -> Tensor:
        """The joint posterior, as a share of the signal's variance."""
        explained = torch.linalg.solve_triangular(self._factor, self.prior(self.points, queries), upper=False)
        return self.prior(queries, queries) - explained.T @ explained


def warped(points: Tensor, warps: Tensor) -> Tensor:
    """log(1 + (e^w - 1) u) / w, which maps 0 to 1 onto itself and goes on straight beyond.

    A response to a viscosity or a stiffness changes fastest where that is small, and is smooth in this.
    """
    if not len(warps):
        return points
    warps = torch.where(warps.abs() < 1e-6, warps + 2e-6, warps)
    inside, gain = points.clamp(0, 1), warps.expm1()
    return ((gain * inside).log1p() + (points - inside) * gain / (1 + gain * inside)) / warps


def kernel_matrix(family: str, first: Tensor, second: Tensor) -> Tensor:
    return _unit_kernel(family).forward(first, second) + OFFSET_VARIANCE


def factor(covariance: Tensor, noise: float | Tensor) -> Tensor:
    return torch.linalg.cholesky(covariance + noise * torch.eye(len(covariance)).to(covariance))


@cache
def _unit_kernel(family: str) -> "Kernel":
    from gpytorch.kernels import MaternKernel, RBFKernel, RQKernel  # slow to import, and local-gp needs none

    kinds = {
        "matern-3/2": MaternKernel(nu=1.5),
        "matern": MaternKernel(nu=2.5),
        "rq": RQKernel(),
        "rbf": RBFKernel(),
    }
    kernel = kinds[family].double()
    kernel.lengthscale = torch.ones(1, 1, dtype=torch.float64)
    if isinstance(kernel, RQKernel):
        kernel.alpha = torch.ones(1, dtype=torch.float64)
    return kernel.requires_grad_(False)
