"""Progress through counted tasks, on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache


@contextmanager
def counter_display() -> Iterator[Callable[[str, int, int], None]]:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bars:
        bar = cache(bars.add_task)

        @cache  # so that a log gets each line once
        def report(task: str, done: int, total: int) -> None:
            bars.update(bar(task), completed=done, total=total)
            if not console.is_terminal:
                print(f"{task}: {done}/{total}", file=sys.stderr)

        yield report
