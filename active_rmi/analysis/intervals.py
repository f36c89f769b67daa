"""How large the field model's error is at one point against another, and how that becomes an interval."""

import numpy as np
from scipy.special import stdtrit

from active_rmi.learner.model import Model
from active_rmi.learner.pool import CandidatePool
from active_rmi.learner.uncertainty.calibration import COVERAGE
from active_rmi.learner.uncertainty.error_model import UNCERTAINTY

PROBES = 8
NUGGETS = np.array([0, 0.03, 0.1, 0.3, 1, 3])
BLOCK = 256  # a belief may hold a matrix over its points


class RelativeStd:
    """The surrogate's uncertainty, at new points and at left-out runs alike. It is one at a typical point."""

    def __init__(self, model: Model) -> None:
        self._model, space = model, model.data.space
        # A campaign's design may be this very sequence, and the uncertainty at a run is not typical.
        spread = model.data.spread_points(space, PROBES + len(model.data))
        vacant = CandidatePool(space, model.data.points).are_vacant(spread)
        probes = spread[np.argsort(~vacant, kind="stable")[:PROBES]]
        # A belief is quick, but has its own unit and cannot leave a run out. The probes tie the two together.
        believed = self._believed(probes)
        stated = np.array([model.uncertainty(probe) for probe in probes])
        self._typical = float(believed.mean())
        left_out = np.array([signs[UNCERTAINTY] for signs in model.validation.signs])
        self.left_out = left_out / stated.mean() + 1e-9 if stated.any() else np.ones_like(left_out)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return self._believed(points) / self._typical

    def _believed(self, points: np.ndarray) -> np.ndarray:
        blocks = np.split(points, range(BLOCK, len(points), BLOCK))
        return np.sqrt(np.concatenate([self._model.surrogate.belief(b).variance() for b in blocks]) + 1e-300)


def nugget(misses: np.ndarray, std: np.ndarray) -> float:
    """The `std` that remains beside a run, where what is predicted is rougher than the model expects.

    It is the one under which the misses are likeliest, as draws from Laplace's distribution.
    """
    scales = std + NUGGETS[:, None]
    misfit = np.log((np.abs(misses) / scales).mean(axis=1) + 1e-300) + np.log(scales).mean(axis=1)
    return float(NUGGETS[misfit.argmin()])


def reach(misses: np.ndarray) -> np.ndarray:
    """The size that a new miss stays within nine times in ten, from left-out ones along the first axis.

    It is the conformal quantile. Fewer than nine misses have none, and are taken to be Gaussian.
    """
    count = len(misses)
    if COVERAGE * (count + 1) > count:
        return stdtrit(count, 0.5 + COVERAGE / 2) * np.sqrt(np.square(misses).mean(axis=0))
    return np.quantile(np.abs(misses), COVERAGE, axis=0, method="weibull")
