"""The goal-directed strategy: each point is the one with the largest expected improvement of a quantity."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist

from active_rmi.analysis.optimize.limits import Limit
from active_rmi.analysis.optimize.search import APART, RULED_OUT, Search, Shortlist, distinct
from active_rmi.analysis.quantities.estimator import Estimator
from active_rmi.data.quantity import Quantity
from active_rmi.learner.menu import Choice, Menu
from active_rmi.learner.model import Model
from active_rmi.learner.uncertainty.failures import LIKELY_FAILURE

REMEMBERED = 32


class Goal:
    def __init__(self, quantity: Quantity, maximize: bool, limits: Sequence[Limit]) -> None:
        self._quantity, self._maximize, self._limits = quantity, maximize, limits
        self._values: dict[tuple[Quantity, str], float] = {}  # by run, so that each is read once
        self._menu: Menu | None = None

    def __call__(self, menu: Menu) -> Choice:
        if menu is not self._menu:  # one search serves a whole batch
            self._search_afresh(menu)
        found = self._shortlist
        # A pending run is believed to give what is predicted, and it removes the uncertainty around it.
        belief = self._estimator.belief(np.vstack([found.points, menu.unseen]))
        before = belief.variance()
        for index in range(len(menu.unseen)):
            belief.condition(len(found.points) + index)
        remaining = np.sqrt(belief.variance() / before)[: len(found.points)]
        pending = menu.unseen[menu.model.failures.chance(menu.unseen) < LIKELY_FAILURE]
        gain = self._search.log_improvement(
            replace(found, half_widths=remaining * found.half_widths), pending
        )
        crowded = cdist(found.points, menu.unseen).min(axis=1, initial=np.inf) <= APART
        gain[crowded | ~menu.pool.are_vacant(found.points)] = -RULED_OUT
        best = int(gain.argmax())
        if gain[best] <= -RULED_OUT:
            return menu.best(menu.belief.variance())
        return Choice(found.points[best], {"log_improvement": float(gain[best]), **foretold(found, best)})

    def _search_afresh(self, menu: Menu) -> None:
        self._estimator = self._estimator_of(self._quantity, menu.model)
        limits = {limit: self._estimator_of(limit.quantity, menu.model) for limit in self._limits}
        self._search = Search(self._estimator, limits, maximize=self._maximize, exploring=True)
        hints = np.reshape(menu.memory.get("promising", []), (-1, menu.dimension))
        self._shortlist = found = self._search.run(menu.rng, hints)
        menu.memory["promising"] = found.points[distinct(found.points, REMEMBERED)].tolist()
        self._menu = menu

    def _estimator_of(self, quantity: Quantity, model: Model) -> Estimator:
        for sample in model.data.samples:
            if (quantity, sample.key) not in self._values:
                self._values[quantity, sample.key] = quantity.of_run(sample, model.data.layout)
        return Estimator(model, quantity, np.array([self._values[quantity, key] for key in model.data.keys]))


def foretold(found: Shortlist, index: int) -> dict[str, float]:
    """What is recorded with a run, to hold against its result."""
    return {"predicted": float(found.values[index]), "half_width": float(found.picked_half_widths[index])}
