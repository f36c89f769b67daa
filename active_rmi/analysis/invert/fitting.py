"""Finds the valleys in which the measurements are matched best: a Sobol screen, then least squares."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.optimize import lsq_linear

from active_rmi.analysis.invert.problem import Problem
from active_rmi.analysis.valleys import valleys
from active_rmi.data.progress import Report

SCREENED = (1, 64, 128, 256, 256, 512)  # by the number of unknown parameters, and the last for any more
TIMING_POINTS = 16  # these are scanned over all times, to find which are worth scanning for the rest
SPARE_FRAMES = 2
STARTS = 6
ROUGH_STEPS = 5
MOST_ROUNDS, STEPS_PER_ROUND = 7, 3
JUMP = 0.1  # a change in cost that may be no more than the model's roughness
LONGEST_MOVE = 0.2
DIFFERENCES = (0.1, 0.03, 0.01, 0.003, 0.001)
LINEAR_SHARE = 0.25  # a difference may change the values by this share of what a leap across the space does
MOST_COMBINATIONS, MOST_CHANGES = 16, 8  # of the discrete parameters' values

Scan = tuple[np.ndarray, np.ndarray]  # times, and the cost at each


@dataclass(frozen=True, eq=False)
class Fit:
    state: np.ndarray
    residual: np.ndarray
    cost: float


class Fitter:
    def __init__(self, problem: Problem, report: Report) -> None:
        self._problem, self._report = problem, report
        self._positions, self._scans, self._lowest = self._screen()
        self.steps = self._differences()
        self.moves = np.diag(self.steps)[problem.smooth]

    def fits(self) -> list[Fit]:
        """A rough fit from each valley, the best first."""
        starts, fits = self._starts(), []
        for done, start in enumerate(starts):
            self._report("Fitting", done, len(starts))
            fits.append(self._descend(start))
        return sorted(self._with_other_choices(fits), key=lambda fit: fit.cost)

    def polished(self, fit: Fit) -> Fit:
        """Gauss-Newton steps that heed the slopes alone. Heeding the cost, they stall at its jumps."""
        path = [fit]
        for done in range(MOST_ROUNDS if self._problem.smooth.any() else 0):
            start = path[-1]
            slopes, weights = (
                self._problem.slopes(start.state, self.moves),
                self._problem.weights(start.residual),
            )
            for _ in range(STEPS_PER_ROUND):
                path.append(self.at(path[-1].state + self._step(path[-1], slopes, weights)))
            if done and abs(path[-1].cost - start.cost) < JUMP / 4:
                break
        settled = self.at(np.mean([fit.state for fit in path[-STEPS_PER_ROUND:]], axis=0))
        lowest = min(path, key=lambda fit: fit.cost)
        return settled if settled.cost < lowest.cost + JUMP else lowest

    def align(self, fit: Fit) -> None:
        """Take later differences along this valley and across it, so that its gentle slope is not lost."""
        problem, count = self._problem, len(self.moves) - len(self._problem.untimed)
        if 1 < count <= len(fit.residual):
            slopes = problem.weights(fit.residual)[:, None] * problem.slopes(fit.state, self.moves)
            changes = slopes @ self.moves[:count, problem.smooth].T
            _, sizes, axes = np.linalg.svd(changes, full_matrices=False)
            moves = axes @ self.moves[:count]
            longest = LONGEST_MOVE / np.abs(moves).max(axis=1)
            self.moves[:count] = moves * np.minimum((sizes[0] + 1e-9) / (sizes + 1e-9), longest)[:, None]

    def at(self, state: np.ndarray) -> Fit:
        problem = self._problem
        residual = problem.observed - problem.predicted(state[None])[0]
        return Fit(state, residual, float(problem.cost(state, problem.means(residual**2))))

    def _screen(self) -> tuple[np.ndarray, list[list[Scan]], np.ndarray]:
        """Points of the prior; for each, a scan for each unknown time; and its cost at the best times."""
        problem, prior = self._problem, self._problem.prior
        positions = problem.prior_draws[
            : SCREENED[min(len(prior.free), len(SCREENED) - 1)], : len(prior.names)
        ]
        positions = positions[np.sort(np.unique(positions, axis=0, return_index=True)[1])]
        windows, scans, lowest = [problem.frames] * len(problem.untimed), [], []
        for done, position in enumerate(positions):
            if done % 64 == 0:
                self._report("Screening", done, len(positions))
            own, cost = self._scanned(position, windows)
            scans.append(own)
            lowest.append(cost)
            if len(scans) == TIMING_POINTS:
                found = [
                    problem.frames.searchsorted([t[c.argmin()] for t, c in each])
                    for each in zip(*scans, strict=True)
                ]
                windows = [
                    problem.frames[max(f.min() - 1 - SPARE_FRAMES, 0) : f.max() + 1 + SPARE_FRAMES]
                    for f in found
                ]
        return positions, scans, np.array(lowest)

    def _scanned(self, position: np.ndarray, windows: list[np.ndarray]) -> tuple[list[Scan], float]:
        problem, state = self._problem, np.append(position, [0.5] * len(windows))
        owners = np.array(
            [-1 if block.observation is None else block.observation for block in problem.blocks]
        )
        squares, scans = np.ones(len(owners)), []
        if not np.isin(owners, problem.untimed).all():
            squares = problem.means(self.at(state).residual ** 2)
        (params,) = problem.allowed([problem.params(state)])
        for index, window in zip(problem.untimed, windows, strict=True):
            times, own = problem.scan(index, params, window)
            table = np.tile(squares, (len(times), 1))
            table[:, owners == index] = own
            scans.append((times, problem.cost(state, table)))
            squares = table[scans[-1][1].argmin()]
        return scans, float(problem.cost(state, squares))

    def _state(self, index: int, moments: dict[int, int] | None = None) -> np.ndarray:
        """A screened point, at its best times but for these."""
        frames = self._problem.frames
        times = [t[(moments or {}).get(k, costs.argmin())] for k, (t, costs) in enumerate(self._scans[index])]
        return np.append(self._positions[index], (np.array(times) - frames[0]) / (np.ptp(frames) or 1))

    def _differences(self) -> np.ndarray:
        """Each unknown's longest step over which the values are nearly linear. Short ones see jumps."""
        problem, count = self._problem, self._positions.shape[1]
        centre = self.at(self._state(int(self._lowest.argmin())))
        weights = problem.weights(centre.residual)

        def change(state: np.ndarray) -> float:
            return float(np.linalg.norm(weights * (self.at(state).residual - centre.residual)))

        leap = np.median([change(np.append(own, centre.state[count:])) for own in self._positions[:8]])
        steps = np.where(problem.smooth, 0.5 / len(problem.frames), 1 / problem.levels)
        widths = np.ones(len(steps))
        widths[problem.smooth] = (12**0.5 * problem.prior_moments[1]).clip(max=1).round(1).clip(min=0.1)
        for axis in np.flatnonzero(problem.smooth[:count]):
            inward = np.eye(len(steps))[axis] * widths[axis] * (1 if centre.state[axis] < 0.5 else -1)
            linear = (h for h in DIFFERENCES if change(centre.state + h * inward) <= LINEAR_SHARE * leap)
            steps[axis] = max(widths[axis] * next(linear, DIFFERENCES[-1]), 1 / problem.levels[axis])
        return steps

    def _starts(self) -> list[np.ndarray]:
        # Half the weight of the steps: by their full weight, a point's neighbours would lie along one axis.
        floors = valleys(
            self._positions / np.sqrt(self.steps[: self._positions.shape[1]]), self._lowest, STARTS
        )
        starts = [(self._lowest[index], self._state(index)) for index in floors]
        for index in floors:
            for which, (_, costs) in enumerate(self._scans[index]):
                starts += [
                    (self._lowest[index] + costs[dip] - costs.min(), self._state(index, {which: dip}))
                    for dip in _other_dips(costs)
                ]
        return [state for _, state in sorted(starts, key=lambda start: start[0])[:STARTS]]

    def _descend(self, start: np.ndarray) -> Fit:
        """Gauss-Newton on one-sided slopes. A step that raises the cost is shortened."""
        problem, fit = self._problem, self.at(start)
        for _ in range(ROUGH_STEPS if problem.smooth.any() else 0):
            moves = np.diag(np.where(fit.state < 0.5, self.steps, -self.steps))[problem.smooth]
            changes = problem.predicted(fit.state + moves) - (problem.observed - fit.residual)
            step = self._step(fit, changes.T / moves.sum(axis=1), problem.weights(fit.residual))
            trials = (self.at(fit.state + share * step) for share in (1, 0.4, 0.1))
            was, fit = fit, next((trial for trial in trials if trial.cost < fit.cost), fit)
            if was.cost - fit.cost < JUMP / 10:
                break
        return fit

    def _step(self, fit: Fit, slopes: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Within the bounds, and with the prior taken for a Gaussian."""
        smooth, (mean, std) = self._problem.smooth, self._problem.prior_moments
        now, step = fit.state[smooth].clip(0, 1), np.zeros(len(fit.state))
        system = np.vstack([weights[:, None] * slopes, np.diag(1 / std)])
        basis, triangle = np.linalg.qr(system)
        wanted = basis.T @ np.append(weights * fit.residual, (mean - now) / std)
        step[smooth] = lsq_linear(triangle, wanted, (-now, 1 - now), "bvls").x
        return step

    def _with_other_choices(self, fits: list[Fit]) -> list[Fit]:
        """Least squares holds discrete parameters still. All their values are tried, or one at a time."""
        problem, held = self._problem, np.flatnonzero(self._problem.free & ~self._problem.smooth)
        options = [np.unique(problem.prior_draws[:, axis]) for axis in held]
        for _ in range(MOST_CHANGES):
            best = min(fits, key=lambda fit: fit.cost)
            own = best.state[held]
            if np.prod(list(map(len, options))) <= MOST_COMBINATIONS:
                others = np.array(list(product(*options)))
            else:
                others = np.array(
                    [
                        np.where(held == axis, v, own)
                        for axis, values in zip(held, options, strict=True)
                        for v in values
                    ]
                )
            for values in others[~np.isclose(others, own).all(axis=1)]:
                (state := best.state.copy())[held] = values
                fits.append(self._descend(state))
            if min(fit.cost for fit in fits) > best.cost - JUMP:
                break
        return fits


def _other_dips(costs: np.ndarray) -> list[int]:
    """The local minima that a ridge of a tenth of the range parts from the lowest."""
    best, padded = int(costs.argmin()), np.pad(costs, 1, constant_values=np.inf)
    dips = np.flatnonzero((costs < padded[:-2]) & (costs <= padded[2:]))
    ridges = [costs[min(dip, best) : max(dip, best) + 1].max() - costs[dip] for dip in map(int, dips)]
    return dips[np.array(ridges) > 0.1 * np.ptp(costs)].tolist()
