"""The largest GP uncertainty, as in GPLaSDI (Bonneville et al., 2024)."""

from active_rmi.learner.menu import Choice, Menu


def variance(menu: Menu) -> Choice:
    return menu.best(menu.belief.variance())
