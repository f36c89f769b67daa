"""Finds the states that match an observation best: a Sobol screen, then least squares in each valley."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares, lsq_linear
from scipy.signal import find_peaks

from active_rmi.analysis.invert.problem import Problem
from active_rmi.analysis.valleys import valleys
from active_rmi.data.progress import Report

SCREENED = (1, 64, 128, 256, 256, 512)  # by the number of unknown parameters, and the last for any more
TIMING_POINTS = 16  # these are scanned over all times, to find which are worth scanning for the rest
SPARE_FRAMES = 2
STARTS = 6
ROUGH_STEPS = 6
MOST_ROUNDS, STEPS_PER_ROUND = 7, 3
JUMP = 0.1  # a change in cost that may be no more than the model's roughness
LONGEST_MOVE = 0.2
DIFFERENCES = (0.1, 0.03, 0.01, 0.003, 0.001)
LINEAR_SHARE = 0.25  # a difference may change the frame by this share of what a leap across the space does
INTEGER_MOVES = 32


@dataclass(frozen=True, eq=False)
class Fit:
    state: np.ndarray
    residual: np.ndarray
    cost: float


class Fitter:
    def __init__(self, problem: Problem, report: Report) -> None:
        self._problem, self._report = problem, report
        self._points, self._scans = self._screen()
        self._lowest = np.array([costs.min() for _, costs in self._scans])
        self.steps = self._differences()
        self.moves = np.diag(self.steps)[problem.smooth]

    def fits(self) -> list[Fit]:
        """A rough fit from each valley, the best first."""
        starts, fits = self._starts(), []
        for done, start in enumerate(starts):
            self._report("Fitting", done, len(starts))
            fits.append(self._descend(start))
        return sorted(self._with_integer_neighbours(fits), key=lambda fit: fit.cost)

    def polished(self, fit: Fit) -> Fit:
        """Gauss-Newton steps that heed the slopes alone. Heeding the cost, they stall at its jumps."""
        problem, smooth, path = self._problem, self._problem.smooth, [fit]
        for done in range(MOST_ROUNDS if smooth.any() else 0):
            start = path[-1]
            weights = problem.weights(start.residual)
            slopes = weights[:, None] * problem.slopes(start.state, self.moves)
            for _ in range(STEPS_PER_ROUND):
                state, now = path[-1].state.copy(), path[-1].state[smooth]
                step = lsq_linear(slopes, weights * path[-1].residual, (-now, 1 - now), "bvls").x
                state[smooth] = (now + step).clip(0, 1)
                path.append(self.at(state))
            if done and abs(path[-1].cost - start.cost) < JUMP / 4:
                break
        settled = self.at(np.mean([fit.state for fit in path[-STEPS_PER_ROUND:]], axis=0))
        lowest = min(path, key=lambda fit: fit.cost)
        return settled if settled.cost < lowest.cost + JUMP else lowest

    def align(self, fit: Fit) -> None:
        """Take later differences along this valley and across it, so that its gentle slope is not lost."""
        problem, count = self._problem, self._problem.smooth[:-1].sum()
        if count > 1:
            slopes = problem.weights(fit.residual)[:, None] * problem.slopes(fit.state, self.moves)
            changes = slopes @ self.moves[:count, problem.smooth].T
            _, sizes, axes = np.linalg.svd(changes, full_matrices=False)
            moves = axes @ self.moves[:count]
            longest = LONGEST_MOVE / np.abs(moves).max(axis=1)
            self.moves[:count] = moves * np.minimum((sizes[0] + 1e-9) / (sizes + 1e-9), longest)[:, None]

    def at(self, state: np.ndarray) -> Fit:
        residual = self._problem.residual(state)
        return Fit(state, residual, float(self._problem.cost(self._problem.means(residual**2))))

    def _screen(self) -> tuple[np.ndarray, list[tuple[np.ndarray, np.ndarray]]]:
        problem, space = self._problem, self._problem.model.data.space
        rows = space.sobol(SCREENED[min(problem.free[:-1].sum(), len(SCREENED) - 1)], 0)
        points = space.to_unit(space.from_unit(row, clip=False) | problem.known for row in rows)
        points = points[np.sort(np.unique(points, axis=0, return_index=True)[1])]
        times, scans = problem.times if problem.time is None else np.array([problem.time]), []
        for done, point in enumerate(points):
            if done % 64 == 0:
                self._report("Screening", done, len(points))
            scans.append(problem.scan(problem.params(np.append(point, 0)), times.tolist()))
            if len(scans) == TIMING_POINTS:
                frames = times.searchsorted([when[costs.argmin()] for when, costs in scans])
                times = times[max(frames.min() - 1 - SPARE_FRAMES, 0) : frames.max() + 1 + SPARE_FRAMES]
        return points, scans

    def _state(self, index: int, moment: int) -> np.ndarray:
        params = self._problem.params(np.append(self._points[index], 0))
        return self._problem.state(params, self._scans[index][0][moment])

    def _differences(self) -> np.ndarray:
        """For each unknown, the longest step over which the frame is nearly linear. Short ones see jumps."""
        problem, best = self._problem, int(self._lowest.argmin())
        centre = self.at(self._state(best, int(self._scans[best][1].argmin())))
        weights = problem.weights(centre.residual)

        def change(state: np.ndarray) -> float:
            return float(np.linalg.norm(weights * (problem.residual(state) - centre.residual)))

        leap = np.median([change(np.append(point, centre.state[-1])) for point in self._points[:8]])
        steps = 1 / np.where(problem.levels > 0, problem.levels, 1 / DIFFERENCES[0])
        steps[-1] = 0.5 / len(problem.times)
        for axis in np.flatnonzero(problem.smooth[:-1]):
            inward = np.eye(len(steps))[axis] * (1 if centre.state[axis] < 0.5 else -1)
            linear = (h for h in DIFFERENCES if change(centre.state + h * inward) <= LINEAR_SHARE * leap)
            steps[axis] = next(linear, DIFFERENCES[-1])
        return steps

    def _starts(self) -> list[np.ndarray]:
        # Half the weight of the steps: by their full weight, a point's neighbours would lie along one axis.
        floors = valleys(self._points / np.sqrt(self.steps[:-1]), self._lowest, STARTS)
        starts = []
        for index in floors:
            costs = self._scans[index][1]
            dips = find_peaks(np.pad(-costs, 1, constant_values=-np.inf), prominence=0.1 * np.ptp(costs))[0]
            starts += [(costs[moment], index, moment) for moment in dips - 1]
        return [self._state(index, moment) for _, index, moment in sorted(starts)[:STARTS]]

    def _descend(self, start: np.ndarray) -> Fit:
        problem, smooth, first = self._problem, self._problem.smooth, self.at(start)
        if not smooth.any():
            return first
        weights, tried = problem.weights(first.residual), {start[smooth].tobytes(): first}

        def fit(unknowns: np.ndarray) -> Fit:
            if unknowns.tobytes() not in tried:
                state = start.copy()
                state[smooth] = unknowns
                tried[unknowns.tobytes()] = self.at(state)
            return tried[unknowns.tobytes()]

        def jacobian(unknowns: np.ndarray) -> np.ndarray:
            own = problem.observed - fit(unknowns).residual
            return -weights[:, None] * problem.slopes(fit(unknowns).state, np.diag(self.steps)[smooth], own)

        least_squares(
            lambda unknowns: weights * fit(unknowns).residual,
            start[smooth].clip(0, 1),
            jacobian,
            bounds=(0, 1),
            method="dogbox",
            x_scale=self.steps[smooth],
            ftol=1e-3,
            xtol=1e-5,
            max_nfev=ROUGH_STEPS,
        )
        return min(tried.values(), key=lambda found: found.cost)

    def _with_integer_neighbours(self, fits: list[Fit]) -> list[Fit]:
        """Least squares holds integers still, so they move one at a time from the best fit."""
        levels = self._problem.levels * self._problem.free
        moves = [
            sign * np.eye(len(levels))[axis] / levels[axis]
            for axis in np.flatnonzero(levels)
            for sign in (1, -1)
        ]
        for _ in range(INTEGER_MOVES):
            best = min(fits, key=lambda fit: fit.cost)
            near = [best.state + move for move in moves if 0 < (best.state + move)[move != 0] < 1]
            fits = fits + [self._descend(state) for state in near]
            if min(fits, key=lambda fit: fit.cost) is best:
                break
        return fits
