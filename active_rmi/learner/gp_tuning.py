"""Chooses a GP's kernel, length scales, warps and noise by their posterior probability."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from active_rmi.learner.gp import JITTER, Hyperparameters, ParameterGP, factor, kernel_matrix, warped

# Each with minus its log prior: a kernel that is too smooth errs far more than one that is too rough.
FAMILIES = {"matern-3/2": 0.0, "matern": 0.3, "rq": 0.6, "rbf": 0.9}
LOG_LENGTH_BOUNDS = (np.log(4e-3), np.log(50.0))
LOG_NOISE_BOUNDS = (np.log(1e-13), np.log(3.0))
WARP_BOUNDS = (-6.0, 6.0)
SCREENED_STARTS = 32
MAX_TUNING_RUNS = 384
SUSPICIOUS_NOISE, SHORT_LENGTH, SHORTENED_AXES = 0.1, 0.03, 4
TIE = 1.02  # noise is believed only if it predicts left-out runs so much better
TEMPERING = 0.92  # the power of the Gram matrix: small modes are evidence too, which a large one would drown
# The priors, which settle what a few runs cannot. Logarithms of lengths are drawn towards half that of the
# dimension (Hvarfner et al., 2024) and towards each other, and warps towards none.
LENGTH_PRIOR, ALIKE_PRIOR, WARP_PRIOR = 0.05, 0.3, 0.15
WARPING_COST = 2.0  # slight warps fit the runs' accidents, and make left-out errors look too small
NOISE_PRIOR = 2.0  # most simulations have none, and quick variation is easily taken for it


def tune(
    points: Tensor, gram: Tensor, warm: Hyperparameters | None, rng: np.random.Generator, *, warp: bool = True
) -> Hyperparameters:
    """From several starts: from one alone, a fit falls into "all is noise".

    Args:
        points: (runs, dimension), in the unit cube.
        gram: (runs, runs), of centred outputs.
        warm: The last fit's, if there was one.
        rng: For the starts.
        warp: Whether parameters may be warped.
    """
    kept = torch.as_tensor(np.sort(rng.permutation(len(points))[:MAX_TUNING_RUNS]))
    posterior, dimension = _Posterior(points[kept], gram[kept][:, kept]), points.shape[1]
    random = zip(
        rng.uniform(-4.5, 1.5, (SCREENED_STARTS, dimension)),
        rng.uniform(-12, -2, SCREENED_STARTS),
        strict=True,
    )
    even = ((np.full(dimension, length), noise) for length in (-1, 0, 1) for noise in (-20, -10, -4))
    starts = [
        Hyperparameters("matern", lengths.tolist(), float(noise), [0.0] * dimension * warp)
        for lengths, noise in (*random, *even)
    ]
    starts.sort(key=posterior.misfit)
    found = min(map(posterior.descend, [starts[0], warm or starts[1]]), key=posterior.misfit)
    # As a share of the runs' variance: under long length scales, the signal's is far more than that.
    fitted = ParameterGP(points, gram, found)
    if fitted.noise * fitted.signal * len(points) > SUSPICIOUS_NOISE * gram.trace():
        # What passes for noise may be quick variation along one axis. The evidence for the two can be a tie.
        rows = np.where(np.eye(dimension, dtype=bool), np.log(SHORT_LENGTH), np.minimum(found.log_lengths, 0))
        shortened = [replace(found, log_lengths=row, log_noise=-4.0) for row in rows.tolist()]
        rivals = map(posterior.descend, sorted(shortened, key=posterior.misfit)[:SHORTENED_AXES])
        best = min((ParameterGP(points, gram, hyper) for hyper in rivals), key=ParameterGP.left_out_error)
        found = best.hyper if best.left_out_error() < TIE * fitted.left_out_error() else found
    others = (posterior.descend(replace(found, family=name)) for name in FAMILIES if name != found.family)
    found = min([found, *others], key=posterior.misfit)
    plain = posterior.descend(replace(found, warps=[])) if found.warps else found
    return min(plain, found, key=posterior.misfit)


def retune(points: Tensor, gram: Tensor, start: Hyperparameters) -> Hyperparameters:
    """On some of the runs that gave `start`, whose Gram matrix need not be centred again. It is quicker."""
    gram = gram - gram.mean(dim=0) - gram.mean(dim=1, keepdim=True) + gram.mean()
    posterior = _Posterior(points, gram)
    plain = Hyperparameters("matern", [0.0] * len(start.log_lengths), -10.0)
    return min(map(posterior.descend, [start, plain]), key=posterior.misfit)


class _Posterior:
    def __init__(self, points: Tensor, gram: Tensor) -> None:
        variances, modes = torch.linalg.eigh(gram / gram.trace().clamp_min(1e-300))
        self._points, self._gram = points, modes * variances.clamp_min(0) ** TEMPERING @ modes.T

    def misfit(self, hyper: Hyperparameters) -> float:
        return float(self._misfit(hyper.family, self._vector(hyper)))

    def descend(self, start: Hyperparameters) -> Hyperparameters:
        from botorch.optim.closures import ForwardBackwardClosure  # slow to import, and predicting needs none
        from botorch.optim.core import scipy_minimize

        dimension, vector = len(start.log_lengths), self._vector(start).requires_grad_()
        bounds = [LOG_NOISE_BOUNDS, *[LOG_LENGTH_BOUNDS] * dimension, *[WARP_BOUNDS] * len(start.warps)]
        with torch.enable_grad():
            closure = ForwardBackwardClosure(lambda: self._misfit(start.family, vector), {"all": vector})
            limits = {"all": tuple(vector.new_tensor(bounds).T)}
            scipy_minimize(closure, {"all": vector}, limits, options={"maxiter": 40, "ftol": 1e-5})
        log_noise, *rest = vector.tolist()
        return Hyperparameters(start.family, rest[:dimension], log_noise, rest[dimension:])

    def _vector(self, hyper: Hyperparameters) -> Tensor:
        return self._points.new_tensor([hyper.log_noise, *hyper.log_lengths, *hyper.warps])

    def _misfit(self, family: str, vector: Tensor) -> Tensor:
        """Minus the log posterior for each run, with the signal variance at its optimum."""
        runs, dimension = self._points.shape
        log_lengths, warps = vector[1 : 1 + dimension], vector[1 + dimension :]
        scaled = warped(self._points, warps) / log_lengths.exp()
        lower = factor(kernel_matrix(family, scaled, scaled), vector[0].exp() + JITTER * runs)
        signal = (torch.cholesky_inverse(lower) * self._gram).sum().clamp_min(1e-30)
        prior = (
            FAMILIES[family]
            + LENGTH_PRIOR * (log_lengths - np.log(dimension) / 2).square().sum()
            + ALIKE_PRIOR * ((log_lengths - log_lengths.mean()).square() + 0.01).sqrt().sum()
            + WARP_PRIOR * warps.square().sum()
            + WARPING_COST * bool(len(warps))
            + NOISE_PRIOR * vector[0].sigmoid().sqrt()
        )
        return ((runs - 1) * signal.log() / 2 + lower.diagonal().log().sum() + prior) / runs
