"""The commands through which points leave a campaign, and runs enter or leave it."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from active_rmi.cli.options import (
    DEFAULT_FOLDER,
    AcceptChanges,
    ConfigName,
    Folder,
    NewFolder,
    check_output_file,
    printable,
    shown,
)
from active_rmi.cli.status import describe
from active_rmi.errors import InputError


def import_(
    source: Annotated[
        Path, typer.Argument(help="A folder in Professor's layout, or a CSV of parameters and run folders.")
    ],
    config: ConfigName = None,
    folder: NewFolder = None,
    fit: Annotated[bool, typer.Option(help="Fit the model afterwards.")] = True,
    accept_changes: AcceptChanges = False,
) -> None:
    """Add runs that were simulated elsewhere. The source is not changed."""
    from active_rmi.cli.counter import counter_display
    from active_rmi.workflows.campaign import Campaign

    campaign = Campaign(folder, config, accept_changes=accept_changes)
    with counter_display() as report:
        imported = campaign.import_runs(source, report)
    for label, reason in imported.rejected.items():
        print(printable(f"Rejected {label}: {reason}"))
    answers = sum(not run.free for run in imported.added)
    print(
        f"Imported {len(imported.added)} runs into {shown(campaign.folder)}"
        + (f", of which {answers} answer suggestions" if answers else "")
        + (f". {len(imported.replaced)} replace earlier results" if imported.replaced else "")
        + f". {len(imported.known)} were there already, and {len(imported.rejected)} rejected.",
        flush=True,
    )
    if fit:
        campaign.fit()
    print(describe(campaign.status()))


def export(
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write.")],
    folder: Folder = DEFAULT_FOLDER,
) -> None:
    """Write the completed runs in Professor's layout, with filelist.txt."""
    from active_rmi.workflows.campaign import Campaign

    files = Campaign.open(folder).export(output)
    print(f"Wrote {len(files)} runs and filelist.txt in {shown(output)}.")


def export_model(
    output: Annotated[Path, typer.Option("--output", "-o", help="The new folder to write.")],
    folder: Folder = DEFAULT_FOLDER,
) -> None:
    """Write the model to a folder that predicts without Ray, the simulator or the campaign."""
    from active_rmi.workflows.campaign import Campaign

    exported = Campaign.open(folder).export_model(output)
    print(f"Wrote {shown(output)}, with a mean error of about {exported.assessment.space_error:.3g}.")
    if exported.deviation:
        print(f"That includes {exported.deviation:.2g} from emulating the simulator's initial state.")
    print("Give it to `predict` as --dir, or to active_rmi.load_model.")


def suggest(
    count: Annotated[int | None, typer.Argument(metavar="N", help="How many new points.")] = None,
    config: ConfigName = None,
    folder: NewFolder = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The CSV file. [default: standard output]")
    ] = None,
    pending: Annotated[
        bool, typer.Option("--pending", help="List the unanswered suggestions instead.")
    ] = False,
    strategy: Annotated[str | None, typer.Option(metavar="NAME", help="[default: hybrid]")] = None,
    seed: Annotated[int | None, typer.Option(help="[default: 0]")] = None,
    accept_changes: AcceptChanges = False,
) -> None:
    """Write the next points as CSV. They stay pending until `import` brings their results."""
    from active_rmi.data.run import State
    from active_rmi.io.atomic import publishing
    from active_rmi.io.table import format_points, read_text
    from active_rmi.workflows.campaign import Campaign

    if (count is None) != pending:
        raise InputError("Give either the number of new points or --pending.")
    campaign = Campaign(folder, config, strategy=strategy, seed=seed, accept_changes=accept_changes)
    space = campaign.config.space
    if output:
        check_output_file(output)
        earlier = read_text(output) if output.exists() else ""
        if earlier and not earlier.startswith(format_points([], space)):
            raise InputError(f"{output} holds more than earlier suggestions. Give -o another file.")
    if count is None:
        runs = [r for r in campaign.status().runs if r.state is State.PENDING and r.external and not r.free]
    elif len(runs := campaign.ask(count)) < count:
        print(f"The space is exhausted: only {len(runs)} points were left.", file=sys.stderr)
    table = format_points((run.params for run in runs), space)
    if output is None:
        print(table, end="")
        return
    with publishing(output) as draft:
        draft.write_text(table, encoding="utf-8")
    print(f"Wrote {len(runs)} points to {shown(output)}.")
