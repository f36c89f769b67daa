"""Fresh random runs, which test a claim that the error is within a tolerance, and then join the campaign.

A strategy's own points are no fair sample of the space, and a bound that is looked at after every run
will dip below a tolerance by chance.
"""

from collections.abc import Collection
from typing import Any

import numpy as np

from active_rmi.data.assessment import CHECKS, Assessment
from active_rmi.data.run import point_key
from active_rmi.data.space import Params
from active_rmi.learner.dataset import Dataset
from active_rmi.learner.menu import Choice, Menu
from active_rmi.learner.uncertainty.failures import LIKELY_FAILURE
from active_rmi.learner.uncertainty.validation import Validation

NEARLY = 1.15  # times the tolerance: checks begin at this bound, since they lower the error as well
STALE = 1.5  # they no longer count once the campaign has grown by this factor
DRAWS = 32


class Checks:
    """They are noted in the learner's `memory`."""

    def __init__(self, memory: dict[str, Any], runs: int, failed: Collection[Params]) -> None:
        noted, lost = memory.get("checks", {"points": [], "taken": 0}), set(map(point_key, failed))
        # Quick simulations can outrun the refits, and checks must not expire before they are scored.
        self._memory, fresh = memory, runs <= STALE * noted["taken"] or not noted.get("scored")
        self._points = [point for point in noted["points"] if fresh and point_key(point) not in lost]

    def are_due(self, assessment: Assessment | None, tolerance: float) -> bool:
        bound = assessment and assessment.error_bound
        return len(self._points) < CHECKS and bool(self._points or (bound and bound <= NEARLY * tolerance))

    def draw(self, menu: Menu) -> Choice:
        points = menu.space.to_unit(menu.space.random(DRAWS, menu.rng))
        return Choice(points[(menu.model.failures.chance(points) < LIKELY_FAILURE).argmax()])

    def add(self, point: Params, taken: int) -> None:
        """`taken` counts the campaign's points, with this one and those that are pending."""
        self._points.append(point)
        self._memory["checks"] = {"points": self._points, "taken": taken}

    def runs(self, data: Dataset) -> list[int]:
        """Their indices, once all have completed."""
        keys = set(map(point_key, self._points))
        found = [run for run, sample in enumerate(data.samples) if point_key(sample.params) in keys]
        return found if len(found) >= CHECKS else []

    def error(self, data: Dataset, validation: Validation) -> float | None:
        """Their mean, each by a model that has not seen it."""
        if not (runs := self.runs(data)):
            return None
        self._memory["checks"]["scored"] = True  # even if the surrogate can leave none of them out
        errors = validation.errors[np.isin(validation.runs, [data.keys[run] for run in runs])]
        return float(errors.mean()) if len(errors) else None
