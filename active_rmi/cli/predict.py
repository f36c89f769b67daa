import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from active_rmi.cli.options import DEFAULT_FOLDER, Assignments, Folder, parse_assignments
from active_rmi.cli.pages import DrawnFields, DrawnSlice, Outputs, check_outputs, parse_times
from active_rmi.errors import InputError

if TYPE_CHECKING:
    from active_rmi.data.fields import Prediction


def predict(
    outputs: Outputs,
    assignments: Assignments = None,
    folder: Folder = DEFAULT_FOLDER,
    points: Annotated[
        Path | None, typer.Option(help="A CSV file with a column for each parameter. -o is then a folder.")
    ] = None,
    times: Annotated[
        str | None, typer.Option(metavar="T,T,...", help="Times to predict. [default: the campaign's]")
    ] = None,
    fields: DrawnFields = None,
    cut: DrawnSlice = None,
    surrogate: Annotated[
        str | None,
        typer.Option(metavar="FILE.py:NAME", help="Your own surrogate, if it made the exported model."),
    ] = None,
) -> None:
    """Predict the fields at new points, with their uncertainty. --dir may also be an exported model."""
    from active_rmi.io.table import read_points
    from active_rmi.io.writers import NETCDF, PARAVIEW, write_fields
    from active_rmi.viz.forms import chosen_slice
    from active_rmi.viz.pictures.formats import chosen_fields, is_picture, usual_times
    from active_rmi.workflows.campaign import Campaign
    from active_rmi.workflows.exported_model.loading import RECORD, ExportedModel

    exported = (folder.expanduser() / RECORD).exists()
    if surrogate and not exported:
        raise InputError("--surrogate is for an exported model. A campaign's is chosen with `loop`.")
    campaign = ExportedModel(folder, surrogate=surrogate) if exported else Campaign.open(folder)
    wanted = parse_times(times)
    space, units = campaign.config.space, campaign.config.units
    if points is None:
        check_outputs(outputs, wanted, fields, cut)
        params, layout = space.parse(parse_assignments(assignments)), campaign.layout
        if layout:
            chosen_fields(fields, layout)
            if cut and not layout.moving:
                chosen_slice(cut, layout.domain)
        for file in outputs:
            if is_picture(file):
                from active_rmi.viz.pictures.files import write_picture

                drawn = wanted or (usual_times(file, layout) if layout else None)
                prediction = campaign.predict(params, drawn)
                write_picture(file, prediction, units=units, times=wanted, fields=fields, slice=cut)
            else:
                prediction = campaign.predict(params, wanted)
                write_fields(file, prediction, units=units)
            _announce(file, prediction)
        return
    if assignments:
        raise InputError("Give either NAME=VALUE parameters or --points, not both.")
    if (
        len(outputs) > 1
        or fields
        or cut
        or is_picture(outputs[0])
        or outputs[0].suffix.lower() in (NETCDF, PARAVIEW)
    ):
        raise InputError(
            "With --points, give -o one folder. A picture is of one point, given as NAME=VALUE, "
            "and so is a .nc or .pvd file."
        )
    rows = read_points(points, space)
    files = [outputs[0] / f"simulation_{index:04d}.h5" for index in range(len(rows))]
    _check_output_folder(outputs[0], files)
    predictions = campaign.predict_many([row.params for row in rows], wanted)
    for file in files:
        prediction = next(predictions)
        file.parent.mkdir(parents=True, exist_ok=True)
        write_fields(file, prediction, units=units)
        _announce(file, prediction)
        del prediction  # two large ones need not fit in memory


def _announce(file: Path, prediction: "Prediction") -> None:
    for warning in prediction.warnings:
        print(f"Warning: {file.name}: {warning}", file=sys.stderr)
    print(f"Wrote {file}: estimated error {prediction.estimated_error:.3g} of the fields' range.")


def _check_output_folder(folder: Path, files: list[Path]) -> None:
    """Earlier predictions may be replaced. Simulations bear the same names, and must not be."""
    from active_rmi.io.runfile import is_prediction

    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. With --points, give -o a folder.")
    for file in files:
        if file.exists() and not is_prediction(file):
            raise InputError(f"{file} exists and is not a prediction. Give -o another folder.")
