"""A posterior in the user's own units, with what should be doubted of it."""

from dataclasses import InitVar, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from active_rmi.data.space import Params

if TYPE_CHECKING:
    import xarray

    from active_rmi.analysis.invert.posterior import Posterior, Valley

ENDS = (0.05, 0.95)
BINS, UNMOVED = 10, 0.15  # a posterior that moves less of the prior's probability has learned nothing
WORST_EMULATOR = 1.5  # standard deviations
AT_A_BOUND = 0.04  # of the 90% range: an end that is nearer has the draws piled against it

Range = tuple[Any, Any]


@dataclass(frozen=True)
class Explanation:
    """One valley of the posterior. `time` is that of the first observation, and `times` those of each."""

    params: Params
    time: float
    ranges: dict[str, Range]  # at 90%, of each parameter
    time_range: Range
    times: list[float]
    time_ranges: list[Range]
    probability: float
    residual: dict[str, float]  # root mean square, by field and quantity
    allowed: dict[str, float]  # the most that noise and the model's error account for
    warnings: list[str]


@dataclass(frozen=True)
class Inversion:
    """Sizes are standard deviations of one measured value, by the name of its field or quantity.

    Attributes:
        explained: The best answer is within the noise, the model's error and any given discrepancy.
        answers: The most probable first.
        ranges: At 90%, over all the answers, of each number that was unknown.
        chances: Of each choice that was unknown.
        unconstrained: The unknowns whose posterior is nearly their prior.
        noise: As given or estimated.
        model_error: Near the best answer.
        discrepancy: Between simulator and experiment, as given or estimated.
        cells: How many values were used.
        converged: The walkers have mixed, and the emulator has settled. If not, `warnings` says so.
        r_hat: The largest of any unknown.
        effective_samples: The fewest of any.
        warnings: Of the whole calibration.
    """

    explained: bool
    answers: list[Explanation]
    ranges: dict[str, Range]
    chances: dict[str, dict[str, float]]
    unconstrained: list[str]
    noise: dict[str, float]
    model_error: dict[str, float]
    discrepancy: dict[str, float]
    cells: int
    converged: bool
    r_hat: float
    effective_samples: float
    warnings: list[str]
    source: InitVar["Posterior"]

    def __post_init__(self, source: "Posterior") -> None:
        self.__dict__["_posterior"] = source

    @property
    def posterior(self) -> "Posterior":
        return self.__dict__["_posterior"]

    @property
    def samples(self) -> dict[str, np.ndarray]:
        """Each unknown's draws, (chains, draws). A choice's are its names."""
        chains = self.posterior.chains
        return {
            n: v.reshape(chains.log_posterior.shape)
            for n, v in _unknowns(self.posterior, self.posterior.draws).items()
        }

    def to_xarray(self) -> "xarray.DataTree":
        """The groups of ArviZ's InferenceData. A choice is its index, with the names as an attribute."""
        import xarray

        problem, logs = self.posterior.problem, self.posterior.chains.log_posterior
        axes = {"chain": range(len(logs)), "draw": range(logs.shape[1])}
        variables = {}
        for name, values in self.samples.items():
            choices, parameter = problem.prior.choices.get(name), problem.prior.parameters.get(name)
            notes = (
                {"choices": ", ".join(choices)}
                if choices
                else {"units": parameter.units if parameter else ""}
            )
            variables[name] = (tuple(axes), np.vectorize(choices.index)(values) if choices else values, notes)
        observed = {
            name: (f"{name}_index", problem.observed[block.values])
            for name, block in zip(block_names(self.posterior), problem.blocks, strict=True)
        }
        return xarray.DataTree.from_dict(
            {
                "posterior": xarray.Dataset(variables, axes),
                "sample_stats": xarray.Dataset({"lp": (tuple(axes), logs)}, axes),
                "observed_data": xarray.Dataset(observed),
            }
        )


def summarise(posterior: "Posterior") -> Inversion:
    problem, likelihood, chains = posterior.problem, posterior.likelihood, posterior.chains
    draws, choices = _unknowns(posterior, posterior.draws), problem.prior.choices
    unconstrained = _unmoved(posterior, posterior.draws)
    warnings = []
    if not chains.mixed:
        warnings.append(
            f"The sampler has not converged: R-hat is {chains.r_hat:.2f}, with "
            f"{chains.effective_samples:.0f} effective samples. Fix what you know as NAME=VALUE, or narrow "
            "the priors."
        )
    if chains.emulator_error > WORST_EMULATOR:
        warnings.append(
            "The sampler has not converged: the model bends too sharply over the posterior to be followed. "
            "The ranges are widened for that, and are rough."
        )
    converged, given = not warnings, problem.measurements.noise
    warnings += [
        f"No noise is given for {block.name}, and it has too few values to show any, so it is taken as exact."
        for block, noise in zip(problem.blocks, likelihood.noise, strict=True)
        if not noise and block.name not in given
    ]
    return Inversion(
        explained=likelihood.explains(posterior.valleys[0].fit.residual),
        answers=[_explanation(posterior, valley) for valley in posterior.valleys],
        ranges={
            n: tuple(v.tolist())
            for n, v in _unknowns(posterior, _ends(posterior.draws)).items()
            if n not in choices
        },
        chances={n: {c: float((draws[n] == c).mean()) for c in choices[n]} for n in draws if n in choices},
        unconstrained=unconstrained,
        noise=_by_name(
            posterior, likelihood.noise * [problem.pixels(block) ** 0.5 for block in problem.blocks]
        ),
        model_error=_by_name(posterior, likelihood.model_error),
        discrepancy=_by_name(posterior, likelihood.discrepancy),
        cells=len(problem.observed),
        converged=converged,
        r_hat=chains.r_hat,
        effective_samples=float(min(chains.effective_samples, chains.log_posterior.size)),
        warnings=warnings,
        source=posterior,
    )


def block_names(posterior: "Posterior") -> list[str]:
    """A field that several observations have is numbered by them."""
    blocks = posterior.problem.blocks
    names = [block.name for block in blocks]
    return [
        f"{b.name}_{b.observation + 1}" if names.count(b.name) > 1 and b.observation is not None else b.name
        for b in blocks
    ]


def _explanation(posterior: "Posterior", valley: "Valley") -> Explanation:
    problem, state = posterior.problem, valley.fit.state
    params, count = problem.params(state, whole=True), len(problem.prior.names)
    draws = problem.snapped(valley.draws)
    ends = _ends(draws)
    lows, highs = (problem.params(end, whole=True) for end in ends)
    times, early, late = ([float(own[0]) for own in problem.times(row)] or [0.0] for row in (state, *ends))
    warnings, unmoved = problem.model.warnings(params), _unmoved(posterior, draws)
    for axis, name in zip(np.flatnonzero(problem.free), _unknowns(posterior, draws[:1]), strict=True):
        title = name if axis < count else f"The {name}"
        if name in unmoved:
            warnings.append(f"{title} is not determined by this observation.")
        elif problem.smooth[axis] and (ends[0, axis] == 0 or ends[1, axis] == 1):
            warnings.append(f"{title} is at a bound of the campaign, and the truth may lie beyond it.")
    return Explanation(
        params=params,
        time=times[0],
        ranges={name: (lows[name], highs[name]) for name in params},
        time_range=(early[0], late[0]),
        times=times,
        time_ranges=list(zip(early, late, strict=True)),
        probability=valley.probability,
        residual=_by_name(posterior, np.sqrt(problem.means(valley.fit.residual**2))),
        allowed=_by_name(posterior, posterior.likelihood.allowed),
        warnings=warnings,
    )


def _unknowns(posterior: "Posterior", states: np.ndarray) -> dict[str, np.ndarray]:
    problem, parameters = posterior.problem, posterior.problem.prior.parameters
    named = zip(parameters.items(), states.T, strict=False)
    found = {name: p.values(own, clip=False) for (name, p), own in named if not p.is_fixed}
    for index, shares in zip(problem.untimed, states.T[len(parameters) :], strict=True):
        name = "time" if len(problem.observations) == 1 and "time" not in parameters else f"time_{index + 1}"
        found[name] = np.interp(shares, (0, 1), problem.frames[[0, -1]])
    return found


def _unmoved(posterior: "Posterior", states: np.ndarray) -> list[str]:
    """By the total variation from the prior, over bins that share that evenly."""
    problem, unmoved = posterior.problem, []
    for axis, name in zip(np.flatnonzero(problem.free), _unknowns(posterior, states[:1]), strict=True):
        prior = problem.prior_draws[:, axis]
        edges = np.unique(np.quantile(prior, np.arange(1, BINS) / BINS, method="lower")) + 1e-9
        before, after = (
            np.bincount(edges.searchsorted(own), minlength=BINS) / len(own)
            for own in (prior, states[:, axis])
        )
        unmoved += [name] * bool(np.abs(after - before).sum() / 2 < UNMOVED)
    return unmoved


def _ends(states: np.ndarray) -> np.ndarray:
    """(2, the length of a state): the middle 90%, or the 90% next to a bound where the draws pile up."""
    low, high, lower, higher = np.quantile(
        states, [*ENDS, 2 * ENDS[0], 1 - 2 * ENDS[0]], axis=0, method="nearest"
    )
    at_zero, at_one = (room < AT_A_BOUND * (high - low) for room in (low, 1 - high))
    return np.select(
        [at_zero & ~at_one, at_one & ~at_zero], [[0 * low, higher], [lower, 1 + 0 * low]], [low, high]
    )


def _by_name(posterior: "Posterior", values: np.ndarray) -> dict[str, float]:
    return dict(zip(block_names(posterior), values.tolist(), strict=True))
