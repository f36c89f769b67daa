"""Stochastic batch active learning (Kirsch et al., 2023), with the power of one that AL4PDE uses:
a point is drawn with a chance in proportion to its variance."""

from active_rmi.learner.menu import Choice, Menu


def sbal(menu: Menu) -> Choice:
    chance = menu.belief.variance() * menu.volumes
    # The largest of chance / Exp(1) is such a draw.
    return menu.best(chance / menu.rng.exponential(size=len(chance)), chance=chance / chance.sum())
