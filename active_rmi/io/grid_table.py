"""A frame as text: a grid of numbers, or a list of cells under the names of its coordinates and fields."""

import csv
import math
from pathlib import Path

import numpy as np

from active_rmi.data.fields import Layout
from active_rmi.data.observation import UNNAMED
from active_rmi.errors import InputError
from active_rmi.io.cells import SPREADSHEET_ERROR, THOUSANDS_OR_DECIMAL, plain_number, with_units
from active_rmi.io.table import (
    Line,
    data_lines,
    is_remark,
    read_text,
)

WORDS = {"true": 1.0, "false": 0.0} | dict.fromkeys(("", "na", "n/a", "null", "none", "-", "--"), math.nan)
MAX_CELLS = 20_000_000


def read_grid(source: Path, layout: Layout) -> dict[str, np.ndarray]:
    """An empty cell is a hidden one. Titles above the numbers, and remarks after a #, are passed over."""
    lines = _lines(source)
    known = {name.casefold(): name for name in (*layout.names, *"xyz", "mask")}
    for index, (_, cells) in enumerate(lines[:100]):
        headings = [known.get(with_units(cell.lstrip("# "))[0].casefold()) for cell in cells]
        if _heads_a_list(headings, cells, layout):
            body = data_lines(source, lines[index + 1 :], cells, labelled=not headings[0])
            return _listed(source, headings, cells, body, layout)
    lines = [line for line in lines if not is_remark(line[1])]
    while lines and not _holds_numbers(lines[0][1]):
        del lines[0]
    if len(layout.domain.shape) not in (1, 2):
        raise InputError(f"{source} needs a line of headings that names the coordinates and a field.")
    while len(lines) > _rows_and_columns(layout)[0] and not any(lines[0][1]):  # the gap below a title
        del lines[0]
    return _gridded(source, lines, layout)


def _heads_a_list(headings: list[str | None], cells: list[str], layout: Layout) -> bool:
    if not layout.domain.shape:
        return bool(set(headings) & set(layout.names))
    return "x" in headings and len(cells) > 1 and not all(map(_is_number, cells[1:]))


def _rows_and_columns(layout: Layout) -> tuple[int, int]:
    return (1, *layout.domain.shape)[-2], layout.domain.shape[-1]


def _lines(source: Path) -> list[Line]:
    text = [(number, line) for number, line in enumerate(read_text(source).split("\n"), 1) if line.strip()]
    data = [line for _, line in text if not line.lstrip().startswith("#")] or [""]
    separator = next((s for s in "\t;|," if 2 * sum(s in line for line in data) > len(data)), " ")
    try:
        rows = csv.reader((line for _, line in text), delimiter=separator, skipinitialspace=True)
        cells = [[cell.strip() for cell in row if cell or separator != " "] for row in rows]
        # numpy.savetxt puts "# " before its headings.
        cells = [row[1:] if row[:1] == ["#"] and "x" in row else row for row in cells]
        return [(number, row) for (number, _), row in zip(text, cells, strict=True) if row]
    except (csv.Error, ValueError) as error:
        raise InputError(f"{source} is not a table: a quote is left open, or a cell is too long.") from error


def _gridded(source: Path, lines: list[Line], layout: Layout) -> dict[str, np.ndarray]:
    rows, columns = _rows_and_columns(layout)
    bare = not lines or (len(lines), len(lines[0][1])) == (rows, columns)
    if labelled := not bare and not _is_number(lines[0][1][0]):
        lines[0][1][0] = ""
    if not lines or np.isnan(grid := _matrix(source, lines)).all():
        raise InputError(f"{source} holds no grid of numbers, and no headings that name x and a field.")
    if rows == 1 and grid.shape[1] == 1:
        grid = grid.T
    if grid.shape == (rows + 1, columns) and np.array_equal(grid[0], np.arange(columns)):
        grid = grid[1:]  # as pandas heads the columns
    # Spreadsheets leave empty rows and columns at the ends.
    empty = np.isnan(grid)
    height, width = (1 + np.flatnonzero(~empty.all(axis=axis)).max() for axis in (1, 0))
    if height <= rows <= len(grid) and width <= columns <= grid.shape[1] and not labelled:
        return {UNNAMED: grid[:rows, :columns]}
    grid = grid[:height, :width]
    x, y = grid[0, 1:], grid[1:, 0]
    if rows == 1 or not (empty[0, 0] and np.isfinite([*x, *y]).all()):
        return {UNNAMED: grid}
    counted = all(np.array_equal(axis, np.arange(len(axis))) for axis in (x, y))  # as pandas labels them
    return {UNNAMED: grid[1:, 1:]} | ({} if counted else {"x": x, "y": y})


def _listed(
    source: Path, headings: list[str | None], written: list[str], lines: list[Line], layout: Layout
) -> dict[str, np.ndarray]:
    axes = list(layout.domain.axes or "xyz"[: layout.domain.coordinates.shape[1]])
    if twice := [name for name in headings if name and headings.count(name) > 1]:
        raise InputError(f"{source} has the column {twice[0]} twice.")
    others = [index for index, name in enumerate(headings) if not name and written[index]]
    if not set(headings) & set(layout.names) and len(others) == 1:
        headings[others[0]] = UNNAMED
    if not (lines and set(axes) <= set(headings) and set(headings) - {None, *"xy", *axes}):
        raise InputError(f"{source} needs rows of numbers under the headings {', '.join(axes)} and a field.")
    for number, cells in lines:
        if any(cells[len(headings) :]):
            raise InputError(
                f"{source}, line {number}: {len(cells)} values under {len(headings)} headings. "
                "With decimal commas, separate the columns with semicolons."
            )
    used = {name: index for index, name in enumerate(headings) if name is not None}
    picked = [(number, [[*cells, ""][min(i, len(cells))] for i in used.values()]) for number, cells in lines]
    numbers = _matrix(source, picked)
    filled = ~np.isnan(numbers).all(axis=1)
    columns = dict(zip(used, numbers[filled].T, strict=True))
    for axis in axes:
        if len(unplaced := np.flatnonzero(filled)[~np.isfinite(columns[axis])]):
            raise InputError(f"{source}, line {lines[unplaced[0]][0]}: {axis} must be a finite number.")
    if not layout.domain.axes:
        values = {name: column for name, column in columns.items() if name not in axes}
        return values | ({"points": np.column_stack([columns[axis] for axis in axes])} if axes else {})
    coordinates, places = zip(*(np.unique(columns[name], return_inverse=True) for name in axes), strict=True)
    shape = tuple(map(len, coordinates))
    if math.prod(shape) > MAX_CELLS:
        raise InputError(
            f"{source} lists scattered points. Put them on a grid of at most {MAX_CELLS:,} cells."
        )
    if len(np.unique(np.ravel_multi_index(places, shape))) < filled.sum():
        raise InputError(f"{source} lists a cell twice. Give one frame, with one row for each cell.")
    arrays = dict(zip(axes, coordinates, strict=True))
    for name in columns.keys() - ({*"xyz"} - set(layout.names)):
        arrays[name] = np.full(shape, 1.0 if name == "mask" else np.nan)
        arrays[name][places] = columns[name]
    return arrays


def _matrix(source: Path, lines: list[Line]) -> np.ndarray:
    width = len(lines[0][1])
    commas = [cell for _, cells in lines for cell in cells if "," in cell]
    if commas and all(map(THOUSANDS_OR_DECIMAL.fullmatch, commas)):
        raise InputError(
            f"{source}: {commas[0]} could be in thousands or a decimal. Use decimal points alone."
        )
    for number, cells in lines:
        if len(cells) < width or any(cells[width:]):
            raise InputError(f"{source}, line {number} has {len(cells)} values, but the first has {width}.")
    try:
        return np.array([[_number(cell) for cell in cells[:width]] for _, cells in lines])
    except ValueError as error:
        number, cell = next((n, cell) for n, cells in lines for cell in cells if not _is_number(cell))
        raise InputError(
            f"{source}, line {number}: {cell!r} is not a number. Leave a missing value empty, or write NaN."
        ) from error


def _number(cell: str) -> float:
    if cell.lower() in WORDS or SPREADSHEET_ERROR.fullmatch(cell):
        return WORDS.get(cell.lower(), math.nan)
    return float(plain_number(cell))


def _is_number(cell: str) -> bool:
    try:
        _number(cell)
    except ValueError:
        return False
    return True


def _holds_numbers(cells: list[str]) -> bool:
    """Its first cell may be the label in a corner."""
    return _is_number(cells[0]) if not any(cells[1:]) else all(map(_is_number, cells[1:]))
