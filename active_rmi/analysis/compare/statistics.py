"""From each campaign's errors to learning curves, paired ratios and runs saved, each with an interval."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.stats import t

CONFIDENCE = 0.95
MEASURES = ("mean", "worst")
SMALLEST_ERROR = 1e-12

Verdict = Literal["better", "worse", "no difference", "too few seeds"]


@dataclass(frozen=True)
class Interval:
    """A two-sided 95% interval. One seed gives no ends."""

    value: float
    low: float | None
    high: float | None


@dataclass(frozen=True)
class Curve:
    """One measure of one entry. Lists run over the budgets."""

    by_seed: list[list[float]]
    error: list[Interval]  # the geometric mean over seeds
    ratio: list[Interval]  # to the baseline, seed by seed
    runs_saved: Interval
    verdict: Verdict  # by the ratio at the last budget


@dataclass(frozen=True)
class Comparison:
    baseline: str
    budgets: list[int]
    seeds: int
    held_out: int
    replayed: bool
    entries: dict[str, dict[str, Curve]]  # by name, and then "mean" or "worst"


def curve(budgets: Sequence[int], errors: np.ndarray, baseline: np.ndarray) -> Curve:
    """Both arrays are (seeds, budgets)."""
    logs, baseline_logs = (np.log(np.maximum(table, SMALLEST_ERROR)) for table in (errors, baseline))
    ratio = geometric(logs - baseline_logs)
    low, high = ratio[-1].low, ratio[-1].high
    verdict: Verdict = "too few seeds"
    if low is not None and high is not None:
        verdict = "better" if high < 1 else "worse" if low > 1 else "no difference"
    return Curve(errors.tolist(), geometric(logs), ratio, _runs_saved(budgets, logs, baseline_logs), verdict)


def runs_to_reach(budgets: Sequence[int], errors: Sequence[float] | np.ndarray, level: float) -> float | None:
    """Where a curve first gets down to a level, interpolated on logarithmic axes. None if it never does."""
    reached = np.flatnonzero(np.asarray(errors) <= level)
    if not reached.size:
        return None
    if reached[0] == 0:
        return float(budgets[0])
    around = [reached[0], reached[0] - 1]
    return float(
        np.exp(np.interp(np.log(level), np.log(np.take(errors, around)), np.log(np.take(budgets, around))))
    )


def tables(records: Sequence[Mapping], budgets: Sequence[int]) -> dict[str, np.ndarray]:
    """Each measure as (seeds, budgets), from the trials' records."""
    rows = [[point for point in record["curve"] if point["runs"] in budgets] for record in records]
    return {measure: np.array([[point[measure] for point in row] for row in rows]) for measure in MEASURES}


def geometric(logs: np.ndarray) -> list[Interval]:
    """The geometric mean over seeds of each column, from logarithms."""
    return [_interval(column.mean(), column, np.exp) for column in logs.T]


def _runs_saved(budgets: Sequence[int], logs: np.ndarray, baseline_logs: np.ndarray) -> Interval:
    """How much sooner the better curve reaches the other's last error, so that nothing is extrapolated.

    It is negative if the baseline is the better. Its interval is the jackknife's, over pairs of seeds.
    """

    def saved(kept: np.ndarray) -> float:
        own, other = (np.exp(table[kept].mean(axis=0)) for table in (logs, baseline_logs))
        better, level = (own, other[-1]) if own[-1] < other[-1] else (other, own[-1])
        return np.sign(other[-1] - own[-1]) * (budgets[-1] - (runs_to_reach(budgets, better, level) or 0))

    seeds = np.arange(len(logs))
    left_out = [saved(seeds != seed) for seed in seeds] if len(seeds) > 1 else [0.0]
    return _interval(saved(seeds), (len(seeds) - 1) * np.array(left_out))


def _interval(value: float, samples: np.ndarray, scale: Callable[[float], float] = float) -> Interval:
    if len(samples) < 2:
        return Interval(float(scale(value)), None, None)
    half = t.ppf(0.5 + CONFIDENCE / 2, len(samples) - 1) * samples.std(ddof=1) / np.sqrt(len(samples))
    return Interval(*(float(scale(end)) for end in (value, value - half, value + half)))
