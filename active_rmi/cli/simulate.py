import sys
from pathlib import Path
from typing import Annotated

import typer

from active_rmi.cli.options import Assignments, ConfigName, check_output_file, parse_assignments


def simulate(
    output: Annotated[Path, typer.Option("--output", "-o", help="The HDF5 file to write.")],
    assignments: Assignments = None,
    config: ConfigName = None,
    cores: Annotated[
        int | None, typer.Option(min=1, help="Threads for the simulator. [default: all]")
    ] = None,
) -> None:
    """Run one simulation, outside any campaign."""
    from active_rmi.config import DEFAULT_PRESET, load_config
    from active_rmi.data.runfile import write_run
    from active_rmi.workflows.simulate import simulate

    settings = load_config(config or DEFAULT_PRESET)
    params = settings.space.rounded(settings.space.parse(parse_assignments(assignments)))
    check_output_file(output)
    for sentence in settings.space.outside(params):
        print(f"Warning: {sentence}", file=sys.stderr)
    fields = simulate(params, settings, cores=cores)
    write_run(output, params, fields, settings.units)
    print(f"Wrote {output}: {', '.join(fields.layout.names)} at {len(fields.layout.t)} times.")
