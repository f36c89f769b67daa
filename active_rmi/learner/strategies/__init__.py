"""Which point to simulate next."""

from typing import Protocol

from active_rmi.learner.menu import Choice, Menu


class Strategy(Protocol):
    def __call__(self, menu: Menu) -> Choice:
        """Choose one point. For a batch it is called again, with the menu conditioned on each choice."""
