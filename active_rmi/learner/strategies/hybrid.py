"""Physics violations plus GP uncertainty, with the weights that cross-validation gave them.

The two make an estimate of the error at every candidate. The point chosen is the one that takes most off

    ∫ error^POWER

over the space. A power of one would serve the mean error alone, and a large one the worst alone.
"""

import numpy as np
from scipy.spatial.distance import cdist

from active_rmi.learner.menu import Choice, Menu

POWER = 1.5
SPREAD_SHORTLIST, UNCERTAIN_SHORTLIST = 16, 8  # indicators cost a prediction, so only these get them


def hybrid(menu: Menu) -> Choice:
    validation, std = menu.model.validation, menu.std
    shortlist = np.union1d(menu.spread_subset(SPREAD_SHORTLIST), np.argsort(-std)[:UNCERTAIN_SHORTLIST])
    signs = menu.signs(shortlist)
    by_uncertainty = np.array([validation.uncertainty_model.estimate(row) for row in signs])
    by_both = np.array([validation.error_model.estimate(row) for row in signs])
    # Other candidates take the physics factor of their neighbours on the shortlist.
    nearness = (cdist(menu.candidates, menu.candidates[shortlist]) + 1e-6) ** -4
    physics = np.exp(nearness @ np.log(by_both / by_uncertainty) / nearness.sum(axis=1))
    error = physics * std * np.median(by_uncertainty / std[shortlist])
    return largest_fall(menu, error, physics_factor=physics)


def largest_fall(menu: Menu, error: np.ndarray, **reasons: np.ndarray) -> Choice:
    """The score is the share of the integral that a candidate would remove."""
    burden = menu.volumes * (menu.remaining * error / error.max()) ** POWER
    left = np.clip(1 - menu.belief.reduction() / menu.belief.variance(), 0, 1) ** (POWER / 2)
    return menu.best((1 - left) @ burden / burden.sum(), estimated_error=error, **reasons)
