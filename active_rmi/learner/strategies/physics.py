"""gLaSDI's greedy rule (He et al., 2023): the largest physics violation over a random subset of
candidates, which grows as the violation falls, with a linear fit from violation to error."""

import numpy as np

from active_rmi.learner.menu import Choice, Menu

FIRST_SUBSET, LARGEST_SUBSET = 32, 128


def physics(menu: Menu) -> Choice:
    validation = menu.model.validation
    known = np.array([validation.violation(signs) for signs in validation.signs])
    first_seen = menu.memory.setdefault("first_error", validation.errors.max())
    subset = int(np.clip(FIRST_SUBSET * first_seen / max(validation.errors.max(), 1e-300), 8, LARGEST_SUBSET))
    among = menu.spread_subset(subset)
    violation = np.array([validation.violation(signs) for signs in menu.signs(among)])
    slope, intercept = np.linalg.lstsq(np.column_stack([known, np.ones_like(known)]), validation.errors)[0]
    # gLaSDI takes one point at a time. In a batch, a point counts for less once its neighbour is taken.
    score = violation * menu.remaining[among]
    return menu.best(score, among, violation=violation, fitted_error=slope * violation + intercept)
