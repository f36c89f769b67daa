"""The commands that come before any budget is spent."""

import sys
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from active_rmi.cli.options import ConfigName, ExecutorName, printable, shown
from active_rmi.cli.questions import point

if TYPE_CHECKING:
    from active_rmi.workflows.checking import CheckedRun


def init(
    kind: Annotated[
        str, typer.Argument(help="function, executable, slurm, cluster, blast, data, fem or pyro.")
    ] = "function",
    folder: Annotated[Path, typer.Argument(help="Where to write the files.")] = Path(),
) -> None:
    """Write a commented config and plug-in to start from."""
    from active_rmi.workflows.scaffold import scaffold

    files = scaffold(kind, folder)
    print(f"Wrote {', '.join(map(shown, files))}. Edit them, then:")
    print(f"  active-rmi check --config {shown(files[0])}")


def check(
    config: ConfigName = None,
    run: Annotated[
        bool, typer.Option("--run", help="Try one simulation, at the centre of the space.")
    ] = False,
    budget: Annotated[
        int, typer.Option(min=1, max=10_000, help="The campaign's size, for the estimates.")
    ] = 100,
    executor: ExecutorName = None,
) -> None:
    """Check a config and its plug-ins, and show the deck and job script."""
    from active_rmi.config import DEFAULT_PRESET
    from active_rmi.workflows.checking import check

    checked = check(config or DEFAULT_PRESET, run=run, executor=executor)
    for name, text in checked.shown.items():
        print(f"--- {name}", *(printable(line.expandtabs()) for line in text.splitlines()), "", sep="\n")
    for warning in checked.warnings:
        print(f"Warning: {warning}", file=sys.stderr)
    print(f"The config is valid. It was {'run' if run else 'checked'} at {point(checked.point)}.")
    if checked.trial:
        print(_estimates(checked.trial, budget, checked.config.execution.slots))


def _estimates(trial: "CheckedRun", budget: int, slots: int) -> str:
    from rich.filesize import decimal

    layout = trial.fields.layout
    along = ({} if layout.steady else {"t": layout.t}) | layout.domain.axes
    parts = [f"{len(v)} of {name}, {v[0]:g} to {v[-1]:g}" for name, v in along.items()]
    axes = "; ".join(
        parts if layout.domain.axes else [*parts, f"{layout.domain.size:,} values on {layout.domain.kind}"]
    )
    duration = timedelta(seconds=round(trial.campaign_seconds(budget, slots)))
    return (
        f"Fields: {', '.join(layout.names)}, at {axes}.\n"
        f"One run took {trial.seconds:.3g} s. Its result is {decimal(trial.result_bytes)}, "
        f"and its other files are {decimal(trial.raw_bytes)}.\n"
        f"{budget} such runs, {slots} at a time: about {duration}, apart from queues and training, "
        f"and {decimal(trial.campaign_bytes(budget))} of disk."
    )
