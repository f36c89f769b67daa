"""The loop's progress on standard error: a live bar on a terminal, and a few plain lines in a log."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from functools import partial

from rich.console import Console
from rich.progress import BarColumn, SpinnerColumn, TextColumn
from rich.progress import Progress as Bar

from active_rmi.cli.counter import Log, counter_display
from active_rmi.data.progress import Report
from active_rmi.workflows.loop.driver import Progress


@contextmanager
def progress_display() -> Iterator[Callable[[Progress], None]]:
    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    columns = SpinnerColumn(), BarColumn(bar_width=None), TextColumn("{task.description}", markup=False)
    said: dict[str, object] = {}
    log = Log()

    def is_news(topic: str, value: object) -> bool:
        before, said[topic] = said.get(topic), value
        return value != before

    with Bar(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Starting", total=None)

        def report(now: Progress) -> None:
            bar.update(task, total=now.budget, completed=now.spent - now.running, description=_line(now))
            if is_news("trouble", now.trouble) and now.trouble:
                console.print(f"Filling space for now, since the model could not be fitted: {now.trouble}")
            if is_news("leaving", now.leaving) and now.leaving and now.running:
                why = (
                    "Asked to stop"
                    if now.leaving == "stopped"
                    else "The walltime would not cover another run"
                )
                console.print(f"{why}. Waiting for {now.running} running simulations.")
            if not console.is_terminal and log.is_due("runs", now.completed + now.failed, now.budget):
                console.print(_line(now))

        yield report


@contextmanager
def counter_and_loop_display() -> Iterator[tuple[Report, Callable[[Progress], None]]]:
    """For work that takes turns with simulations. A terminal shows one live display at a time."""
    shown: dict[Callable, Callable] = {}
    with ExitStack() as live:

        def show(display: Callable, *news: object) -> None:
            if display not in shown:
                live.close()
                shown.clear()
                shown[display] = live.enter_context(display())
            shown[display](*news)

        yield partial(show, counter_display), partial(show, progress_display)


def _line(now: Progress) -> str:
    error = f"{now.assessment.cross_validated_error:.3g}" if now.assessment else "-"
    left = "-" if now.seconds_left is None else timedelta(seconds=round(now.seconds_left))
    counts = f"{now.completed}/{now.budget} done, {now.running} running, {now.failed} failed"
    return f"{counts} | CV error {error} | {left} left"
