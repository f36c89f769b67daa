"""A scrambled Sobol sequence. It is also every strategy's initial design."""

from scipy.stats import qmc

from active_rmi.learner.menu import Choice, Menu


def sobol(menu: Menu) -> Choice:
    sequence = qmc.Sobol(menu.dimension, rng=menu.seed)
    if menu.spent:
        sequence.fast_forward(menu.spent)
    return Choice(sequence.random(1)[0])
