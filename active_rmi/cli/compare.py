from pathlib import Path
from typing import Annotated

import typer

from active_rmi.cli.counter import counter_display
from active_rmi.cli.evaluate import count_or_folder
from active_rmi.cli.options import ConfigName, Workers, shown


def compare(
    budget: Annotated[int, typer.Option(help="Simulations in each campaign.")],
    strategies: Annotated[str, typer.Option(metavar="A,B,...", help="Sobol is always the baseline.")] = "",
    surrogates: Annotated[str, typer.Option(metavar="A,B,...", help="The first is the baseline.")] = "",
    seeds: Annotated[int, typer.Option(help="Campaigns for each entry.")] = 5,
    config: ConfigName = None,
    folder: Annotated[
        Path | None, typer.Option("--dir", help="[default: results/<config name>-comparison]")
    ] = None,
    pool: Annotated[
        Path | None, typer.Option(help="Replay over this folder's runs, and simulate nothing.")
    ] = None,
    held_out: Annotated[
        str | None,
        typer.Option(
            metavar="N|FOLDER", help="The test runs. [default: 32 fresh ones, or a fifth of the pool]"
        ),
    ] = None,
    round_size: Annotated[
        int | None, typer.Option(help="Runs between refits. [default: by the budget]")
    ] = None,
    workers: Workers = None,
    executor: Annotated[
        str | None, typer.Option(metavar="ray|local", help="local runs one campaign at a time.")
    ] = None,
) -> None:
    """Compare strategies or surrogates over paired campaigns. The same command again resumes."""
    from active_rmi.analysis.compare import compare
    from active_rmi.analysis.compare.outputs import FILES, table
    from active_rmi.config import DEFAULT_PRESET, load_config

    settings = load_config(config or DEFAULT_PRESET)
    folder = folder or Path("results", f"{settings.name}-comparison")
    with counter_display() as report:
        comparison = compare(
            folder,
            budget=budget,
            seeds=seeds,
            strategies=_names(strategies),
            surrogates=_names(surrogates),
            config=settings,
            pool=pool,
            held_out=None if held_out is None else count_or_folder(held_out),
            round_size=round_size,
            workers=workers,
            executor=executor,
            report=report,
        )
    print(f"{table(comparison)}\n\nStored in {shown(folder)}: {', '.join(FILES.values())}.")


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]
