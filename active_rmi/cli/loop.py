import shlex
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from active_rmi.cli.options import AcceptChanges, ConfigName, ExecutorName, NewFolder, Workers, shown
from active_rmi.cli.status import describe

if TYPE_CHECKING:
    from active_rmi.workflows.campaign import Campaign, Outcome


def loop(
    budget: Annotated[int, typer.Option(help="The campaign's total of simulations, failed ones included.")],
    config: ConfigName = None,
    folder: NewFolder = None,
    strategy: Annotated[
        str | None, typer.Option(metavar="NAME", help="How points are chosen. [default: hybrid]")
    ] = None,
    surrogate: Annotated[str | None, typer.Option(metavar="NAME", help="The model. [default: auto]")] = None,
    seed: Annotated[int | None, typer.Option(help="[default: 0]")] = None,
    workers: Workers = None,
    executor: ExecutorName = None,
    sync: Annotated[
        bool, typer.Option("--sync", help="Work in rounds, so the seed fixes every point.")
    ] = False,
    tolerance: Annotated[
        float | None,
        typer.Option(help="Stop once the mean error is confidently below this share of the range."),
    ] = None,
    accept_changes: AcceptChanges = False,
) -> None:
    """Simulate, learn and choose the next points. The same command again resumes."""
    from active_rmi.cli.progress import progress_display
    from active_rmi.workflows.campaign import Campaign

    campaign = Campaign(
        folder, config, strategy=strategy, surrogate=surrogate, seed=seed, accept_changes=accept_changes
    )
    try:
        with progress_display() as report:
            outcome = campaign.run(
                budget, workers=workers, executor=executor, sync=sync, tolerance=tolerance, report=report
            )
    except KeyboardInterrupt:
        print("Interrupted. Every finished run is stored: the same command resumes.", file=sys.stderr)
        raise
    print(_verdict(outcome, tolerance) + describe(outcome.status), _next_steps(campaign, budget), sep="\n")


def _verdict(outcome: "Outcome", tolerance: float | None) -> str:
    if outcome.ending == "tolerance":
        return f"Tolerance met: the mean error over the whole space is confidently below {tolerance:g}.\n"
    if outcome.ending == "exhausted":
        return "The space is exhausted: every point in it has been tried.\n"
    return "" if tolerance is None else f"The budget ran out before the tolerance of {tolerance:g} was met.\n"


def _next_steps(campaign: "Campaign", budget: int) -> str:
    space, folder = campaign.config.space, shown(campaign.folder)
    point = shlex.join(
        f"{name}={value if isinstance(value, int) else f'{value:.4g}'}"
        for name, value in space.centre.items()
    )
    return (
        f"Stored in {folder}. Next:\n"
        f"  active-rmi predict {point} --dir {folder} -o prediction.h5\n"
        f"  active-rmi loop --budget {2 * budget} --dir {folder}"
    )
