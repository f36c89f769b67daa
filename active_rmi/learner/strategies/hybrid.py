"""Physics violations plus GP uncertainty, with the weights that cross-validation gave them."""

import numpy as np

from active_rmi.learner.menu import Choice, Menu


def hybrid(menu: Menu) -> Choice:
    among = menu.spread_subset(48)
    error = np.array([menu.model.validation.error_model.estimate(signs) for signs in menu.signs(among)])
    return menu.best(error * menu.remaining[among], among, estimated_error=error)
