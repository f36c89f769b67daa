"""The default: the local GP and POD + GP, stacked by their leave-one-run-out error."""

from typing import Any

import numpy as np
import torch

from active_rmi.learner.dataset import Dataset, Part
from active_rmi.learner.surrogates import Estimate, Surrogate, due_for_tuning
from active_rmi.learner.surrogates.local import LocalGP
from active_rmi.learner.surrogates.pod_gp import PodGP
from active_rmi.learner.uncertainty.belief import Belief

STACKING_RUNS = 16
RESTACKING_GROWTH = 1.4
SHARES = np.linspace(0, 1, 6)  # of the local GP
WORTHWHILE = 0.98  # two models cost twice the time, so they must lower the error by at least this factor


class Auto:
    name = "auto"

    def fit(self, data: Dataset, state: dict[str, Any], rng: np.random.Generator | None) -> dict[str, Any]:
        local, pod = LocalGP(), PodGP()
        share, state = state.get("share", 0.0), dict(state)
        possible = bool(data.initial_state(data.points[0]))
        restacking = rng is not None and due_for_tuning(data, state, RESTACKING_GROWTH)
        if possible and (restacking or share):
            state["local"] = local.fit(data, state.get("local", {}), rng)
        if restacking or not possible or share < 1:
            state["pod"] = pod.fit(data, state.get("pod", {}), rng)
        if not possible:
            share = 0.0
        elif restacking:
            share = _best_share(data, local, pod)
            state |= {"share": share, "tuned_on": len(data)}
        members: list[tuple[float, Surrogate]] = [(share, local), (1 - share, pod)]
        self._members = sorted((member for member in members if member[0]), key=lambda member: -member[0])
        self.name = " + ".join(f"{s:.1f} {m.name}" if s < 1 else m.name for s, m in self._members)
        return state

    def predict(self, point: np.ndarray, part: Part, without: int | None = None) -> Estimate:
        (share, first), *rest = ((s, member.predict(point, part, without)) for s, member in self._members)
        if not rest:
            return first
        second = rest[0][1]
        return Estimate(
            torch.lerp(second.mean, first.mean, share),
            # A geometric mean keeps its shape over the space, whatever units each model's uncertainty is in.
            lambda: first.uncertainty() ** share * second.uncertainty() ** (1 - share),
            lambda: torch.lerp(second.std(), first.std(), share),
        )

    def belief(self, points: np.ndarray) -> Belief:
        return self._members[0][1].belief(points)


def _best_share(data: Dataset, local: Surrogate, pod: Surrogate) -> float:
    errors = np.zeros(len(SHARES))
    for run in data.some_runs(STACKING_RUNS):
        start, end = (member.predict(data.points[run], data.sketched, run).mean for member in (pod, local))
        errors += [data.sketch_error(data.miss(start.lerp(end, share), run)) for share in SHARES.tolist()]
    errors[1:-1] /= WORTHWHILE
    return float(SHARES[errors.argmin()])
