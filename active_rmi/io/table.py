"""CSV files of points, as spreadsheets and people save them."""

import csv
import io
import logging
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from active_rmi.data.space import Params, Space
from active_rmi.errors import InputError

MAX_BYTES = 20_000_000
SEPARATORS = ",;\t| "
SPREADSHEET_ERROR = re.compile(r"#(\w[\w/]*[!?]|N/?[AVD])")
THOUSANDS_OR_DECIMAL = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
NUMBERED = re.compile(r"# ?\d+")
SUMMARY = re.compile(r"((grand |sub-?)?totals?|sum|mean|average|avg)[.:]?", re.IGNORECASE)
NO_FAILURE = re.compile(r"-*|[–—]|0([.,]0*)?|false|f|no?|none|null|nil|nan|#?n/?a|<na>|ok", re.IGNORECASE)
FAILURE_HEADING = "failure"

Line = tuple[int, list[str]]  # its number, and its cells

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
    """The rows below the first line that names every parameter."""
    lines = io.StringIO(read_text(source)).readlines()
    start, separator, headings = _find_header(source, lines, space)
    columns = [space.resolve_name(heading) for heading in headings]
    if twice := [name for name in space.names if columns.count(name) > 1]:
        raise InputError(f"{source}, line {start + 1}: the column {twice[0]} is given twice.")
    reader = csv.reader(lines[start + 1 :], delimiter=separator, skipinitialspace=True)
    try:
        records = [(start + 1 + reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise InputError(f"{source}, line {start + 1 + reader.line_num}: {error}.") from error
    records = data_lines(source, records, headings, labelled=not columns[0])
    numbers = [cell for _, cells in records for name, cell in zip(columns, cells, strict=False) if name]
    decimal_commas = any("," in cell and not THOUSANDS_OR_DECIMAL.fullmatch(cell) for cell in numbers)
    rows = []
    for line, cells in records:
        try:
            if any(cells[len(headings) :]):
                raise InputError(
                    f"{len(cells)} values under {len(headings)} headings. "
                    "With decimal commas, separate the columns with semicolons."
                )
            filled = list(zip(columns, headings, cells, strict=False))
            params = space.parse({name: _number(cell, decimal_commas) for name, _, cell in filled if name})
        except InputError as error:
            raise InputError(f"{source}, line {line}: {error}") from error
        rows.append(Row(line, params, {heading.lower(): cell for name, heading, cell in filled if not name}))
    if not rows:
        raise InputError(f"{source} has no rows below its headings.")
    return rows


def data_lines(source: Path, lines: list[Line], headings: list[str], *, labelled: bool) -> list[Line]:
    """Without blank lines, repeated headings, remarks and totals. A `labelled` first column holds no data."""
    lines = [(number, cells) for number, cells in lines if any(cells) and cells != headings]
    # Among rows that are numbered 1, 2, 4, the row #3 has been commented out.
    hash_labels = labelled and not any(cells[0].isdecimal() for _, cells in lines)
    kept = []
    for number, cells in lines:
        label = next((cell for cell in cells if cell[:1].isalpha()), "")
        if is_remark(cells) and not (hash_labels and NUMBERED.fullmatch(cells[0]) and any(cells[1:])):
            continue
        if SUMMARY.fullmatch(label):
            log.warning(f"{source}, line {number} is passed over, since {label!r} marks a summary.")
        else:
            kept.append((number, cells))
    return kept


def _find_header(source: Path, lines: list[str], space: Space) -> tuple[int, str, list[str]]:
    for index, line in enumerate(lines[:100]):
        heading_line = line[:100_000].removeprefix("#")  # as numpy.savetxt writes it
        for separator in SEPARATORS:
            cells = next(csv.reader([heading_line], delimiter=separator, skipinitialspace=True), [])
            headings = [cell.strip() for cell in cells]
            named = [space.resolve_name(heading) for heading in headings]
            # Split at spaces, a title such as "Points in b q s" would pass for headings.
            if set(space.names) <= set(named) and (
                separator != " " or len(list(filter(None, headings))) == space.dimension
            ):
                return index, ";" if len(headings) == 1 else separator, headings
    raise InputError(f"{source} has no line of headings that names {', '.join(space.names)}.")


def is_remark(cells: list[str]) -> bool:
    return cells[0].startswith("#") and not SPREADSHEET_ERROR.fullmatch(cells[0])


def _number(cell: str, decimal_commas: bool) -> str:
    if THOUSANDS_OR_DECIMAL.fullmatch(cell) and not decimal_commas:
        plain, decimal = cell.replace(",", ""), cell.replace(",", ".")
        raise InputError(f"{cell} could mean {plain} or {decimal}. Write one of those.")
    return cell.replace("−", "-").replace(",", ".", 1) if "." not in cell else cell.replace("−", "-")
