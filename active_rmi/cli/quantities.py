import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from active_rmi.cli.counter import counter_display
from active_rmi.cli.evaluate import count_or_folder
from active_rmi.cli.options import (
    Assignments,
    ExecutorName,
    Json,
    NewFolder,
    Workers,
    parse_assignments,
    printable,
)
from active_rmi.cli.questions import (
    QuantityConfig,
    QuantityNames,
    measure,
    point,
    table,
    with_range,
)
from active_rmi.errors import InputError

if TYPE_CHECKING:
    from active_rmi.analysis.quantities import QuantityReport

METHODS = {
    "fields": "From the predicted fields",
    "corrected": "The same, corrected",
    "direct": "Modelled directly",
}


def quantities(
    assignments: Assignments = None,
    names: QuantityNames = None,
    folder: NewFolder = None,
    config: QuantityConfig = None,
    points: Annotated[
        Path | None, typer.Option(help="A CSV file of points at which to predict them.")
    ] = None,
    held_out: Annotated[
        str | None,
        typer.Option(metavar="N|FOLDER", help="Also score them on these runs, as `evaluate` does."),
    ] = None,
    workers: Workers = None,
    executor: ExecutorName = None,
    as_json: Json = False,
) -> None:
    """Predict quantities of interest with intervals, and report their errors."""
    from active_rmi.analysis.quantities import quantities
    from active_rmi.io.table import read_points
    from active_rmi.workflows.campaign import Campaign

    if points and assignments:
        raise InputError("Give either NAME=VALUE parameters or --points, not both.")
    campaign = Campaign(folder, config)
    rows = read_points(points, campaign.store.config.space) if points else []
    with counter_display() as report:
        results = quantities(
            campaign,
            names or (),
            points=[parse_assignments(assignments)] if assignments else [row.params for row in rows],
            held_out=None if held_out is None else count_or_folder(held_out),
            workers=workers,
            executor=executor,
            report=report,
        )
    for value in next(iter(results.values())).values:
        for warning in value.warnings:
            print(f"Warning: {point(value.params)}: {printable(warning)}", file=sys.stderr)
    if as_json:
        print(json.dumps({name: asdict(result) for name, result in results.items()}, indent=1))
    else:
        print("\n\n".join(_describe(name, result) for name, result in results.items()))


def _describe(name: str, result: "QuantityReport") -> str:
    spread = measure(result.std, result.units)
    heading = f"{printable(name)} has a standard deviation of {spread} over {result.runs} runs."
    errors = [["Method", "Cross-validated error", "Worst"]]
    if result.held_out:
        errors[0] += [f"Error on {result.held_out[result.method].runs} held out", "Worst", "In 90% intervals"]
    for method, score in result.cross_validated.items():
        row = [
            METHODS[method] + " (in use)" * (method == result.method),
            f"{score.mean_error:.3g}",
            f"{score.worst_error:.3g}",
        ]
        if test := result.held_out.get(method):
            row += [f"{test.mean_error:.3g}", f"{test.worst_error:.3g}", f"{test.coverage:.0%}"]
        errors.append(row)
    values = [["Point", name, "90% interval", ""]] + [
        [point(v.params), *with_range(v.value, v.low, v.high), "simulated" if v.simulated else "predicted"]
        for v in result.values
    ]
    return f"{heading}\n{table(errors)}" + (f"\n\n{table(values)}" if result.values else "")
