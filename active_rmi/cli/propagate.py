import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from active_rmi.cli.counter import counter_display
from active_rmi.cli.options import Json, NewFolder, check_output_file, printable
from active_rmi.cli.pages import DrawnSlice, parse_times
from active_rmi.cli.questions import QuantityConfig, QuantityNames, numbers_by_name, table

if TYPE_CHECKING:
    from active_rmi.analysis.propagate import Propagation


def propagate(
    outputs: Annotated[
        list[Path] | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="NetCDF (.nc), a ParaView series (.pvd) or a picture (.png, .pdf, .svg). Repeat for more.",
        ),
    ] = None,
    folder: NewFolder = None,
    config: QuantityConfig = None,
    names: QuantityNames = None,
    thresholds: Annotated[
        list[str] | None,
        typer.Option(
            "--threshold", metavar="NAME=VALUE", help="Give a quantity's chance of lying above this."
        ),
    ] = None,
    times: Annotated[
        str | None, typer.Option(metavar="T,T,...", help="Times to predict. [default: the campaign's]")
    ] = None,
    samples: Annotated[int, typer.Option(help="Predictions to make.")] = 512,
    cut: DrawnSlice = None,
    as_json: Json = False,
) -> None:
    """Give the mean, spread and quantiles that the parameters' distributions cause."""
    from active_rmi.analysis.propagate import propagate
    from active_rmi.viz.forms import chosen_slice
    from active_rmi.viz.studies.propagation import check_name, write_propagation
    from active_rmi.workflows.campaign import Campaign

    campaign, limits = Campaign(folder, config), dict[str, list[float]]()
    for word in thresholds or []:
        for name, value in numbers_by_name([word], "--threshold").items():
            limits.setdefault(name, []).append(value)
    layout = campaign.layout
    for file in outputs or []:
        check_output_file(file)
        check_name(file, layout)
    chosen_slice(cut, layout.domain if layout and cut and not layout.moving else None)
    with counter_display() as report:
        result = propagate(
            campaign, names or (), thresholds=limits, times=parse_times(times), samples=samples, report=report
        )
    for file in outputs or []:
        write_propagation(file, result, slice=cut)
    for warning in result.warnings:
        print(f"Warning: {printable(warning)}", file=sys.stderr)
    print(json.dumps(asdict(result), indent=1) if as_json else _describe(result))
    if outputs and not as_json:
        print(f"\nWrote {', '.join(map(str, outputs))}.")


def _describe(result: "Propagation") -> str:
    fields = [["Field", "Spread from the inputs", "The model's error"]]
    fields += [[name, f"{own:.3g}", f"{result.model_error[name]:.3g}"] for name, own in result.spread.items()]
    parts = [f"Over {result.samples:,} samples, as mean shares of each field's range:\n{table(fields)}"]
    rows, chances = [["Quantity", "Mean", "Spread", "5%", "Median", "95%", "The model's error", ""]], []
    for name, own in result.quantities.items():
        levels = [f"{value:.5g}" for value in own.quantiles.values()]
        rows.append([name, f"{own.mean:.5g}", f"{own.std:.3g}", *levels, f"{own.model_error:.3g}", own.units])
        chances += [
            printable(
                f"{name} is above {passing.threshold:g} with a chance of {passing.chance:.1%}: "
                f"{passing.interval[0]:.1%} to {passing.interval[1]:.1%}, allowing for the model's error."
            )
            for passing in own.exceedances
        ]
    return "\n\n".join(filter(None, [*parts, table(rows) if result.quantities else "", "\n".join(chances)]))
