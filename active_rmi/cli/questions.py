"""The options and wording that the commands which answer questions share."""

import math
import shlex
from collections.abc import Mapping, Sequence
from typing import Annotated

import typer

from active_rmi.cli.options import parse_assignments, printable
from active_rmi.errors import InputError
from active_rmi.io.text import columns

QUANTITY_HELP = "A quantity of the config, or file.py:name."
QuantityName = Annotated[
    str | None,
    typer.Option("--quantity", "-q", metavar="NAME", help=f"{QUANTITY_HELP} [default: the config's first]"),
]
QuantityNames = Annotated[
    list[str] | None,
    typer.Option(
        "--quantity", "-q", metavar="NAME", help=f"{QUANTITY_HELP} Repeat it for more. [default: all]"
    ),
]
QuantityConfig = Annotated[
    str | None,
    typer.Option(
        "--config",
        metavar="PRESET|FILE",
        help="Take the quantities, distributions and constraints from here. [default: the campaign's]",
    ),
]


def numbers_by_name(words: list[str] | None, option: str) -> dict[str, float]:
    try:
        return {name: float(value) for name, value in parse_assignments(words).items()}
    except ValueError as error:
        raise InputError(
            f"{option} takes NAME=NUMBER, once for each name, not {' '.join(words or [])!r}."
        ) from error


def table(rows: Sequence[Sequence[str]]) -> str:
    return columns([[printable(cell) for cell in row] for row in rows])


def measure(value: float, units: str) -> str:
    return printable(f"{value:.5g} {units}".rstrip())


def point(params: Mapping[str, float | str], digits: int = 6) -> str:
    """As `simulate` and `predict` take it."""
    from active_rmi.data.space import written

    words = ((name, written(value, digits)) for name, value in params.items())
    return printable(
        " ".join(f"{name}={shlex.quote(value) if ' ' in value else value}" for name, value in words)
    )


def with_range(value: float, low: float, high: float) -> tuple[str, str]:
    """A value and its range, with the digits that tell the range's ends apart."""
    if low >= high:
        return f"{value:.6g}", ""
    digits = min(max(math.ceil(math.log10(max(abs(low), abs(high)) / (high - low))) + 2, 3), 9)
    return f"{value:.{digits}g}", f"{low:.{digits}g} to {high:.{digits}g}"
