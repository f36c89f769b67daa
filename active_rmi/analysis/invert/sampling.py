"""Samples one valley with emcee's ensemble of walkers, and refines the emulator where they go."""

from dataclasses import dataclass

import emcee
import numpy as np
from scipy.stats import norm, rankdata

from active_rmi.analysis.invert.emulator import Emulator
from active_rmi.data.progress import Report

FEWEST_WALKERS, WALKERS_PER_UNKNOWN = 48, 4
MOST_ROUNDS, ROUND_STEPS = 8, 150
FEWEST_ASKED, ASKED_PER_UNKNOWN, OVERREACH = 16, 5, 1.3  # the model is asked a little beyond the walkers
# Of the emulator. The second will do once its error has stopped falling.
TOLERANCE, ROUGH_TOLERANCE = 0.25, 0.7
FIRST_STEPS, MOST_STEPS, KEPT_DRAWS = 400, 12_800, 200
GREATEST_R_HAT, FEWEST_EFFECTIVE = 1.05, 400


@dataclass(frozen=True)
class Chains:
    """`states` is (walkers, draws, the length of a state), and `log_posterior` (walkers, draws)."""

    states: np.ndarray
    log_posterior: np.ndarray
    r_hat: float = 1.0
    effective_samples: float = np.inf
    emulator_error: float = 0.0

    @property
    def mixed(self) -> bool:
        return self.r_hat <= GREATEST_R_HAT and self.effective_samples >= FEWEST_EFFECTIVE


def walkers_for(unknowns: int) -> int:
    return max(FEWEST_WALKERS, WALKERS_PER_UNKNOWN * unknowns)


def sample(emulator: Emulator, prior: np.ndarray, rng: np.random.Generator, report: Report) -> Chains | None:
    """`prior` has draws of the smooth unknowns. It is None if the constraints leave the valley no point."""
    count = prior.shape[1]
    if (walkers := _first_walkers(emulator, prior, rng)) is None:
        return None
    for done in range(MOST_ROUNDS):
        report("Sampling", done, MOST_ROUNDS)
        recent, logs = (part[ROUND_STEPS // 2 :] for part in _run(emulator, walkers, ROUND_STEPS, rng))
        recent, logs = recent.reshape(-1, count), logs.ravel()
        # A walker in a dip that the emulator had made up would stay there.
        recent = np.unique(recent[logs >= np.median(logs) - 5 - count], axis=0)
        was, asked = emulator.error, rng.permutation(recent)[: max(FEWEST_ASKED, ASKED_PER_UNKNOWN * count)]
        beyond = recent.mean(axis=0) + OVERREACH * (asked - recent.mean(axis=0))
        emulator.refine(
            np.where(np.isfinite(emulator.log_posterior(beyond))[:, None], beyond, asked), TOLERANCE
        )
        walkers = np.resize(rng.permutation(recent), walkers.shape)
        if emulator.error <= TOLERANCE or 0.7 * was < emulator.error <= ROUGH_TOLERANCE:
            break
    steps = FIRST_STEPS
    walkers = _run(emulator, walkers, ROUND_STEPS, rng)[0][-1]
    while True:  # each try is the next one's burn-in
        draws, logs = _run(emulator, walkers, steps, rng)
        time = emcee.autocorr.integrated_time(draws, tol=0).max()
        kept, own = (part[:: steps // KEPT_DRAWS].swapaxes(0, 1) for part in (draws, logs))
        states = emulator.states(kept.reshape(-1, count)).reshape(*own.shape, -1)
        chains = Chains(states, own, _r_hat(kept), float(np.nan_to_num(logs.size / time)), emulator.error)
        if chains.mixed or steps >= MOST_STEPS:
            return chains
        walkers, steps = draws[-1], 2 * steps


def _first_walkers(emulator: Emulator, prior: np.ndarray, rng: np.random.Generator) -> np.ndarray | None:
    mean, covariance = emulator.gaussian()
    offsets = rng.multivariate_normal(0 * mean, covariance, 1024, method="eigh")
    near = 1 - np.abs(1 - np.abs(mean.clip(0, 1) + np.vstack([offsets, offsets[:128] / 10])))  # reflected
    candidates = np.vstack([near, prior])
    logs = emulator.log_posterior(candidates)
    best = np.argsort(-logs)[: min(np.isfinite(logs).sum(), 512)]
    if len(best) < 2:
        return None
    best = best[: max((logs[best] > logs.max() - 10 - 2 * len(mean)).sum(), walkers_for(len(mean)))]
    return candidates[np.resize(rng.permutation(best), walkers_for(len(mean)))]


def _run(
    emulator: Emulator, walkers: np.ndarray, steps: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """(steps, walkers, unknowns), and the log posterior of each. A whole difference leaps between modes."""
    moves = [
        (emcee.moves.DEMove(), 0.7),
        (emcee.moves.DEMove(gamma0=1), 0.1),
        (emcee.moves.StretchMove(), 0.2),
    ]
    sampler = emcee.EnsembleSampler(*walkers.shape, emulator.log_posterior, moves=moves, vectorize=True)
    sampler.random_state = np.random.RandomState(rng.integers(2**32)).get_state()
    sampler.run_mcmc(walkers, steps, skip_initial_state_check=True)
    return sampler.get_chain(), sampler.get_log_prob()


def _r_hat(draws: np.ndarray) -> float:
    """The largest rank-normalised split R̂ (Vehtari et al., 2021) of (walkers, draws, unknowns)."""
    scores = norm.ppf((rankdata(draws.reshape(-1, draws.shape[2]), axis=0) - 0.5) / draws[..., 0].size)
    halves = scores.reshape(2 * len(draws), -1, draws.shape[2])
    within = halves.var(axis=1, ddof=1).mean(axis=0) + 1e-300
    return float(np.sqrt(1 - 1 / halves.shape[1] + halves.mean(axis=1).var(axis=0, ddof=1) / within).max())
