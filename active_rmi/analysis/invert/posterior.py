"""The posterior: each valley that explains the measurements is sampled, and weighed by its evidence."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import softmax
from scipy.stats import chi2

from active_rmi.analysis.invert.emulator import Emulator
from active_rmi.analysis.invert.fitting import Fit, Fitter
from active_rmi.analysis.invert.likelihood import Likelihood
from active_rmi.analysis.invert.problem import Problem
from active_rmi.analysis.invert.sampling import KEPT_DRAWS, Chains, sample, walkers_for
from active_rmi.data.progress import Report, silent

ROUGH_ALLOWANCE = 3  # a rough fit this many times too far behind the best is not worth polishing
MOST_VALLEYS, LEAST_PROBABILITY = 16, 0.005


@dataclass(frozen=True, eq=False)
class Valley:
    fit: Fit  # at first by least squares, and in the end at a typical draw
    chains: Chains
    probability: float = 1.0

    @property
    def draws(self) -> np.ndarray:
        return self.chains.states.reshape(-1, len(self.fit.state))


class Posterior:
    """Its `valleys` are in order of their probability."""

    def __init__(self, problem: Problem, seed: int = 0, report: Report = silent) -> None:
        self.problem, self._rng = problem, np.random.default_rng(seed)
        self._fitter = fitter = Fitter(problem, report)
        first, *others = fitter.fits()
        fitter.align(first)
        best = fitter.polished(first)
        self.likelihood = judge = Likelihood(problem, best, fitter.moves, report)
        fits = [best]
        for fit in others:
            if judge.lag(fit, best) < ROUGH_ALLOWANCE * judge.cut and not any(
                self._same(fit, own) for own in fits
            ):
                fits.append(fitter.polished(fit))
        found: list[Valley] = []
        for fit in sorted(fits, key=lambda fit: fit.cost):
            is_rival = not found or (judge.lag(fit, found[0].fit) < judge.cut and len(found) < MOST_VALLEYS)
            is_new = is_rival and not any(self._holds(own, fit.state) for own in found)
            if is_new and (chains := self._sample(fit, report)):
                valley = Valley(fit, chains)
                found += [valley] * (not any(self._holds(own, self._typical(valley)) for own in found))
        self.valleys = self._weighed(found or [self._from_the_prior(report)])

    @cached_property
    def chains(self) -> Chains:
        """Each draw is from one of the valleys, by their probabilities."""
        parts = [valley.chains for valley in self.valleys]
        picks = self._rng.choice(
            len(parts), parts[0].log_posterior.shape, p=[v.probability for v in self.valleys]
        )
        where = picks, *np.indices(picks.shape)
        return Chains(
            self.problem.snapped(np.array([own.states for own in parts])[where]),
            np.array([own.log_posterior for own in parts])[where],
            max(own.r_hat for own in parts),
            min(own.effective_samples for own in parts),
            max(own.emulator_error for own in parts),
        )

    @property
    def draws(self) -> np.ndarray:
        """(draws, the length of a state)"""
        return self.chains.states.reshape(-1, len(self.problem.free))

    def _sample(self, fit: Fit, report: Report) -> Chains | None:
        problem = self.problem
        if not problem.smooth.any():
            logs = np.full((walkers_for(0), KEPT_DRAWS), problem.log_prior(fit.state[None])[0])
            return Chains(np.tile(fit.state, (*logs.shape, 1)), logs) if np.isfinite(logs).all() else None
        emulator = Emulator(problem, self.likelihood, self._fitter, fit)
        return sample(emulator, problem.prior_draws[:, problem.smooth], self._rng, report)

    def _from_the_prior(self, report: Report) -> Valley:
        """For when the constraints rule out the choices of every good fit."""
        fit = self._fitter.polished(
            min(map(self._fitter.at, self.problem.prior_draws[:32]), key=lambda f: f.cost)
        )
        chains = self._sample(fit, report)
        assert chains is not None
        return Valley(fit, chains)

    def _same(self, fit: Fit, better: Fit) -> bool:
        """Whether the two lie in one valley: they are neighbours, or no ridge stands between them."""
        gaps, judge = np.abs(fit.state - better.state), self.likelihood
        if gaps[~self.problem.smooth].max(initial=0) > 1e-9:
            return False
        between = (self._fitter.at(better.state + s * (fit.state - better.state)) for s in (0.5, 0.2, 0.8))
        return bool((gaps <= self._fitter.steps / 10).all()) or all(
            judge.lag(point, fit) < judge.cut / 2 for point in between
        )

    def _holds(self, valley: Valley, state: np.ndarray) -> bool:
        smooth = self.problem.smooth
        if np.abs(state - valley.fit.state)[~smooth].max(initial=0) > 1e-9:
            return False
        offset = (state - valley.draws.mean(axis=0))[smooth]
        return bool(
            offset @ np.linalg.solve(self._spread(valley), offset) <= chi2.isf(1e-3, len(offset) or 1)
        )

    def _spread(self, valley: Valley) -> np.ndarray:
        centred = (valley.draws - valley.draws.mean(axis=0))[:, self.problem.smooth]
        return centred.T @ centred / len(centred) + 1e-18 * np.eye(centred.shape[1])

    def _typical(self, valley: Valley) -> np.ndarray:
        """A likely draw that lies near the medians, which themselves may lie off a curved valley."""
        draws = valley.draws
        apart = np.square((draws - np.median(draws, axis=0)) / (draws.std(axis=0) + 1e-12)).sum(axis=1)
        return self.problem.snapped(draws[(valley.chains.log_posterior.ravel() - apart).argmax()])

    def _weighed(self, found: list[Valley]) -> list[Valley]:
        """The evidence is the best likelihood, times the prior there, times the valley's volume."""
        logs = [
            self.problem.log_prior(valley.draws[::16]).mean()
            + (np.linalg.slogdet(self._spread(valley))[1] - self.likelihood.lag(valley.fit, found[0].fit)) / 2
            for valley in found
        ]
        shares = softmax(logs)
        kept = [index for index in np.argsort(-shares) if shares[index] >= LEAST_PROBABILITY]
        return [
            replace(
                found[i],
                fit=self._fitter.at(self._typical(found[i])),
                probability=float(shares[i] / shares[kept].sum()),
            )
            for i in kept
        ]
