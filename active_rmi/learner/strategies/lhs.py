"""A Latin hypercube the size of the budget, grown from the points already taken."""

import numpy as np
from scipy.spatial.distance import cdist

from active_rmi.learner.menu import Choice, Menu

TRIES = 4  # of which the farthest from all taken points is kept, as in an optimised hypercube
CONSTRAINED_TRIES = 16  # times as many


def lhs(menu: Menu) -> Choice:
    space, strata = menu.space, max(menu.budget, len(menu.taken) + 1)
    filled = np.clip(space.quantiles(menu.taken) * strata, 0, strata - 1).astype(int)
    count = TRIES * (CONSTRAINED_TRIES if space.constraints else 1)
    empty = np.transpose([menu.rng.choice(np.setdiff1d(np.arange(strata), own), count) for own in filled.T])
    tries = space.at_quantiles((empty + menu.rng.random(empty.shape)) / strata)
    tries = tries[space.is_feasible(tries)][:TRIES]
    if not len(tries):  # constraints rule out the strata that are left
        tries = space.to_unit(space.random(TRIES, menu.rng))
    return Choice(tries[cdist(tries, menu.taken).min(axis=1, initial=np.inf).argmax()])
