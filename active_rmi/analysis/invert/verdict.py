"""Decides which fits explain an observation, and which of those are different answers."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.stats import chi2

from active_rmi.analysis.invert.calibration import Calibration
from active_rmi.analysis.invert.fitting import Fit, Fitter
from active_rmi.analysis.invert.problem import CLOSE_ENOUGH, Problem
from active_rmi.data.progress import Report, silent
from active_rmi.data.space import Params

MARGIN = 1.5  # on the largest left-out error, before a fit is said to explain nothing
CHANCE_SIGMAS = 4
RIVAL_CONFIDENCE = 0.99
ROUGH_ALLOWANCE = 3  # a rough fit this many times too far behind the best is not worth polishing


@dataclass(frozen=True)
class Explanation:
    params: Params
    time: float
    ranges: dict[str, tuple[float, float]]  # at 90%, of each parameter
    time_range: tuple[float, float]
    residual: dict[str, float]  # root mean square, by field
    allowed: dict[str, float]  # the most that noise and the model's error account for
    warnings: list[str]


@dataclass(frozen=True)
class Inversion:
    explained: bool
    answers: list[Explanation]  # the best, then its rivals; or else the closest miss alone
    noise: dict[str, float]  # the standard deviation of one observed value, as given or estimated
    cells: int


def solve(problem: Problem, noise: Mapping[str, float], report: Report = silent) -> Inversion:
    fitter = Fitter(problem, report)
    first, *others = fitter.fits()
    fitter.align(first)
    best = fitter.polished(first)
    judge = _Judge(problem, fitter, best, noise, report)
    hopeful = [fit for fit in others if judge.lag(fit, best) < ROUGH_ALLOWANCE]
    fits = [best, *(fitter.polished(fit) for fit in hopeful if not judge.same(fit, best))]
    fits.sort(key=lambda fit: fit.cost)
    answers: list[Fit] = []
    for fit in filter(judge.explains, fits):
        if not answers or (judge.lag(fit, answers[0]) < 1 and not any(judge.same(fit, a) for a in answers)):
            answers.append(fit)
    return Inversion(
        explained=bool(answers),
        answers=[judge.explanation(fit) for fit in answers or fits[:1]],
        noise=judge.by_field(judge.noise * problem.observation.pixels**0.5),
        cells=len(problem.observed),
    )


class _Judge:
    def __init__(
        self, problem: Problem, fitter: Fitter, best: Fit, noise: Mapping[str, float], report: Report
    ) -> None:
        self._problem, self._fitter = problem, fitter
        self._calibration = Calibration(problem, best, fitter.moves, report)
        given = [noise.get(name, np.nan) for name in problem.observation.layout.names]
        self.noise = np.where(
            np.isnan(given), _roughness(problem, best.residual), given / np.sqrt(problem.observation.pixels)
        )

    def explains(self, fit: Fit) -> bool:
        return bool((np.sqrt(self._problem.means(fit.residual**2)) <= self._allowed(fit)).all())

    def lag(self, fit: Fit, best: Fit) -> float:
        """How much worse it fits than the best, as a share of what noise and the model's error could do."""
        problem, weights = self._problem, self._calibration.weights
        excess = weights**2 @ (fit.residual**2 - best.residual**2)
        by_model = np.linalg.norm(weights * np.repeat(self._calibration.model_error(fit)[0], problem.counts))
        scatter = (weights * np.repeat(self.noise, problem.counts)).max()
        by_noise = scatter * np.sqrt(chi2.ppf(RIVAL_CONFIDENCE, max(problem.free.sum(), 1)))
        return float(excess / (by_model + by_noise + 1e-3) ** 2)

    def same(self, fit: Fit, better: Fit) -> bool:
        """Whether the two lie in one valley: they are neighbours, or no ridge stands between them."""
        gaps = np.abs(fit.state - better.state)
        if (gaps * self._problem.levels > 0.5).any():
            return False
        between = (
            self._fitter.at(better.state + share * (fit.state - better.state)) for share in (0.5, 0.2, 0.8)
        )
        return bool((gaps <= self._fitter.steps / 10).all()) or all(
            self.lag(point, fit) < 0.5 for point in between
        )

    def explanation(self, fit: Fit) -> Explanation:
        problem = self._problem
        widths = self._calibration.half_widths(fit, self.noise)
        low, high = (np.clip(fit.state + sign * widths, 0, 1) for sign in (-1, 1))
        params, lows, highs = map(problem.params, (fit.state, low, high))
        warnings = problem.model.warnings(params)
        for axis, name in enumerate([*params, "The time"]):
            if problem.smooth[axis] and high[axis] - low[axis] == 1:
                warnings.append(f"{name} is not determined by this observation.")
            elif problem.smooth[axis] and not 1e-6 < fit.state[axis] < 1 - 1e-6:
                warnings.append(f"{name} is at a bound of the campaign, and the truth may lie beyond it.")
        return Explanation(
            params=params,
            time=problem.time_of(fit.state),
            ranges={name: (lows[name], highs[name]) for name in params},
            time_range=(problem.time_of(low), problem.time_of(high)),
            residual=self.by_field(np.sqrt(problem.means(fit.residual**2))),
            allowed=self.by_field(self._allowed(fit)),
            warnings=warnings,
        )

    def by_field(self, values: np.ndarray) -> dict[str, float]:
        return dict(zip(self._problem.observation.layout.names, values.tolist(), strict=True))

    def _allowed(self, fit: Fit) -> np.ndarray:
        problem = self._problem
        by_noise = self.noise**2 * (1 + CHANCE_SIGMAS * np.sqrt(2 / problem.counts))
        by_model = MARGIN * self._calibration.model_error(fit)[1] + CLOSE_ENOUGH * problem.spans
        return np.sqrt(by_noise + by_model**2)


def _roughness(problem: Problem, residual: np.ndarray) -> np.ndarray:
    """Each field's noise, from the residual's steps between neighbours, which a smooth miss hardly makes."""
    grids = np.full(problem.visible.shape, np.nan)
    grids[problem.visible] = residual

    def along(cells: np.ndarray) -> float:
        cells = cells[np.isfinite(cells)]
        return float(np.sqrt(np.mean(np.diff(cells) ** 2) / 2) if len(cells) > 1 else 0)

    blocks = grids.reshape(len(grids), *problem.observation.layout.domain.shape or (1,))
    return np.array(
        [min(along(np.moveaxis(block, axis, -1)) for axis in range(block.ndim)) for block in blocks]
    )
