"""Searches the model for good values of a quantity, and ranks points by BoTorch's expected improvement.

The field model has no derivatives, and its best points can lie in valleys a hundredth of the space wide.
So the search screens a fresh Sobol set, and runs Nelder and Mead's method down the best few valleys.
"""

from dataclasses import dataclass

import numpy as np
import torch
from botorch.acquisition import LogExpectedImprovement
from botorch.models.model import Model as BotorchModel
from botorch.posteriors import GPyTorchPosterior
from gpytorch.distributions import MultivariateNormal
from scipy.optimize import minimize
from torch import Tensor

from active_rmi.analysis.quantities.estimator import Estimator
from active_rmi.analysis.valleys import valleys
from active_rmi.data.progress import Report, silent
from active_rmi.learner.uncertainty.calibration import HALF_WIDTH
from active_rmi.learner.uncertainty.failures import LIKELY_FAILURE

SCREENED, SCREENED_DIRECTLY = 256, 4096
DESCENTS = 4
STEPS_PER_CORNER = 8  # a simplex has one more corner than there are parameters
SIMPLEX = 0.04
BLOCK = 64
SHORTLIST = 192
RULED_OUT = 1e30
PICKING = 2.0


@dataclass(frozen=True)
class Shortlist:
    """Points of the unit cube with their predicted values and intervals, the most promising first."""

    points: np.ndarray
    values: np.ndarray
    half_widths: np.ndarray

    @property
    def picked_half_widths(self) -> np.ndarray:
        """The best of many predictions is where the model errs most in one's favour, so it gets more room."""
        return PICKING * self.half_widths


class Search:
    def __init__(self, estimator: Estimator, *, maximize: bool, exploring: bool) -> None:
        """It seeks the largest expected improvement when `exploring`, and otherwise the best prediction."""
        self._estimator, self._exploring = estimator, exploring
        self._sign = -1 if maximize else 1
        self._model = estimator.model
        # A run beyond the bounds teaches the model, but is no answer.
        inside = np.array([not self._model.data.space.outside(s.params) for s in self._model.data.samples])
        self._best = (self._sign * estimator.values[inside if inside.any() else ~inside]).min()
        self._seen: dict[tuple[float, ...], tuple[float, float, float]] = {}  # cost, value and half-width

    def run(
        self, rng: np.random.Generator, hints: np.ndarray, breadth: int = 1, report: Report = silent
    ) -> Shortlist:
        """`hints` are points that looked good before. `breadth` multiplies the work, by a power of two."""
        dimension = self._model.data.space.dimension
        count = breadth * (SCREENED if self._estimator.cost else SCREENED_DIRECTLY)
        best_runs = self._model.data.points[np.argsort(self._sign * self._estimator.values)[:DESCENTS]]
        screened = np.vstack([hints, best_runs, self._model.data.space.sobol(count, rng)])
        blocks = np.array_split(screened, count // (BLOCK if self._estimator.cost else SCREENED_DIRECTLY))
        for done, block in enumerate(blocks):
            report("Screening", done, len(blocks))
            self._costs(block)
        points, table = self._table()
        starts = points[valleys(points, table[:, 0], breadth * DESCENTS)]
        for done, start in enumerate(starts):
            report("Descending", done, len(starts))
            self._descend(start, STEPS_PER_CORNER * (dimension + 1))
        points, table = self._table()
        self._descend(points[table[:, 0].argmin()], STEPS_PER_CORNER * breadth * (dimension + 1))
        points, table = self._table()
        best = table[:, 0].argsort()[:SHORTLIST]
        return Shortlist(points[best], table[best, 1], table[best, 2])

    def could_win(self, found: Shortlist) -> np.ndarray:
        """Which points are likely to run, and have an interval that reaches past the best run."""
        safe = self._model.failures.chance(found.points) < LIKELY_FAILURE
        return safe & (self._sign * found.values - found.picked_half_widths < self._best)

    def log_improvement(
        self, points: np.ndarray, values: np.ndarray, half_widths: np.ndarray, promised: np.ndarray
    ) -> np.ndarray:
        """Over the best run and the values `promised` by pending ones, less the chance of a crash."""
        known = self._estimator.values
        best, unit = min([self._best, *(self._sign * promised)]), known.std() or np.abs(known).max() or 1
        moments = np.column_stack([self._sign * values - best, half_widths / HALF_WIDTH])
        acquisition = LogExpectedImprovement(_Moments(), best_f=0.0, maximize=False)
        gain = acquisition(torch.as_tensor(moments / unit)[:, None]).numpy()
        chance = self._model.failures.chance(points)
        return np.where(chance < LIKELY_FAILURE, gain + 2 * np.log1p(-chance.clip(max=0.5)), -RULED_OUT)

    def _descend(self, start: np.ndarray, steps: int) -> None:
        parameters = self._model.data.space.parameters.values()
        sides = np.array([max(1 / p.levels, SIMPLEX) if p.integer else SIMPLEX for p in parameters]).clip(
            max=0.5
        )
        simplex = np.vstack([start, start + np.diag(np.where(start > 0.5, -sides, sides))])
        minimize(
            lambda point: self._costs(point[None])[0],
            start,
            method="Nelder-Mead",
            bounds=[(0, 1)] * len(start),
            options={"initial_simplex": simplex, "maxfev": steps, "xatol": 1e-4, "fatol": np.inf},
        )

    def _costs(self, points: np.ndarray) -> list[float]:
        keys = list(map(tuple, self._model.data.space.snap(points).tolist()))
        if new := [key for key in dict.fromkeys(keys) if key not in self._seen]:
            rows = np.array(new)
            values, half_widths = self._estimator.predict(rows)
            if self._exploring:
                costs = -self.log_improvement(rows, values, half_widths, np.empty(0))
            else:
                safe = self._model.failures.chance(rows) < LIKELY_FAILURE
                costs = np.where(safe, self._sign * values, RULED_OUT)
            self._seen.update(zip(new, zip(costs, values, half_widths, strict=True), strict=True))
        return [self._seen[key][0] for key in keys]

    def _table(self) -> tuple[np.ndarray, np.ndarray]:
        return np.array(list(self._seen)), np.array(list(self._seen.values()))


class _Moments(BotorchModel):
    """Hands BoTorch a ready mean and standard deviation, as the two columns of its input.

    It has no GPyTorch likelihood, whose calls fail where pyro-hydro is installed and is mistaken for Pyro.
    """

    @property
    def num_outputs(self) -> int:
        return 1

    def posterior(self, X: Tensor, *_: object, **__: object) -> GPyTorchPosterior:
        variance = X[..., 1].square().clamp_min(1e-10)  # the least that GPyTorch takes without a warning
        return GPyTorchPosterior(MultivariateNormal(X[..., 0], variance.diag_embed()))
