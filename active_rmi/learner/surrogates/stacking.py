"""Finds the blend of some surrogates that is best on runs which none of them has seen."""

from collections.abc import Iterable
from itertools import combinations_with_replacement

import numpy as np

from active_rmi.learner.dataset import Dataset
from active_rmi.learner.surrogates import Surrogate

STACKING_RUNS, SCREENING_RUNS = 16, 8
LEARNING_POWER = 1.5  # a network's error falls about as this power of its runs
PARTS = 5  # shares are whole fifths
WORTHWHILE = 0.98  # each further member costs its time, so it must lower the error by at least this factor


class Stack:
    def __init__(self, data: Dataset) -> None:
        self._data = data
        self.members: dict[str, Surrogate] = {}  # fitted

    def least_error(self) -> float:
        """Of any one member, and infinite while there is none."""
        return min(self._errors(np.eye(len(self.members)), SCREENING_RUNS)) if self.members else np.inf

    def best_shares(self) -> dict[str, float]:
        picks = combinations_with_replacement(range(len(self.members)), PARTS)
        options = np.array([np.bincount(pick, minlength=len(self.members)) / PARTS for pick in picks])
        errors = self._errors(options, STACKING_RUNS) if len(options) > 1 else np.zeros(1)
        best = options[(errors / WORTHWHILE ** np.count_nonzero(options, axis=1)).argmin()]
        return {name: share for name, share in zip(self.members, best.tolist(), strict=True) if share}

    def _errors(self, options: np.ndarray, count: int) -> np.ndarray:
        data, members, errors = self._data, self.members.values(), np.zeros(len(options))
        runs = data.spread_runs(count, unseen_by_all(members))
        for run in runs:
            truth, exact = data.truth(run), data.table(data.subsample)[run]
            means = [
                exact + (m.estimate(data.points[run], data.subsample, run).mean - exact) * _since(m, run)
                for m in members
            ]
            for place, shares in enumerate(options.tolist()):
                mean = blend([part for part in zip(shares, means, strict=True) if part[0]])
                errors[place] += data.error(data.encoding.decode(mean, data.subsample.cells), truth)
        return errors / len(runs)


def _since(surrogate: Surrogate, run: int) -> float:
    """What is left of an earlier model's miss, for the runs that have been learned since."""
    return (surrogate.runs_learned(run) / (len(surrogate.data) - 1)) ** LEARNING_POWER


def blend(parts: list[tuple[float, np.ndarray]]) -> np.ndarray:
    total = parts[0][0] * parts[0][1]
    for share, values in parts[1:]:
        total += share * values
    return total


def unseen_by_all(members: Iterable[Surrogate]) -> list[int]:
    return sorted(set.intersection(*(set(member.unseen_runs) for member in members)))
