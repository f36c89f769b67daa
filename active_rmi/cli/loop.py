from typing import TYPE_CHECKING, Annotated

import typer

from active_rmi.cli.interruption import interruptible, leave
from active_rmi.cli.options import AcceptChanges, ConfigName, ExecutorName, NewFolder, Workers, shown
from active_rmi.cli.questions import point
from active_rmi.cli.status import describe

if TYPE_CHECKING:
    from active_rmi.workflows.campaign import Campaign, Outcome

EXIT_RUN_AGAIN = 75  # EX_TEMPFAIL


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
    walltime: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="End within this time, such as 1h50m. Exits 75 if work is left."),
    ] = None,
    address: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Join this Ray cluster, from one of its nodes.")
    ] = None,
    nodes: Annotated[int | None, typer.Option(help="First wait for the cluster to have this many.")] = None,
    accept_changes: AcceptChanges = False,
) -> None:
    """Simulate, learn and choose the next points. The same command again resumes."""
    with interruptible():
        from active_rmi.cli.progress import progress_display
        from active_rmi.workflows.campaign import Campaign

        campaign = Campaign(
            folder, config, strategy=strategy, surrogate=surrogate, seed=seed, accept_changes=accept_changes
        )
        with progress_display() as report:
            outcome = campaign.run(
                budget,
                workers=workers,
                executor=executor,
                sync=sync,
                tolerance=tolerance,
                walltime=walltime,
                address=address,
                nodes=nodes,
                report=report,
            )
    print(_verdict(outcome, tolerance) + describe(outcome.status))
    if outcome.ending == "walltime":
        leave(EXIT_RUN_AGAIN)
    if outcome.ending != "stopped":
        print(_next_steps(campaign, budget))


def _verdict(outcome: "Outcome", tolerance: float | None) -> str:
    if outcome.ending == "tolerance":
        return (
            f"Tolerance met: the mean error over the whole space is confidently below {tolerance:g}, "
            "and fresh random runs bear that out.\n"
        )
    if outcome.ending == "stopped":
        return "Stopped as asked. The same command resumes.\n"
    if outcome.ending == "walltime":
        return "The walltime is used up, and work is left. The same command resumes.\n"
    if outcome.ending == "exhausted":
        return "The space is exhausted: every point in it has been tried.\n"
    return "" if tolerance is None else f"The budget ran out before the tolerance of {tolerance:g} was met.\n"


def _next_steps(campaign: "Campaign", budget: int) -> str:
    space, folder = campaign.config.space, shown(campaign.folder)
    centre = point({name: value for name, value in space.centre.items() if name in space.free}, 4)
    return (
        f"Stored in {folder}. Next:\n"
        f"  active-rmi predict {centre} --dir {folder} -o prediction.h5\n"
        f"  active-rmi loop --budget {2 * budget} --dir {folder}"
    )
