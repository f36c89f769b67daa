import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from active_rmi.cli.counter import counter_display
from active_rmi.cli.options import DEFAULT_FOLDER, ExecutorName, Folder, Json, Workers, printable
from active_rmi.io.text import columns

if TYPE_CHECKING:
    from active_rmi.learner.scoring import Evaluation


def count_or_folder(text: str) -> int | str:
    return int(text) if text.removeprefix("-").isdecimal() else text


def evaluate(
    held_out: Annotated[
        str, typer.Option(metavar="N|FOLDER", help="A folder of runs, or how many random ones to simulate.")
    ],
    folder: Folder = DEFAULT_FOLDER,
    workers: Workers = None,
    executor: ExecutorName = None,
    as_json: Json = False,
) -> None:
    """Score a campaign against runs that it has not seen."""
    from active_rmi.workflows.campaign import Campaign

    campaign = Campaign.open(folder)
    with counter_display() as report:
        result = campaign.evaluate(
            count_or_folder(held_out), workers=workers, executor=executor, report=report
        )
    print(json.dumps(asdict(result), indent=1) if as_json else _describe(result, campaign.config.units))


def _describe(result: "Evaluation", units: dict[str, str]) -> str:
    overall = [
        ["", "Mean error", "Worst error", "Near interfaces", "In 90% intervals"],
        [
            "Model",
            *map(_number, (result.mean_error, result.worst_error, result.interface_error)),
            f"{result.coverage:.1%}",
        ],
        [
            "Nearest run",
            _number(result.nearest_run_mean_error),
            _number(result.nearest_run_worst_error),
            "",
            "",
        ],
    ]
    fields = [
        ["Field", "Mean error", "Near interfaces", "In 90% intervals", "Mean difference", "Worst run's"]
    ]
    for name, score in result.fields.items():
        differences = (
            f"{d:.3g} {units.get(name, '')}" for d in (score.mean_difference, score.worst_difference)
        )
        fields.append(
            [
                name,
                _number(score.mean_error),
                _number(score.interface_error),
                f"{score.coverage:.1%}",
                *differences,
            ]
        )
    correlations = [["", "Correlation with the true error"]]
    correlations += [[name, "-" if r is None else f"{r:.2f}"] for name, r in result.correlations.items()]
    heading = (
        f"{result.model} on {result.trained_on} runs, against {result.held_out} that it has not seen. "
        "Errors are shares of each field's range."
    )
    return "\n\n".join(
        [heading, printable(" ".join(result.sentences())), *map(columns, (overall, fields, correlations))]
    )


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:.3g}"
