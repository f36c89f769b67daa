import sys
from pathlib import Path
from typing import Annotated

import typer

from active_rmi.cli.options import DEFAULT_FOLDER, Assignments, Folder, check_output_file, parse_assignments
from active_rmi.errors import InputError


def predict(
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The HDF5 file to write; with --points, a folder.")
    ],
    assignments: Assignments = None,
    folder: Folder = DEFAULT_FOLDER,
    points: Annotated[Path | None, typer.Option(help="A CSV file with a column for each parameter.")] = None,
    times: Annotated[
        str | None, typer.Option(metavar="T,T,...", help="Times to predict. [default: the campaign's]")
    ] = None,
) -> None:
    """Predict the fields at new points, with their uncertainty."""
    from active_rmi.data.runfile import write_run
    from active_rmi.data.table import read_points
    from active_rmi.workflows.campaign import Campaign

    campaign = Campaign.open(folder)
    space = campaign.config.space
    if points is None:
        check_output_file(output)
        wanted = {output: space.parse(parse_assignments(assignments))}
    elif assignments:
        raise InputError("Give either NAME=VALUE parameters or --points, not both.")
    else:
        rows = read_points(points, space)
        wanted = {output / f"simulation_{index:04d}.h5": row.params for index, row in enumerate(rows)}
        _check_output_folder(output, list(wanted))
    for file, prediction in zip(wanted, campaign.predict_many(wanted.values(), _times(times)), strict=True):
        file.parent.mkdir(parents=True, exist_ok=True)
        write_run(file, prediction.params, prediction, campaign.config.units)
        for warning in prediction.warnings:
            print(f"Warning: {file.name}: {warning}", file=sys.stderr)
        print(f"Wrote {file}: estimated error {prediction.estimated_error:.3g} of the fields' range.")


def _times(text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(time) for time in text.split(",")]
    except ValueError as error:
        raise InputError(
            f"--times takes numbers with commas between, such as 0.5,3.3, not {text!r}."
        ) from error


def _check_output_folder(folder: Path, files: list[Path]) -> None:
    """Earlier predictions may be replaced. Simulations bear the same names, and must not be."""
    from active_rmi.data.runfile import is_prediction

    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. With --points, give -o a folder.")
    for file in files:
        if file.exists() and not is_prediction(file):
            raise InputError(f"{file} exists and is not a prediction. Give -o another folder.")
