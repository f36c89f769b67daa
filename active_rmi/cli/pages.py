"""The report and the viewer, and the options with which `predict` and `simulate` draw."""

import math
import sys
from pathlib import Path
from typing import Annotated

import typer

from active_rmi.cli.counter import counter_display
from active_rmi.cli.options import DEFAULT_FOLDER, Folder, check_output_file
from active_rmi.errors import InputError

Outputs = Annotated[
    list[Path],
    typer.Option(
        "--output",
        "-o",
        metavar="FILE",
        help="HDF5 (.h5), NetCDF (.nc), a series for ParaView (.pvd), a picture (.png, .pdf, .svg) or an "
        "animation (.gif). It may be repeated.",
    ),
]
DrawnFields = Annotated[
    list[str] | None,
    typer.Option(
        "--field", metavar="NAME", help="A field or vector to draw. It may be repeated. [default: all]"
    ),
]
DrawnSlice = Annotated[
    str | None,
    typer.Option(
        "--slice",
        metavar="AXIS=POSITION",
        help="Where a picture cuts three dimensions. [default: the middle]",
    ),
]


def report(
    folder: Folder = DEFAULT_FOLDER,
    output: Annotated[Path, typer.Option("--output", "-o", help="The HTML file to write.")] = Path(
        "report.html"
    ),
    held_out: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER", help="Runs to test the model on. [default: those that `evaluate` has stored]"
        ),
    ] = None,
    refit: Annotated[
        bool,
        typer.Option("--refit", help="Draw the learning curve by refitting on fewer runs, as imports need."),
    ] = False,
) -> None:
    """Write one HTML file that says how good the model is, and why."""
    from active_rmi.viz.report import write_report

    check_output_file(output)
    with counter_display() as progress:
        verdict = write_report(folder, output, held_out=held_out, refit=refit, progress=progress)
    print(f"Wrote {output}. {verdict}")


def view(
    folder: Folder = DEFAULT_FOLDER,
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help="The port on 127.0.0.1. [default: 5006, or else a free one]"),
    ] = None,
    no_token: Annotated[
        bool, typer.Option("--no-token", help="Let every user of this machine open the page.")
    ] = False,
) -> None:
    """Explore the model with sliders, in a local page that follows a running campaign."""
    from active_rmi.store import Store
    from active_rmi.viz.viewer import Viewer

    with Viewer(folder, port=port, token=not no_token) as viewer:
        print(viewer.url, flush=True)
        print(
            f"Open that address in a browser. From another machine, first run: {viewer.ssh_command}\n"
            "Ctrl-C stops the viewer.",
            file=sys.stderr,
        )
        if not Store(folder).exists():
            print(f"There is no campaign in {folder} yet. The viewer waits for one.", file=sys.stderr)
        viewer.run()


def parse_times(text: str | None) -> list[float] | None:
    if text is None:
        return None
    try:
        times = [float(time) for time in text.split(",")]
    except ValueError:
        times = [math.nan]
    if not all(map(math.isfinite, times)):
        raise InputError(f"--times takes numbers with commas between, such as 0.5,3.3, not {text!r}.")
    return times


def check_outputs(
    files: list[Path], times: list[float] | None, fields: list[str] | None, cut: str | None
) -> None:
    from active_rmi.io.writers import check_writable
    from active_rmi.viz.forms import chosen_slice
    from active_rmi.viz.pictures.formats import check_picture, is_picture

    for file in files:
        check_output_file(file)
        if is_picture(file):
            check_picture(file, times)
        else:
            check_writable(file)
    chosen_slice(cut, None)
    if (fields or cut) and not any(map(is_picture, files)):
        option = "--field" if fields else "--slice"
        raise InputError(
            f"{option} chooses what a picture shows. Add one, such as -o run.png, or leave it out."
        )
