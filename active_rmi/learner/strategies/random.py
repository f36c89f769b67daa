"""Independent uniform points."""

from active_rmi.learner.menu import Choice, Menu


def random(menu: Menu) -> Choice:
    return Choice(menu.rng.random(menu.dimension))
