"""Independent points from the distributions."""

from active_rmi.learner.menu import Choice, Menu


def random(menu: Menu) -> Choice:
    return Choice(menu.space.to_unit(menu.space.random(1, menu.rng))[0])
