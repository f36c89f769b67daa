"""Integrated variance reduction: the largest fall in the variance averaged over the space (Cohn, 1996)."""

from active_rmi.learner.menu import Choice, Menu


def ivr(menu: Menu) -> Choice:
    return menu.best(menu.belief.reduction() @ menu.volumes)
