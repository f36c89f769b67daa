"""Options and arguments that several commands share."""

import os
import shlex
from pathlib import Path
from typing import Annotated

import typer

from active_rmi.errors import InputError

DEFAULT_FOLDER = Path("results/impact")

Folder = Annotated[Path, typer.Option("--dir", help="The campaign's folder.")]
NewFolder = Annotated[
    Path | None, typer.Option("--dir", help="The campaign's folder. [default: results/<config name>]")
]
ConfigName = Annotated[
    str | None,
    typer.Option("--config", metavar="PRESET|FILE", help="A preset or a TOML file. [default: impact]"),
]
Workers = Annotated[int | None, typer.Option(help="Simulations at a time. [default: one for each core]")]
ExecutorName = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Where simulations run: ray, local or slurm. [default: ray]"),
]
Assignments = Annotated[
    list[str] | None, typer.Argument(metavar="NAME=VALUE...", help="A value for each parameter.")
]
AcceptChanges = Annotated[
    bool,
    typer.Option(
        "--accept-changes",
        help="Carry on under a changed strategy, seed or simulator, or replace imported results.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def parse_assignments(words: list[str] | None) -> dict[str, str]:
    values: dict[str, str] = {}
    for word in words or []:
        name, equals, value = word.rpartition("=")
        if not equals or not name:
            raise InputError(f"Write each parameter as NAME=VALUE with no spaces, not {word!r}.")
        if name in values:
            raise InputError(f"Parameter {name} is given twice.")
        values[name] = value
    return values


def check_output_file(file: Path) -> None:
    """Refuse a path that cannot be written, before any time is spent."""
    if file.is_dir():
        raise InputError(f"{file} is a folder. Give -o a file name.")
    if not file.parent.is_dir() or not os.access(file.parent, os.W_OK):
        raise InputError(f"Cannot write {file}: {file.parent} is not a folder that you may write in.")
    if (file.parent / "proposal.json").exists():
        raise InputError(f"{file.parent} belongs to a campaign's run. Give -o another place.")


def printable(text: str) -> str:
    """Other people's text, with nothing in it that a terminal would obey."""
    return "".join(character if character.isprintable() else " " for character in text)


def shown(path: Path) -> str:
    """A path as the user would type it."""
    return shlex.quote(str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path))
