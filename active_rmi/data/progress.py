"""How long work tells of its progress."""

from collections.abc import Callable

Report = Callable[[str, int, int], None]  # what is being done, how much of it is done, and of how much


def silent(task: str, done: int, total: int) -> None:
    """The report that goes nowhere."""
