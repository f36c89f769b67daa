import sys
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from active_rmi.cli.options import Assignments, ConfigName, parse_assignments
from active_rmi.cli.pages import DrawnFields, DrawnSlice, Outputs, check_outputs, parse_times
from active_rmi.errors import InputError


def simulate(
    outputs: Outputs,
    assignments: Assignments = None,
    config: ConfigName = None,
    cores: Annotated[
        int | None, typer.Option(min=1, help="Threads for the simulator. [default: all]")
    ] = None,
    times: Annotated[
        str | None, typer.Option(metavar="T,T,...", help="Times to draw. [default: spread over the run]")
    ] = None,
    fields: DrawnFields = None,
    cut: DrawnSlice = None,
) -> None:
    """Run one simulation, outside any campaign."""
    from active_rmi.config import DEFAULT_PRESET, load_config
    from active_rmi.data.fields import Fields
    from active_rmi.data.precision import narrowed
    from active_rmi.io.writers import write_fields
    from active_rmi.viz.forms import chosen_slice
    from active_rmi.viz.pictures.formats import check_fields, chosen_fields, is_picture
    from active_rmi.workflows.simulate import simulate

    settings, wanted = load_config(config or DEFAULT_PRESET), parse_times(times)
    params = settings.space.rounded(settings.space.parse(parse_assignments(assignments)))
    check_outputs(outputs, wanted, fields, cut)
    pictures = [file for file in outputs if is_picture(file)]
    if wanted and not pictures:
        raise InputError(
            "--times chooses what a picture shows. Add one, such as -o run.png, or leave it out."
        )
    if listed := settings.output.fields:
        # Only the run can show which of these are vectors, and which are components.
        stems = {name.rpartition("_")[0] for name in listed}
        check_fields(
            [f for f in fields or [] if f not in stems and f.rpartition("_")[0] not in listed], listed
        )
    for sentence in settings.space.outside(params):
        print(f"Warning: {sentence}", file=sys.stderr)
    run = simulate(params, settings, cores=cores)
    run = Fields(run.layout, narrowed(run.flat))
    when = "" if run.layout.steady else f" at {len(run.layout.t)} times"
    kept: list[Path] = []
    try:
        for file in (file for file in outputs if file not in pictures):
            write_fields(file, run, params=params, units=settings.units)
            kept.append(file)
            print(f"Wrote {file}: {', '.join(run.layout.names)}{when}.")
        run.layout.time_stencil(wanted)
        names = chosen_fields(fields, run.layout)
        chosen_slice(cut, run.layout.domain)
    except InputError as error:
        # Only the run itself can show this mistake, and it may have taken hours.
        if not kept:
            kept = [Path(tempfile.mkdtemp(prefix="active-rmi-"), "run.h5")]
            write_fields(kept[0], run, params=params, units=settings.units)
        raise InputError(f"{error} Nothing is drawn, but the run is kept in {kept[0]}.") from error
    for file in pictures:
        from active_rmi.viz.pictures.files import write_picture

        write_picture(file, run, units=settings.units, params=params, times=wanted, fields=names, slice=cut)
        print(f"Wrote {file}: {', '.join(names)}.")
