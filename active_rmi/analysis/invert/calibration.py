"""What the model's own error does to an inversion, learned by inverting left-out runs.

That error is correlated across cells, so it does not average away as noise does. Each left-out run is put
through the same mask, time and weights as the observation, and its miss is projected onto the model's slopes.
This gives the shift that the miss would cause in each unknown.
"""

import numpy as np
from scipy.interpolate import BarycentricInterpolator

from active_rmi.analysis.intervals import RelativeStd, reach
from active_rmi.analysis.invert.fitting import Fit
from active_rmi.analysis.invert.problem import Problem
from active_rmi.data.fields import Fields
from active_rmi.data.progress import Report
from active_rmi.learner.uncertainty.calibration import HALF_WIDTH

RUNS = 20
NUGGET = 0.2  # of the typical std: what is left beside a run
BETWEEN_FRAMES = (
    0.06  # of their spacing: the uncertainty in time from what moves too fast for the frames to show
)
RIDGE = 1e-12


class Calibration:
    def __init__(self, problem: Problem, best: Fit, moves: np.ndarray, report: Report) -> None:
        self._problem, self._moves = problem, moves
        self._std, self.weights = RelativeStd(problem.model), problem.weights(best.residual)
        runs, time = problem.model.validated_runs, problem.time_of(best.state)
        places = np.unique(np.linspace(0, len(runs) - 1, RUNS).round().astype(int))
        squares, shifts = [], []
        for done, place in enumerate(places):
            if done % 5 == 0:
                report("Calibrating", done, len(places))
            params = problem.model.data.samples[runs[place]].params
            miss = np.nan_to_num(
                self._simulated(runs[place], time) - problem.predicted(params, time, runs[place])
            )
            slopes, covariance = self._linearised(problem.state(params, time))
            std = self._std.left_out[place] + NUGGET
            squares.append(problem.means(miss**2) / std**2)
            shifts.append(
                covariance @ slopes.T @ (self.weights * miss) / np.sqrt(covariance.diagonal()) / std
            )
        self._sizes, self._shift = np.sqrt(squares), reach(np.array(shifts))

    def model_error(self, fit: Fit) -> tuple[np.ndarray, np.ndarray]:
        """Each field's root-mean-square error here: the usual one, and the largest to be expected."""
        std = self._std_at(fit)
        return std * np.median(self._sizes, axis=0), std * np.maximum(self._sizes.max(0), reach(self._sizes))

    def half_widths(self, fit: Fit, noise: np.ndarray) -> np.ndarray:
        """Of each part of the state, at 90%. `noise` is each field's standard deviation."""
        problem = self._problem
        slopes, covariance = self._linearised(fit.state)
        scatter = self.weights * np.repeat(noise, problem.counts)
        by_noise = HALF_WIDTH * np.linalg.norm((covariance @ slopes.T) * scatter, axis=1)
        leverage = np.sqrt(covariance.diagonal())
        by_model = self._std_at(fit) * self._shift * leverage
        # A slope that does less over the whole range than the model errs may be nothing but that error.
        error = np.linalg.norm(self.weights * np.repeat(self.model_error(fit)[0], problem.counts))
        widths = np.zeros(len(fit.state))
        widths[problem.smooth] = np.where(leverage * max(error, 1e-3) > 1, 1, np.hypot(by_noise, by_model))
        if problem.free[-1]:
            widths[-1] = np.hypot(widths[-1], BETWEEN_FRAMES / (len(problem.times) - 1))
        return widths

    def _std_at(self, fit: Fit) -> float:
        return float(self._std(fit.state[None, :-1])[0]) + NUGGET

    def _linearised(self, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        slopes = self.weights[:, None] * self._problem.slopes(state, self._moves)
        curvature = slopes.T @ slopes
        return slopes, np.linalg.inv(curvature + RIDGE * (1 + curvature.trace()) * np.eye(len(curvature)))

    def _simulated(self, run: int, time: float) -> np.ndarray:
        """By a cubic through the nearest frames, so that the model's straight line between two is charged."""
        data = self._problem.model.data
        frames = np.sort(np.abs(data.layout.t - time).argsort()[:4])
        cells = self._problem.seen(Fields(data.layout.at(frames), data.reader(data.samples[run], frames)))
        return BarycentricInterpolator(data.layout.t[frames], cells)(time) if len(frames) > 1 else cells[0]
