"""CSV files of points, as spreadsheets and people save them."""

import csv
import io
import logging
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from active_rmi.data.space import Params, Space
from active_rmi.errors import InputError
from active_rmi.io.cells import (
    IN_THOUSANDS,
    SPREADSHEET_ERROR,
    THOUSANDS_OR_DECIMAL,
    Line,
    is_number,
    plain_number,
    split_headings,
    split_lines,
    with_units,
)

MAX_BYTES = 20_000_000
SEPARATORS = ",;\t| "
RULE = re.compile(r"[-=:+| ]*[-=]{3}[-=:+| ]*")
NO_UNITS = ("", "-", "1")
NUMBERED = re.compile(r"# ?\d+")
SUMMARY = re.compile(r"((grand |sub-?)?totals?|sum|mean|average|avg)[.:]?", re.IGNORECASE)
NO_FAILURE = re.compile(r"-*|[–—]|0([.,]0*)?|false|f|no?|none|null|nil|nan|#?n/?a|<na>|ok", re.IGNORECASE)
FAILURE_HEADING = "failure"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Row:
    line: int
    params: Params
    others: dict[str, str]  # the remaining columns, by lower-case heading

    @property
    def failure(self) -> str:
        """Why the run failed. Empty if its cell is, or holds what R, pandas or a person writes for "no"."""
        cell = self.others.get(FAILURE_HEADING, "")
        return "" if NO_FAILURE.fullmatch(cell) else cell


def read_bytes(source: Path) -> bytes:
    """A file that a user wrote."""
    try:
        if source.stat().st_size > MAX_BYTES:
            raise InputError(f"{source} is larger than the limit of {MAX_BYTES // 10**6} MB.")
        return source.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error.strerror}.") from error


def read_text(source: Path) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(read_bytes(source)), encoding="utf-8-sig").read()
    except UnicodeDecodeError as error:
        raise InputError(f"{source} is not UTF-8 text. Save it again as UTF-8.") from error


def format_points(points: Iterable[Params], space: Space) -> str:
    """CSV that reads back exactly."""
    text = io.StringIO()
    table = csv.DictWriter(text, space.names, lineterminator="\n")
    table.writeheader()
    table.writerows(points)
    return text.getvalue()


def read_points(source: Path, space: Space) -> list[Row]:
    """The rows below the first line that names every parameter that is not fixed."""
    lines = io.StringIO(read_text(source)).readlines()
    start, separator, headings = _find_header(source, lines, space)
    headings, records = _records(source, lines, start, separator, headings)
    columns = _parameters(headings, space)
    if twice := [name for name in space.names if columns.count(name) > 1]:
        raise InputError(f"{source}, line {start + 1}: the column {twice[0]} is given twice.")
    choices = [choice.casefold() for own in space.choices.values() for choice in own]
    records = data_lines(source, records, headings, labelled=not columns[0], words=choices)
    numeric = [None if name in space.choices else name for name in columns]
    units = {
        name: with_units(cell)[1]
        for name, cell in zip(columns, headings, strict=True)
        if name and name != cell
    }
    if len(records) > 1 and (below := _units_row(numeric, records[0][1])):
        if not all(space.parameters[name].units for name in below if below[name] not in NO_UNITS):
            log.warning(f"{source}, line {records[0][0]} is taken for units: {', '.join(below.values())}.")
        units, records = units | below, records[1:]
    _check_units(source, units, space)
    numbers = [cell for _, cells in records for name, cell in zip(numeric, cells, strict=False) if name]
    decimal_commas = any(
        "," in cell and not (THOUSANDS_OR_DECIMAL.fullmatch(cell) or IN_THOUSANDS.fullmatch(cell))
        for cell in numbers
    )
    rows = []
    for line, cells in records:
        try:
            if any(cells[len(headings) :]):
                raise InputError(
                    f"{len(cells)} values under {len(headings)} headings. "
                    "With decimal commas, separate the columns with semicolons."
                )
            if separator == " " and len(cells) < len(headings) - (headings[-1].lower() == FAILURE_HEADING):
                raise InputError(
                    f"{len(cells)} values under {len(headings)} headings. Spaces cannot show a gap."
                )
            filled = list(zip(columns, headings, cells, strict=False))
            params = space.parse(
                {
                    name: _number(cell, decimal_commas) if name in numeric else cell
                    for name, _, cell in filled
                    if name
                }
            )
        except InputError as error:
            raise InputError(f"{source}, line {line}: {error}") from error
        rows.append(Row(line, params, {heading.lower(): cell for name, heading, cell in filled if not name}))
    if not rows:
        raise InputError(f"{source} has no rows below its headings.")
    return rows


def data_lines(
    source: Path, lines: list[Line], headings: list[str], *, labelled: bool, words: Collection[str] = ()
) -> list[Line]:
    """Without blank lines, repeated headings, remarks and totals.

    A `labelled` first column holds no data, and `words` are data even if they look like a total's label.
    """
    lines = [
        (number, cells)
        for number, cells in lines
        if any(cells) and cells != headings and not RULE.fullmatch("".join(cells))
    ]
    # Among rows that are numbered 1, 2, 4, the row #3 has been commented out.
    hash_labels = labelled and not any(cells[0].isdecimal() for _, cells in lines)
    kept = []
    for number, cells in lines:
        label = next((cell for cell in cells if cell[:1].isalpha()), "")
        if is_remark(cells) and not (hash_labels and NUMBERED.fullmatch(cells[0]) and any(cells[1:])):
            continue
        if SUMMARY.fullmatch(label) and label.casefold() not in words:
            log.warning(f"{source}, line {number} is passed over, since {label!r} marks a summary.")
        else:
            kept.append((number, cells))
    return kept


def _find_header(source: Path, lines: list[str], space: Space) -> tuple[int, str, list[str]]:
    def headings(line: str) -> tuple[str, list[str]] | None:
        line = line.lstrip("#%")  # as numpy.savetxt and Dakota write it
        for separator in SEPARATORS:
            cells = split_headings(line, separator)
            if set(space.free or space.names) <= set(_parameters(cells, space)):
                return ";" if len(cells) == 1 else separator, cells
        return None

    found = [(index, *own) for index, line in enumerate(lines[:100]) if (own := headings(line))]
    if not found:
        raise InputError(
            f"{source} has no line of headings that names {', '.join(space.free or space.names)}."
        )
    # Split at spaces, a title such as "Points in b q s" passes for headings, but the true ones follow it.
    return next((own for own in found if own[1] != " " or own[2] == found[-1][2]), found[0])


def _parameters(headings: list[str], space: Space) -> list[str | None]:
    return [space.resolve_name(cell) or space.resolve_name(with_units(cell)[0]) for cell in headings]


def _records(
    source: Path, lines: list[str], start: int, separator: str, headings: list[str]
) -> tuple[list[str], list[Line]]:
    """The headings, and the lines below them with their cells under those."""
    body = lines[start + 1 :]
    try:
        records = split_lines(body, separator, start + 2)
    except ValueError as error:
        raise InputError(f"{source}, {error}.") from error
    rows, named = [cells for _, cells in records if any(cells)], list(filter(None, headings))
    if all(len(cells) == len(headings) + 1 for cells in rows) and all(
        line.lstrip()[0] == '"' for line in body if line.strip()
    ):
        return ["", *headings], records  # R names its rows, under no heading
    if separator == "\t" and all(len(list(filter(None, cells))) == len(named) for cells in rows):
        return named, [(n, list(filter(None, cells))) for n, cells in records]  # lined up by runs of tabs
    return headings, records


def _units_row(columns: list[str | None], cells: list[str]) -> dict[str, str]:
    """Empty unless it holds something like units under every parameter."""
    found = {name: cell.strip("()[]") for name, cell in zip(columns, cells, strict=False) if name}
    words = [cell for cell in found.values() if cell not in NO_UNITS]
    plausible = all(
        not (re.match(r"[-+−.]?\d(?!/|0\^)", cell) or is_number(cell) or SPREADSHEET_ERROR.fullmatch(cell))
        for cell in words
    )
    return found if plausible and (words or set(found.values()) == {"-"}) else {}


def _check_units(source: Path, units: dict[str, str], space: Space) -> None:
    """Nothing is converted, so other units would give wrong values."""
    for name, given in units.items():
        own = space.parameters[name].units
        if own and given not in NO_UNITS and given.replace(" ", "") != own.replace(" ", ""):
            raise InputError(
                f"{source} gives {name} in {given}, but the config has it in {own}. Make the two agree."
            )


def is_remark(cells: list[str]) -> bool:
    return cells[0].startswith("#") and not SPREADSHEET_ERROR.fullmatch(cells[0])


def _number(cell: str, decimal_commas: bool) -> str:
    if THOUSANDS_OR_DECIMAL.fullmatch(cell) and not decimal_commas:
        plain, decimal = cell.replace(",", ""), cell.replace(",", ".")
        raise InputError(f"{cell} could mean {plain} or {decimal}. Write one of those.")
    return plain_number(cell) if is_number(cell) else cell
