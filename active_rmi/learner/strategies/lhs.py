"""A Latin hypercube the size of the budget, grown from the points already taken."""

import numpy as np
from scipy.spatial.distance import cdist

from active_rmi.learner.menu import Choice, Menu

TRIES = 4  # of which the farthest from all taken points is kept, as in an optimised hypercube


def lhs(menu: Menu) -> Choice:
    strata = max(menu.budget, len(menu.taken) + 1)
    filled = np.clip(menu.taken * strata, 0, strata - 1).astype(int)
    empty = [menu.rng.choice(np.setdiff1d(np.arange(strata), column), TRIES) for column in filled.T]
    tries = (np.transpose(empty) + menu.rng.random((TRIES, menu.dimension))) / strata
    return Choice(tries[cdist(tries, menu.taken).min(axis=1, initial=np.inf).argmax()])
