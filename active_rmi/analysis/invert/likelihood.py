"""The covariance of what separates the measurements from the model: noise, its error, and a discrepancy.

The model's error is known from the nearest left-out runs, put through the same masks and times. It is
correlated from value to value, so it does not average away as noise does. Their misses give the leading
directions of its covariance, and the rest is taken for independent. That is only a working covariance. What
the error does along the model's slopes, which is what moves the answer, is measured run by run.
"""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.stats import chi2

from active_rmi.analysis.intervals import RelativeStd, nugget, reach
from active_rmi.analysis.invert.fitting import Fit
from active_rmi.analysis.invert.problem import CLOSE_ENOUGH, Block, Problem
from active_rmi.data.progress import Report
from active_rmi.learner.uncertainty.calibration import HALF_WIDTH

RUNS = 20
LEAST_NUGGET, GREATEST_SCALE = 0.03, 3.0
LEAST_INDEPENDENT_SHARE = 0.05
ROUNDING = 1e-5  # of a field's range
FEWEST_FOR_NOISE = 6  # values in a block
# Variances that are estimated are widened, as by Student's t: the noise's by this over the values, and the
# model's by this factor.
FEW_VALUES, FEW_RUNS = 7.0, 1.4
MARGIN, CHANCE_SIGMAS = 1.5, 4  # on the largest left-out error and on the noise, before a fit is said to miss
BETWEEN_FRAMES = 0.06  # of their spacing: how uncertain a time is, for what moves too fast for frames to show
SHRINKAGE = 0.3  # of a covariance from few runs, towards its diagonal
# A discrepancy is a Gaussian process over the measured times and places, with this share of their extent as
# its length. It is believed only if chance would explain it less often than the last.
DISCREPANCY_LENGTH, INDUCING_POINTS, CHANCE = 0.15, 48, 0.01


class Whitener:
    """Multiplies by the inverse root of diag(variances) + columns @ columns.T."""

    def __init__(self, variances: np.ndarray, columns: np.ndarray) -> None:
        self._scales = variances[:, None] ** -0.5
        self._axes, sizes, _ = np.linalg.svd(self._scales * columns, full_matrices=False)
        self._shrinks = 1 - (1 + sizes[:, None] ** 2) ** -0.5

    def __call__(self, columns: np.ndarray) -> np.ndarray:
        return self._shrunk(self._scales * columns)

    def transposed(self, columns: np.ndarray) -> np.ndarray:
        return self._scales * self._shrunk(columns)

    def _shrunk(self, columns: np.ndarray) -> np.ndarray:
        return columns - self._axes @ (self._shrinks * (self._axes.T @ columns))


class Likelihood:
    """It is found at the best fit. Its attributes have a root-mean-square size for each block.

    Attributes:
        noise: As given or estimated.
        model_error: What is usual there.
        discrepancy: As given, or as found in the residual.
        allowed: The largest residual that the noise, the model's error and a given discrepancy explain.
    """

    def __init__(self, problem: Problem, best: Fit, moves: np.ndarray, report: Report) -> None:
        self._problem, given, names = problem, problem.measurements, [block.name for block in problem.blocks]
        runs, self._misses = _left_out(problem, best.state)
        sizes = np.sqrt(problem.means(self._misses**2))
        self.model_error, self._worst = (
            np.sqrt(np.square(sizes).mean(axis=0)),
            np.maximum(sizes.max(0), reach(sizes)),
        )

        stated = np.array(
            [given.noise.get(b.name, np.nan) / problem.pixels(b) ** 0.5 for b in problem.blocks]
        )
        rough = _roughness(problem, best.residual)
        of_model = np.mean([_roughness(problem, miss) for miss in self._misses], axis=0)
        self.noise = np.where(np.isnan(stated), np.sqrt(np.maximum(rough - of_model, 0.1 * rough)), stated)
        self._by_noise = np.where(np.isnan(stated), rough, stated**2)
        self._spans = np.array([block.span for block in problem.blocks])
        known = np.array([given.discrepancy.get(name, 0.0) for name in names])
        by_model = MARGIN * self._worst + CLOSE_ENOUGH * self._spans
        chance = 1 + CHANCE_SIGMAS * np.sqrt(2 / problem.counts)
        self.allowed = np.sqrt(self._by_noise * chance + by_model**2 + (MARGIN * 2 * known) ** 2)

        shapes, rough_part = zip(
            *(self._discrepancy(index, best.residual) for index in range(len(names))), strict=True
        )
        self.discrepancy = np.sqrt(
            [np.square(own).sum(axis=1).mean() for own in shapes] + np.array(rough_part)
        )
        self._shapes = np.zeros((len(best.residual), sum(own.shape[1] for own in shapes)))
        for block, own, start in zip(
            problem.blocks, shapes, np.cumsum([0, *(own.shape[1] for own in shapes)]), strict=False
        ):
            self._shapes[block.values, start : start + own.shape[1]] = own
        self._white = np.repeat(
            self.noise**2 * (1 + FEW_VALUES * np.isnan(stated) / problem.counts)
            + rough_part
            + (ROUNDING * self._spans) ** 2,
            problem.counts,
        )

        self._misses *= np.repeat(self._local_scales(best.residual, rough, of_model), problem.counts)
        variances = (
            np.square(self._misses).mean(axis=0) + np.repeat(self.model_error**2, problem.counts)
        ) / 2
        share = _independent_share(self._misses / np.sqrt(variances + self._white))
        columns = np.hstack([self._misses.T / len(runs) ** 0.5, self._shapes])
        self.whiten = Whitener(self._white + share * variances, columns)
        self._shifts, self.squared_error = self._measure(runs, best.state, moves, report)

    def along_slopes(self, slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The whitened directions in which the unknowns move the values, and the covariance along those."""
        problem = self._problem
        axes, turn = _polar(whitened := self.whiten(slopes))
        covariance = np.eye(axes.shape[1])
        if len(axes) > 2 * slopes.shape[1]:  # with fewer values, the misses' own covariance is known well
            back, moments = self.whiten.transposed(axes), self._shifts.T @ self._shifts / len(self._shifts)
            tails = np.maximum(reach(self._shifts) / HALF_WIDTH / np.sqrt(moments.diagonal() + 1e-300), 1)
            moments *= np.outer(tails, tails)
            moments = (1 - SHRINKAGE) * moments + SHRINKAGE * np.diag(moments.diagonal())
            covariance = (back.T * self._white) @ back + (back.T @ self._shapes) @ (self._shapes.T @ back)
            covariance += FEW_RUNS * turn @ moments @ turn.T
        timing = axes.T @ whitened[:, slopes.shape[1] - len(problem.untimed) :]
        timing *= BETWEEN_FRAMES / max(len(problem.frames) - 1, 1)
        return axes, covariance + timing @ timing.T + 1e-6 * np.eye(len(covariance))

    def explains(self, residual: np.ndarray) -> bool:
        return bool((np.sqrt(self._problem.means(residual**2)) <= self.allowed).all())

    def lag(self, fit: Fit, best: Fit) -> float:
        """How much worse it fits than the best, as a χ² that is tempered for the model's error."""
        problem, weights = self._problem, self._problem.weights(best.residual)
        excess = weights**2 @ (fit.residual**2 - best.residual**2)
        correlated = np.repeat(np.hypot(self.model_error, self.discrepancy), problem.counts)
        scatter = (weights * np.repeat(np.sqrt(self._by_noise), problem.counts)).max()
        return float(excess / (scatter + (np.linalg.norm(weights * correlated) + 1e-3) / self.cut**0.5) ** 2)

    @property
    def cut(self) -> float:
        """A fit that lags by more is no rival."""
        return float(chi2.isf(CHANCE, max(self._problem.smooth.sum(), 1)))

    def _local_scales(self, residual: np.ndarray, rough: np.ndarray, of_model: np.ndarray) -> np.ndarray:
        """A residual that is more correlated than noise can be shows that the model errs more here."""
        counts = self._problem.counts
        found = self._problem.means(residual**2) - rough * (1 + 2 / np.sqrt(counts)) - self.discrepancy**2
        usual = np.maximum(self.model_error**2 - of_model, 0.1 * self.model_error**2) + 1e-300
        return np.where(
            counts >= FEWEST_FOR_NOISE, np.sqrt(found.clip(usual, GREATEST_SCALE**2 * usual) / usual), 1
        )

    def _discrepancy(self, index: int, residual: np.ndarray) -> tuple[np.ndarray, float]:
        """One block's: the columns of its smooth part's covariance, and the variance of any rough part."""
        block, noise = (
            self._problem.blocks[index],
            self._by_noise[index] + (ROUNDING * self._spans[index]) ** 2,
        )
        own, misses = residual[block.values], self._misses[:, block.values]
        modes, sizes = _smooth_modes(self._problem, block)
        parts = modes.T @ own
        size = self._problem.measurements.discrepancy.get(block.name)
        if size is None:
            of_model, size = np.square(misses @ modes).sum(axis=1), 0.0
            if parts @ parts > noise * chi2.isf(CHANCE, len(parts)) + MARGIN**2 * of_model.max():
                size = np.sqrt((parts @ parts - noise * len(parts) - of_model.mean()) / block.count)
        rest = np.square(own - modes @ parts).mean()
        return size * modes * sizes, rest - noise if rest > self.allowed[index] ** 2 else 0.0

    def _measure(
        self, runs: list[int], state: np.ndarray, moves: np.ndarray, report: Report
    ) -> tuple[np.ndarray, float]:
        """Each run's whitened miss along its own slopes, and the misses' mean square length."""
        problem, shifts, lengths = self._problem, [], []
        times = state[len(problem.prior.names) :]
        for done, (run, miss) in enumerate(zip(runs, self.whiten(self._misses.T).T, strict=True)):
            if done % 5 == 0:
                report("Calibrating", done, len(runs))
            # The working covariance has seen this miss. Stretching along it undoes that.
            length = miss @ miss + 1e-300
            stretch = max(1 - length / len(runs), 1e-12) ** -0.5
            lengths.append(length * stretch**2)
            if len(miss) > 2 * len(moves):
                params = problem.model.data.samples[run].params
                own = np.append(problem.prior.positions(problem.prior.to_unit([params])), times)
                held = {
                    name: params[name]
                    for name, smooth in zip(problem.prior.names, problem.smooth, strict=False)
                    if not smooth
                }
                slopes = self.whiten(problem.slopes(own, moves, held))
                axes, turn = _polar(slopes + np.outer(miss, miss @ slopes) * (stretch - 1) / length)
                shifts.append(turn.T @ axes.T @ miss * stretch)
        return np.array(shifts), float(np.mean(lengths))


def _left_out(problem: Problem, state: np.ndarray) -> tuple[list[int], np.ndarray]:
    """The nearest left-out runs, and their misses, (runs, values), scaled to the uncertainty here."""
    model, times = problem.model, problem.times(state)
    here = model.data.space.to_unit(problem.allowed([problem.params(state)]))
    validated, std = np.array(model.validated_runs), RelativeStd(model)
    places = cdist(here, model.data.points[validated])[0].argsort(kind="stable")[:RUNS]
    runs = validated[places].tolist()
    of_fields = [
        problem.simulated(run, times) - problem.fields(model.data.samples[run].params, times, run)
        for run in runs
    ]
    of_quantities = [own.left_out[own.method].misses[places] for own in problem.estimators]
    misses = np.nan_to_num(np.column_stack([of_fields, *of_quantities]))
    sizes = np.sqrt(problem.means(misses**2))
    least = max(
        nugget((sizes / (sizes.mean(axis=0) + 1e-300)).mean(axis=1), std.left_out[places]), LEAST_NUGGET
    )
    return runs, misses * (std(here) + least) / (std.left_out[places, None] + least)


def _independent_share(misses: np.ndarray) -> float:
    """What the best sum of the other misses leaves of one."""
    gram = misses @ misses.T
    gram += (1e-6 * gram.trace() / len(gram) + 1e-300) * np.eye(len(gram))
    left = (1 / np.linalg.inv(gram / gram.trace()).diagonal()).sum()
    return float(np.clip(left, LEAST_INDEPENDENT_SHARE, 1))


def _polar(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An orthonormal basis of the columns, and the turn that takes it as near to each as can be."""
    sizes = np.linalg.norm(columns, axis=0)
    axes, weights, turn = np.linalg.svd(columns / np.where(sizes > 0, sizes, 1), full_matrices=False)
    return axes[:, weights > 1e-9], turn[weights > 1e-9]


def _roughness(problem: Problem, residual: np.ndarray) -> np.ndarray:
    """Each block's variance, from the steps between neighbouring values, which a smooth miss hardly makes."""

    def along(cells: np.ndarray) -> float:
        return float(np.square(np.diff(cells[np.isfinite(cells)])).mean() / 2)

    found = np.zeros(len(problem.blocks))
    for index, block in enumerate(problem.blocks):
        if (observation := problem.observation_of(block)) and block.count >= FEWEST_FOR_NOISE:
            assert block.visible is not None
            grid = np.full(block.visible.shape, np.nan)
            grid[block.visible] = residual[block.values]
            grid = grid.reshape(len(grid), *observation.layout.domain.shape)
            found[index] = min(along(np.moveaxis(grid, axis, -1)) for axis in range(grid.ndim))
    return found


def _smooth_modes(problem: Problem, block: Block) -> tuple[np.ndarray, np.ndarray]:
    """The leading orthonormal modes of a discrepancy of size one, (values, modes), and each one's size."""
    if not (observation := problem.observation_of(block)) or block.visible is None:
        return np.ones((1, 1)), np.ones(1)
    frames, cells = block.visible.nonzero()
    times = np.zeros(1) if observation.times is None else observation.times
    places = np.column_stack([times[frames], observation.layout.domain.coordinates[cells]])
    extents = np.ptp(places, axis=0)
    places = places / (DISCREPANCY_LENGTH * np.where(extents > 0, extents, np.inf))
    inducing = places[np.random.default_rng(0).permutation(len(places))[:INDUCING_POINTS]]
    among, across = (np.exp(-cdist(own, inducing, "sqeuclidean") / 2) for own in (inducing, places))
    variances, axes = np.linalg.eigh(among)
    kept = variances > 1e-4 * variances[-1]
    modes, sizes, _ = np.linalg.svd(across @ (axes[:, kept] / np.sqrt(variances[kept])), full_matrices=False)
    return modes, sizes * np.sqrt(len(places) / np.square(sizes).sum())
