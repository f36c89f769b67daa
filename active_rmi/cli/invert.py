import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from active_rmi.cli.counter import counter_display
from active_rmi.cli.options import DEFAULT_FOLDER, Folder, Json, parse_assignments, printable
from active_rmi.cli.questions import point, table, with_range
from active_rmi.errors import InputError

if TYPE_CHECKING:
    from active_rmi.analysis.invert.verdict import Explanation, Inversion


def invert(
    observed: Annotated[Path, typer.Argument(metavar="FILE", help="The frame: .h5, .npy, .npz or .csv.")],
    known: Annotated[
        list[str] | None, typer.Argument(metavar="NAME=VALUE...", help="Any parameters that are known.")
    ] = None,
    folder: Folder = DEFAULT_FOLDER,
    fields: Annotated[
        list[str] | None,
        typer.Option("--field", metavar="NAME", help="A field to use. Repeat it for more. [default: all]"),
    ] = None,
    frame: Annotated[
        int | None, typer.Option(help="Which of the file's frames, from 0; -1 is the last.")
    ] = None,
    mask: Annotated[
        Path | None, typer.Option(help="A file that is 1 or true where a cell is hidden.")
    ] = None,
    time: Annotated[float | None, typer.Option(help="The frame's time, if it is known.")] = None,
    noise: Annotated[
        list[str] | None,
        typer.Option(metavar="[FIELD=]STD", help="The noise's standard deviation. [default: estimated]"),
    ] = None,
    as_json: Json = False,
) -> None:
    """Find the parameters and time that explain an observed frame."""
    from active_rmi.analysis.invert import invert
    from active_rmi.workflows.campaign import Campaign

    campaign = Campaign.open(folder)
    with counter_display() as report:
        result = invert(
            campaign,
            observed,
            fields=fields or (),
            frame=frame,
            mask=mask,
            known=parse_assignments(known),
            time=time,
            noise=_noise(noise or []),
            report=report,
        )
    print(json.dumps(asdict(result), indent=1) if as_json else _describe(result, campaign.config.units))


def _noise(words: list[str]) -> float | dict[str, float]:
    try:
        if len(words) == 1 and "=" not in words[0]:
            return float(words[0])
        return {name: float(level) for name, level in parse_assignments(words).items()}
    except ValueError as error:
        raise InputError(
            f"--noise takes a number, or FIELD=NUMBER once for each field, not {' '.join(words)!r}."
        ) from error


def _describe(result: "Inversion", units: dict[str, str]) -> str:
    best, *rivals = result.answers
    misfits = table(
        [["Field", "Noise", "Residual", "Most that noise and model error explain"]]
        + [
            [name, *(f"{v[name]:.3g}" for v in (result.noise, best.residual, best.allowed))]
            for name in result.noise
        ]
    )
    if not result.explained:
        verdict = (
            f"Nothing in this campaign explains the observation. The closest is {point(best.params)} at time "
            f"{best.time:.4g}.\nCheck its units, orientation and noise, and the campaign's bounds."
        )
        return "\n\n".join([verdict, misfits])
    verdict = f"{len(result.answers)} answers explain" if rivals else "One answer explains"
    titles = ["Best", *(f"Rival {number}" for number, _ in enumerate(rivals, 1))]
    tables = [_answer(title, answer, units) for title, answer in zip(titles, result.answers, strict=True)]
    return "\n\n".join([f"{verdict} the {result.cells:,} observed values.", *tables, misfits])


def _answer(title: str, answer: "Explanation", units: dict[str, str]) -> str:
    rows = [[title, "Value", "90% range", ""]]
    rows += [
        [name, *with_range(value, *answer.ranges[name]), units.get(name, "")]
        for name, value in answer.params.items()
    ]
    rows.append(["time", *with_range(answer.time, *answer.time_range), units.get("t", "")])
    return "\n".join([table(rows), *map(printable, answer.warnings)])
