"""Progress through counted tasks, on standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

LINES_PER_TASK = 4
LONGEST_SILENCE_SECONDS = 600


class Log:
    """Keeps a task to a few lines in a log file, unless its steps are so slow that each one is news."""

    def __init__(self) -> None:
        self._last: dict[str, tuple[int, int, float]] = {}

    def is_due(self, task: str, done: int, total: int) -> bool:
        part, now = LINES_PER_TASK * done // max(total, 1), time.monotonic()
        was, furthest, then = self._last.get(task, (-1, -1, now))
        due = part > furthest or (done != was and now - then > LONGEST_SILENCE_SECONDS)
        if due:
            self._last[task] = done, part, now
        return due


@contextmanager
def counter_display() -> Iterator[Callable[[str, int, int], None]]:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console, log = Console(stderr=True), Log()
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bars:
        bar = cache(bars.add_task)

        def report(task: str, done: int, total: int) -> None:
            bars.update(bar(task), completed=done, total=total)
            if not console.is_terminal and log.is_due(task, done, total):
                print(f"{task}: {done}/{total}", file=sys.stderr)

        yield report
