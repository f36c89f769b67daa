import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from active_rmi.cli.interruption import interruptible
from active_rmi.cli.options import (
    AcceptChanges,
    ConfigName,
    ExecutorName,
    Json,
    NewFolder,
    Workers,
    printable,
)
from active_rmi.cli.questions import QuantityName, measure, point, table, with_range

if TYPE_CHECKING:
    from active_rmi.analysis.optimize import Design, Optimum

SHOWN = 8


def optimize(
    quantity: QuantityName = None,
    maximize: Annotated[bool, typer.Option("--maximize/--minimize", "--maximise/--minimise")] = False,
    limits: Annotated[
        list[str] | None,
        typer.Option(
            "--limit", metavar="'NAME>=VALUE'", help="On another quantity, with >= or <=. It may be repeated."
        ),
    ] = None,
    budget: Annotated[
        int | None,
        typer.Option(help="Spend simulations on the goal until the campaign has this many in all."),
    ] = None,
    confirm: Annotated[
        int | None, typer.Option(help="Or simulate up to this many of the model's best points. [default: 3]")
    ] = None,
    config: ConfigName = None,
    folder: NewFolder = None,
    surrogate: Annotated[str | None, typer.Option(metavar="NAME", help="The model. [default: auto]")] = None,
    seed: Annotated[int | None, typer.Option(help="[default: 0]")] = None,
    workers: Workers = None,
    executor: ExecutorName = None,
    sync: Annotated[bool, typer.Option("--sync", help="Work in rounds, as `loop` does.")] = False,
    accept_changes: AcceptChanges = False,
    as_json: Json = False,
) -> None:
    """Find where a quantity is least or greatest, and confirm it with simulations."""
    from active_rmi.analysis.optimize import optimize
    from active_rmi.cli.progress import counter_and_loop_display
    from active_rmi.workflows.campaign import Campaign

    campaign = Campaign(folder, config, surrogate=surrogate, seed=seed, accept_changes=accept_changes)
    with interruptible(), counter_and_loop_display() as (report, progress):
        result = optimize(
            campaign,
            quantity,
            maximize=maximize,
            limits=limits or (),
            budget=budget,
            confirm=confirm,
            workers=workers,
            executor=executor,
            sync=sync,
            report=report,
            progress=progress,
        )
    print(json.dumps(asdict(result), indent=1) if as_json else _describe(result))


def _describe(result: "Optimum") -> str:
    best, sign = result.best, -1 if result.maximize else 1
    extreme = "greatest" if result.maximize else "least"
    parts = [
        f"The {extreme} {printable(result.quantity)} of {result.runs} simulations is "
        f"{measure(best.simulated or 0, result.units)}, in run {best.run}:\n  {point(best.params)}"
    ]
    if result.limits:
        there = ", ".join(f"{name} is {value:.5g}" for name, value in best.limited.items())
        parts.append(printable(f"That is under the limits {' and '.join(result.limits)}. There, {there}."))
    if not result.feasible:
        parts.append("NO RUN is within the bounds, constraints and limits, and that one only comes nearest.")
    if result.tried:
        ranked = sorted(result.tried, key=lambda d: (d.simulated is None, sign * (d.simulated or 0)))
        which = f"The best {SHOWN} of {len(ranked)} runs" if len(ranked) > SHOWN else "The runs"
        rows = [
            [str(d.run), point(d.params), _outcome(d), *_forecast(d)]
            + [f"{d.limited[name]:.5g}" if d.limited else "" for name in best.limited]
            for d in ranked[:SHOWN]
        ]
        headings = ["Run", "Point", "Simulated", "Predicted before", "90% interval", *best.limited]
        parts.append(f"{which} spent on this goal:\n{table([headings, *rows])}")
    if result.unconfirmed:
        rows = [[point(design.params), *_forecast(design)] for design in result.unconfirmed]
        headings = ["Point", "Predicted", "90% interval"]
        parts.append(
            f"UNCONFIRMED: the model's best points, which are not simulated:\n{table([headings, *rows])}"
        )
    if result.settled:
        parts.append("The model sees no untried point that could do better, so nothing was simulated.")
    return "\n\n".join(parts)


def _outcome(design: "Design") -> str:
    return (
        f"{design.simulated:.5g}"
        if design.simulated is not None
        else "failed"
        if design.failure
        else "pending"
    )


def _forecast(design: "Design") -> tuple[str, str]:
    if design.predicted is None or design.interval is None:
        return "", ""
    return with_range(design.predicted, *design.interval)
