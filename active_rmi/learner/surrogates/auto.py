"""The default: whichever blend of its members has the least leave-one-run-out error."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from active_rmi import plugins
from active_rmi.errors import InputError
from active_rmi.learner.dataset import Dataset
from active_rmi.learner.selection import Selection
from active_rmi.learner.surrogates import Estimate, Surrogate, build, due_for_tuning
from active_rmi.learner.surrogates.stacking import Stack, blend, unseen_by_all
from active_rmi.learner.uncertainty.belief import Belief

MEMBERS = ("local-gp", "pod-gp", "neural-field")  # the quick ones first, which the others must rival
RESTACKING_GROWTH = 1.4


class Auto(Surrogate):
    def __init__(
        self, members: Annotated[Sequence[str], Field(min_length=1, max_length=6)] = MEMBERS
    ) -> None:
        if "auto" in members:
            raise InputError("learner.auto.members cannot list auto itself.")
        self._offered = {plugins.short_name(spec): build(spec, self.context) for spec in members}
        self.workers = max(member.workers for member in self._offered.values())

    def unsuited(self, data: Dataset) -> str | None:
        reasons = [member.unsuited(data) for member in self._offered.values()]
        return " ".join(filter(None, reasons)) if all(reasons) else None

    def fit(self, data: Dataset) -> None:
        suited = [name for name, member in self._offered.items() if not member.unsuited(data)]
        in_use = self.state.get("shares", {})
        if due_for_tuning(self, RESTACKING_GROWTH) or not set(suited) >= set(in_use):
            stack = Stack(data)
            for name in suited:
                member = self._prepared(name)
                if name in in_use or member.can_rival(data, stack.least_error):
                    member.fit(data)
                    stack.members[name] = member
            self.state |= {"shares": stack.best_shares(), "tuned_on": len(data)}
        else:
            suited = list(in_use)
            for name in suited:
                self._prepared(name).fit(data)
        self.state["members"] = self.state.get("members", {}) | {n: self._offered[n].state for n in suited}
        self._keep_those_in_use()

    def restore(self, data: Dataset) -> None:
        for name in self.state["shares"]:
            self._prepared(name).restore(data)
        self._keep_those_in_use()

    def predict(self, point: np.ndarray, selection: Selection) -> np.ndarray:
        return Auto.estimate(self, point, selection).mean

    def estimate(self, point: np.ndarray, selection: Selection, without: int | None = None) -> Estimate:
        parts = [(share, member.estimate(point, selection, without)) for share, member in self._members]
        if len(parts) == 1:
            return parts[0][1]
        return Estimate(
            blend([(share, part.mean) for share, part in parts]),
            # A geometric mean keeps its shape over the space, whatever units each model's uncertainty is in.
            lambda: math.prod(part.uncertainty() ** share for share, part in parts),
            lambda: blend([(share, part.std()) for share, part in parts]),
            lambda: {name: score for _, part in parts for name, score in part.violations().items()},
        )

    def belief(self, points: np.ndarray) -> Belief:
        return self._members[0][1].belief(points)

    @property
    def name(self) -> str:
        return " + ".join(f"{s:.1f} {member.name}" if s < 1 else member.name for s, member in self._members)

    @property
    def unseen_runs(self) -> Sequence[int]:
        return unseen_by_all([member for _, member in self._members])

    def runs_learned(self, without: int) -> int:
        return round(sum(share * member.runs_learned(without) for share, member in self._members))

    @property
    def files(self) -> list[Path]:
        return [file for _, member in self._members for file in member.files]

    def frame_bytes(self) -> np.ndarray:
        return np.sum([member.frame_bytes() for _, member in self._members], axis=0)

    def identity(self) -> list[Any]:
        return [member.identity() for member in self._offered.values()]

    def _prepared(self, name: str) -> Surrogate:
        return self._offered[name].prepared(self.data, self.state.get("members", {}).get(name, {}), self.rng)

    def _keep_those_in_use(self) -> None:
        shares = sorted(self.state["shares"].items(), key=lambda item: -item[1])
        self._members = [(share, self._offered[name]) for name, share in shares]
        self._offered = {name: self._offered[name] for name, _ in shares}  # the others' memory is freed
        self.needs_runs = any(member.needs_runs for _, member in self._members)
        self.continuous = all(member.continuous for _, member in self._members)
