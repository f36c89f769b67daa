"""The default strategy with its physics term taken out."""

from active_rmi.learner.menu import Choice, Menu
from active_rmi.learner.strategies.hybrid import largest_fall


def no_physics(menu: Menu) -> Choice:
    return largest_fall(menu, menu.std)
