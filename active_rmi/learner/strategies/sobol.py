"""A scrambled Sobol sequence. It is also every strategy's initial design."""

from active_rmi.learner.menu import Choice, Menu


def sobol(menu: Menu) -> Choice:
    return Choice(menu.space.sobol(1, menu.seed, skip=menu.spent)[0])
