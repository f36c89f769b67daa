"""The options and wording that the commands which answer questions share."""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated

import typer

from active_rmi.cli.options import printable
from active_rmi.io.text import columns

QUANTITY_HELP = "A quantity of the config, or file.py:name."
QuantityName = Annotated[
    str | None,
    typer.Option("--quantity", "-q", metavar="NAME", help=f"{QUANTITY_HELP} [default: the config's first]"),
]
QuantityConfig = Annotated[
    str | None,
    typer.Option(
        "--config", metavar="PRESET|FILE", help="Take [quantities] from here. [default: the campaign's]"
    ),
]


def table(rows: Sequence[Sequence[str]]) -> str:
    return columns([[printable(cell) for cell in row] for row in rows])


def measure(value: float, units: str) -> str:
    return printable(f"{value:.5g} {units}".rstrip())


def point(params: Mapping[str, float]) -> str:
    """As `simulate` and `predict` take it."""
    return printable(" ".join(f"{name}={value:.6g}" for name, value in params.items()))


def with_range(value: float, low: float, high: float) -> tuple[str, str]:
    """A value and its range, with the digits that tell the range's ends apart."""
    if low >= high:
        return f"{value:.6g}", ""
    digits = min(max(math.ceil(math.log10(max(abs(low), abs(high)) / (high - low))) + 2, 3), 9)
    return f"{value:.{digits}g}", f"{low:.{digits}g} to {high:.{digits}g}"
