"""The goal-directed strategy: each point is the one with the largest expected improvement of a quantity."""

import numpy as np
from scipy.spatial.distance import cdist

from active_rmi.analysis.optimize.search import RULED_OUT, Search, Shortlist
from active_rmi.analysis.quantities.estimator import Estimator
from active_rmi.data.quantity import Quantity
from active_rmi.learner.menu import Choice, Menu
from active_rmi.learner.uncertainty.failures import LIKELY_FAILURE

REMEMBERED = 32
APART = 0.03  # in the unit cube: nearer points than this are one answer


class Goal:
    def __init__(self, quantity: Quantity, maximize: bool) -> None:
        self._quantity, self._maximize = quantity, maximize
        self._values: dict[str, float] = {}  # by run, so that each is read once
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
        promised = self._estimator.predict(pending)[0] if len(pending) else np.empty(0)
        gain = self._search.log_improvement(
            found.points, found.values, remaining * found.half_widths, promised
        )
        gain[~menu.pool.are_vacant(found.points)] = -RULED_OUT
        best = int(gain.argmax())
        if gain[best] <= -RULED_OUT:
            return menu.best(menu.belief.variance())
        return Choice(found.points[best], {"log_improvement": float(gain[best]), **foretold(found, best)})

    def _search_afresh(self, menu: Menu) -> None:
        data = menu.model.data
        for sample in data.samples:
            if sample.key not in self._values:
                self._values[sample.key] = self._quantity.of_run(sample, data.layout)
        values = np.array([self._values[sample.key] for sample in data.samples])
        self._estimator = Estimator(menu.model, self._quantity, values)
        self._search = Search(self._estimator, maximize=self._maximize, exploring=True)
        hints = np.reshape(menu.memory.get("promising", []), (-1, menu.dimension))
        self._shortlist = found = self._search.run(menu.rng, hints)
        menu.memory["promising"] = found.points[distinct(found.points, REMEMBERED)].tolist()
        self._menu = menu


def distinct(points: np.ndarray, count: int) -> list[int]:
    """The indices of the first `count` points that lie apart from those before them."""
    distances, kept = cdist(points, points), [0][: len(points)]
    for index in range(1, len(points)):
        if distances[index, kept].min() > APART:
            kept.append(index)
    return kept[:count]


def foretold(found: Shortlist, index: int) -> dict[str, float]:
    """What is recorded with a run, to hold against its result."""
    return {"predicted": float(found.values[index]), "half_width": float(found.picked_half_widths[index])}
