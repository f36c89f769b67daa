"""The likelihood around one valley, quick enough for a sampler.

The whitened residual is reduced to a few summaries: its parts along the model's slopes, and along the
leading directions in which the model departs from those. Each is a plane plus a spline through the states
at which the model has been asked.
"""

import math

import numpy as np
from scipy.interpolate import RBFInterpolator
from scipy.linalg import block_diag, solve_triangular

from active_rmi.analysis.invert.fitting import Fit, Fitter
from active_rmi.analysis.invert.likelihood import Likelihood
from active_rmi.analysis.invert.problem import Problem

MOST_BENDS = 24
SLIGHT = 0.03  # of a standard deviation
Form = tuple[int, float]  # a spline's polynomial degree, and its smoothing
FORMS = [(degree, smoothing) for degree in (1, 2) for smoothing in (1e-9, 1e-3, 1.0)]


class Emulator:
    """`unknowns` are the smooth parts of states, (states, smooth unknowns).

    Attributes:
        error: How far its summaries lay from the model's at the last new states, in standard deviations
            for each unknown.
    """

    def __init__(self, problem: Problem, likelihood: Likelihood, fitter: Fitter, fit: Fit) -> None:
        self._problem, self._likelihood, self._state = problem, likelihood, fit.state
        self._steps, self._origin = fitter.steps[problem.smooth], fit.state[problem.smooth]
        around = problem.around(fit.state, fitter.moves)
        values = problem.predicted(around)
        slopes = np.linalg.solve(fitter.moves[:, problem.smooth], np.subtract(*np.split(values, 2)) / 2).T
        self._axes, self._covariance = likelihood.along_slopes(slopes)
        self._slopes, self._residual = (
            likelihood.whiten(slopes),
            likelihood.whiten(fit.residual[:, None])[:, 0],
        )
        self._asked = np.vstack([self._origin, around[:, problem.smooth]])
        self._departures = np.vstack([0 * self._residual, self._departure(self._asked[1:], values)])
        self._spline: RBFInterpolator | None = None
        self._form: Form | None = None
        self.error = np.inf
        self._summarise(self._axes, self._covariance)

    def states(self, unknowns: np.ndarray) -> np.ndarray:
        states = np.tile(self._state, (len(unknowns), 1))
        states[:, self._problem.smooth] = unknowns
        return states

    def log_posterior(self, unknowns: np.ndarray) -> np.ndarray:
        states = self.states(unknowns)
        summaries = self._summaries(self._problem.snapped(states)[:, self._problem.smooth])
        return self._problem.log_prior(states) - np.square(summaries).sum(axis=1) / 2

    def gaussian(self) -> tuple[np.ndarray, np.ndarray]:
        """The posterior's mean and covariance, if the model were linear and the prior Gaussian."""
        mean, std = self._problem.prior_moments
        covariance = np.linalg.inv(self._gains.T @ self._gains + np.diag(std**-2))
        return self._origin + covariance @ (
            self._gains.T @ self._offset + (mean - self._origin) / std**2
        ), covariance

    def refine(self, unknowns: np.ndarray, tolerance: float) -> None:
        """Test it against the model at these, and learn from them unless its `error` is within tolerance."""
        states = self._problem.snapped(self.states(unknowns))
        unknowns = states[:, self._problem.smooth]
        departures = self._departure(unknowns, self._problem.predicted(states))
        self._asked, self._departures = (
            np.vstack([self._asked, unknowns]),
            np.vstack([self._departures, departures]),
        )
        bends = self._bends()
        basis = np.hstack([self._axes, bends])
        # The model's whole error might lie along a bend, and a bend might be nothing but that error.
        covariance = block_diag(
            self._covariance, (1 + self._likelihood.squared_error) * np.eye(bends.shape[1])
        )
        root = np.linalg.cholesky(covariance)
        known = solve_triangular(root, (self._departures @ basis).T, lower=True).T
        old, new = slice(-len(unknowns)), slice(-len(unknowns), None)

        def misses(form: Form | None) -> np.ndarray:
            guess = self._fitted(form, self._asked[old], known[old]) if form else None
            return known[new] - (guess(self._scaled(unknowns)) if guess else 0)

        self.error = float(np.sqrt(np.square(misses(self._form)).sum(axis=1).mean() / unknowns.shape[1]))
        if self._form or self.error > tolerance:
            # A model that jumps as its neighbours change is better smoothed than followed.
            forms = [
                form for form in FORMS if len(known[old]) > math.comb(unknowns.shape[1] + form[0], form[0])
            ]
            self._form = min(forms or FORMS[:1], key=lambda form: np.square(misses(form)).sum())
            left = misses(self._form) @ root.T
            # Half of what it missed, since it is about to learn these.
            self._summarise(basis, covariance + left.T @ left / (2 * len(left)))
            self._spline = self._fitted(self._form, self._asked, self._departures @ self._reduce)

    def _fitted(self, form: Form, unknowns: np.ndarray, values: np.ndarray) -> RBFInterpolator | None:
        places, first = np.unique(self._scaled(unknowns).round(9), axis=0, return_index=True)
        try:
            return RBFInterpolator(places, values[first], kernel="cubic", degree=form[0], smoothing=form[1])
        except ValueError:  # the states do not fix a polynomial of this degree
            return None

    def _summarise(self, basis: np.ndarray, covariance: np.ndarray) -> None:
        root = np.linalg.cholesky(covariance)
        self._reduce = solve_triangular(root, basis.T, lower=True).T
        self._offset, self._gains = self._residual @ self._reduce, self._reduce.T @ self._slopes

    def _summaries(self, unknowns: np.ndarray) -> np.ndarray:
        plane = self._offset - (unknowns - self._origin) @ self._gains.T
        return plane + self._spline(self._scaled(unknowns)) if self._spline else plane

    def _departure(self, unknowns: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The whitened residuals, less their plane: (states, values)."""
        residuals = self._likelihood.whiten((self._problem.observed - values).T).T
        return residuals - self._residual + (unknowns - self._origin) @ self._slopes.T

    def _bends(self) -> np.ndarray:
        """(values, bends), orthonormal and at right angles to the slopes."""
        rest = self._departures - self._departures @ self._axes @ self._axes.T
        variances, mixes = np.linalg.eigh(rest @ rest.T)
        least = max(SLIGHT**2 * len(rest) * (1 + self._likelihood.squared_error), 1e-12 * variances[-1])
        kept = np.flatnonzero(variances > least)[-MOST_BENDS:]
        return rest.T @ (mixes[:, kept] / np.sqrt(variances[kept]))

    def _scaled(self, unknowns: np.ndarray) -> np.ndarray:
        return (unknowns - self._origin) / self._steps
