"""Searches the model for good values of a quantity, and ranks points by BoTorch's expected improvement.

The field model has no derivatives, and its best points can lie in valleys a hundredth of the space wide.
So the search screens a fresh Sobol set, and runs Nelder and Mead's method down the best few valleys.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from botorch.acquisition import LogExpectedImprovement
from botorch.models.model import Model as BotorchModel
from botorch.posteriors import GPyTorchPosterior
from gpytorch.distributions import MultivariateNormal
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from scipy.special import log_ndtr
from torch import Tensor

from active_rmi.analysis.optimize.limits import Limit
from active_rmi.analysis.quantities.estimator import Estimator
from active_rmi.analysis.valleys import valleys
from active_rmi.data.parameter import Parameter
from active_rmi.data.progress import Report, silent
from active_rmi.learner.uncertainty.calibration import COVERAGE, HALF_WIDTH
from active_rmi.learner.uncertainty.failures import LIKELY_FAILURE

SCREENED, SCREENED_DIRECTLY = 256, 4096
DESCENTS = 4
STEPS_PER_CORNER = 8  # a simplex has one more corner than there are parameters
SIMPLEX = 0.04
BLOCK = 64
SHORTLIST = 192
RULED_OUT = 1e30
PICKING = 2.0
APART = 0.03  # in the unit cube: nearer points than this are one answer
# A point to confirm keeps this share of a half-width within a limit, and pays so much for each std beyond.
LIMIT_MARGIN, LIMIT_PENALTY = 0.5, 100.0


@dataclass(frozen=True)
class Shortlist:
    """Points of the unit cube with their predicted values and intervals, the most promising first."""

    points: np.ndarray
    values: np.ndarray
    half_widths: np.ndarray
    log_chances: np.ndarray  # of meeting the limits

    @property
    def picked_half_widths(self) -> np.ndarray:
        """The best of many predictions is where the model errs most in one's favour, so it gets more room."""
        return PICKING * self.half_widths


class Search:
    def __init__(
        self,
        estimator: Estimator,
        limits: Mapping[Limit, Estimator] | None = None,
        *,
        maximize: bool,
        exploring: bool,
    ) -> None:
        """It seeks the largest expected improvement when `exploring`, and otherwise the best prediction."""
        self._estimator, self._limits, self._exploring = estimator, limits or {}, exploring
        self._sign = -1 if maximize else 1
        self._model, self._space = estimator.model, estimator.model.data.space.uniform
        self._unit = estimator.values.std() or np.abs(estimator.values).max() or 1
        # A run beyond the bounds teaches the model, but is no answer.
        allowed = np.array([not self._space.outside(s.params) for s in self._model.data.samples])
        for limit, own in self._limits.items():
            allowed &= limit.margins(own.values) >= 0
        costs = self._sign * estimator.values
        self._run_costs = np.where(allowed, costs, costs + np.ptp(costs) + self._unit)
        self._best = self._run_costs.min() if allowed.any() else self._run_costs.max()
        self._seen: dict[tuple[float, ...], np.ndarray] = {}  # the cost, and the rest of a `Shortlist`

    def run(
        self, rng: np.random.Generator, hints: np.ndarray, breadth: int = 1, report: Report = silent
    ) -> Shortlist:
        """`hints` are points that looked good before. `breadth` multiplies the work, by a power of two."""
        dimension = len(self._space.free)
        costly = any(own.cost for own in (self._estimator, *self._limits.values()))
        count = breadth * (SCREENED if costly else SCREENED_DIRECTLY)
        best_runs = self._model.data.points[self._run_costs.argsort()[:DESCENTS]]
        screened = np.vstack([hints, best_runs, self._space.sobol(count, rng)])
        blocks = np.array_split(screened, count // (BLOCK if costly else SCREENED_DIRECTLY))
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
        ranked = table[:, 0].argsort()
        # The best points crowd one valley, so some that lie apart are kept for the rest of a batch.
        best = ranked[
            np.union1d(range(min(SHORTLIST // 2, len(ranked))), distinct(points[ranked], SHORTLIST // 2))
        ]
        return Shortlist(points[best], *table[best, 1:].T)

    def could_win(self, found: Shortlist) -> np.ndarray:
        """Which points are likely to run, may meet the limits, and have an interval past the best run."""
        safe = self._model.failures.chance(found.points) < LIKELY_FAILURE
        safe &= found.log_chances > np.log(1 - COVERAGE)
        return safe & (self._sign * found.values - found.picked_half_widths < self._best)

    def log_improvement(self, found: Shortlist, pending: np.ndarray) -> np.ndarray:
        """Over the best run and what `pending` points promise, allowing for crashes and broken limits."""
        for limit, own in self._limits.items():
            pending = pending[limit.margins(own.means(pending)) >= 0] if len(pending) else pending
        best = min([self._best, *(self._sign * self._estimator.means(pending) if len(pending) else ())])
        moments = np.column_stack([self._sign * found.values - best, found.half_widths / HALF_WIDTH])
        acquisition = LogExpectedImprovement(_Moments(), best_f=0.0, maximize=False)
        gain = acquisition(torch.as_tensor(moments / self._unit)[:, None]).numpy() + found.log_chances
        chance = self._model.failures.chance(found.points)
        return np.where(chance < LIKELY_FAILURE, gain + 2 * np.log1p(-chance.clip(max=0.5)), -RULED_OUT)

    def _descend(self, start: np.ndarray, steps: int) -> None:
        """Choices stay as they are."""
        space, positions = self._space, self._space.positions(start[None])
        moved = np.array([isinstance(p, Parameter) and not p.is_fixed for p in space.parameters.values()])
        sides = np.array([1 / p.size for p in space.parameters.values()])[moved].clip(SIMPLEX, 0.5)
        first = positions[0, moved]

        def cost(corner: np.ndarray) -> float:
            positions[0, moved] = corner
            return self._costs(space.rows(positions))[0]

        simplex = np.vstack([first, first + np.diag(np.where(first > 0.5, -sides, sides))])
        options = {"initial_simplex": simplex, "maxfev": steps, "xatol": 1e-4, "fatol": np.inf}
        if moved.any():
            minimize(cost, first, method="Nelder-Mead", bounds=[(0, 1)] * len(first), options=options)

    def _costs(self, points: np.ndarray) -> list[float]:
        keys = list(map(tuple, self._space.snap(points).tolist()))
        if new := [key for key in dict.fromkeys(keys) if key not in self._seen]:
            rows = np.array(new)
            log_chances, shortfalls = np.zeros((2, len(rows)))
            for limit, own in self._limits.items():
                values, half_widths = own.predict(rows)
                log_chances += log_ndtr(limit.margins(values) * HALF_WIDTH / half_widths)
                shortfalls += (LIMIT_MARGIN * half_widths - limit.margins(values)).clip(0) / (
                    own.values.std() or 1
                )
            found = Shortlist(rows, *self._estimator.predict(rows), log_chances)
            if self._exploring:
                costs = -self.log_improvement(found, rows[:0])
            else:
                costs = self._sign * found.values + LIMIT_PENALTY * self._unit * shortfalls
                costs[self._model.failures.chance(rows) >= LIKELY_FAILURE] = RULED_OUT
            table = np.column_stack([costs, found.values, found.half_widths, log_chances])
            self._seen.update(zip(new, table, strict=True))
        return [self._seen[key][0] for key in keys]

    def _table(self) -> tuple[np.ndarray, np.ndarray]:
        return np.array(list(self._seen)), np.array(list(self._seen.values()))


def distinct(points: np.ndarray, count: int) -> list[int]:
    """The indices of the first `count` points that lie apart from those before them."""
    kept, left = list[int](), np.arange(len(points))
    while len(left) and len(kept) < count:
        kept.append(int(left[0]))
        left = left[cdist(points[left], points[left[:1]])[:, 0] > APART]
    return kept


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
