import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from active_rmi.cli.counter import counter_display
from active_rmi.cli.options import Json, NewFolder, printable
from active_rmi.cli.questions import QuantityConfig, QuantityName, table

if TYPE_CHECKING:
    from active_rmi.analysis.sensitivity.indices import Index, Sensitivity

POOR_MODEL = 0.4


def sensitivity(
    quantity: QuantityName = None,
    folder: NewFolder = None,
    config: QuantityConfig = None,
    samples: Annotated[
        int | None,
        typer.Option(
            help="A power of two. More narrow the intervals. [default: 256, or 4096 for a direct model]"
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Share out a quantity's variance among the parameters, as Sobol indices."""
    from active_rmi.analysis.sensitivity import sensitivity
    from active_rmi.workflows.campaign import Campaign

    with counter_display() as report:
        result = sensitivity(Campaign(folder, config), quantity, samples=samples, report=report)
    print(json.dumps(asdict(result), indent=1) if as_json else _describe(result))


def _describe(result: "Sensitivity") -> str:
    spans = ["90% interval", "With model error"]
    rows = [["Parameter", "Alone", *spans, "In total", *spans]]
    rows += [
        [name, *_cells(result.first_order[name]), *_cells(total)] for name, total in result.total.items()
    ]
    notes = [
        f"The intervals are for {result.samples} samples, and more --samples narrow them.",
        f"The model's error is {result.model_error:.0%} of the quantity's standard deviation. "
        "At worst it widens them as shown, and more runs help with that.",
    ]
    if result.model_error > POOR_MODEL:
        notes.append("That error is too large for these indices to be trusted.")
    if result.dependent:
        notes.append("Constraints tie the parameters together, so a share alone can exceed that in total.")
    if result.failing_share:
        notes.append(f"Simulations fail in {result.failing_share:.0%} of the space. The model guesses there.")
    heading = f"Shares of the variance of {printable(result.quantity)} (standard deviation {result.std:.3g}):"
    return "\n".join([heading, table(rows), "", *notes])


def _cells(index: "Index") -> list[str]:
    spans = (f"{low:.2f} to {high:.2f}" for low, high in (index.interval, index.with_model_error))
    return [f"{index.value:.2f}", *spans]
