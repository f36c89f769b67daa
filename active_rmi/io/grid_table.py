"""An observation as text: a grid of numbers, or rows under the names of the time, coordinates and fields."""

import math
from pathlib import Path

import numpy as np

from active_rmi.data.fields import Layout
from active_rmi.data.observation import UNNAMED
from active_rmi.errors import InputError
from active_rmi.io.cells import (
    SPREADSHEET_ERROR,
    Line,
    check_commas,
    plain_number,
    split_lines,
    units_closed_up,
    with_units,
)
from active_rmi.io.table import data_lines, is_remark, read_text

WORDS = {"true": 1.0, "false": 0.0} | dict.fromkeys(("", "na", "n/a", "null", "none", "-", "--"), math.nan)
MAX_CELLS = 20_000_000


def read_grid(source: Path, layout: Layout) -> dict[str, np.ndarray]:
    """An empty cell is a hidden one. Titles above the numbers, and remarks after a #, are passed over."""
    lines = _lines(source)
    known = {"time": "t"} | {name.casefold(): name for name in (*layout.names, *"txyz", "mask")}
    for index, (_, cells) in enumerate(lines[:100]):
        headings = [known.get(with_units(cell.lstrip("# "))[0].casefold()) for cell in cells]
        if _heads_a_list(headings, cells, layout):
            body = data_lines(source, lines[index + 1 :], cells, labelled=not headings[0])
            return _listed(source, headings, cells, body, layout)
    lines = [line for line in lines if not is_remark(line[1])]
    while lines and not _holds_numbers(lines[0][1]):
        del lines[0]
    if not layout.domain.shape and len(lines) > 1 and len(lines[0][1]) == 2:  # a trace with no headings
        return _listed(source, ["t", UNNAMED], ["", ""], lines, layout)
    if len(layout.domain.shape) not in (1, 2):
        raise InputError(f"{source} needs a line of headings that names the coordinates and a field.")
    while len(lines) > _rows_and_columns(layout)[0] and not any(lines[0][1]):  # the gap below a title
        del lines[0]
    return _gridded(source, lines, layout)


def _heads_a_list(headings: list[str | None], cells: list[str], layout: Layout) -> bool:
    if not layout.domain.shape:
        # A title may mention a field or the time, among other words.
        named = set(headings) & {"t", *layout.names}
        return bool(named) and (
            len(named) > 1 or len(cells) <= 2 or ("t" not in named and not is_remark(cells))
        )
    return "x" in headings and len(cells) > 1 and not all(map(_is_number, cells[1:]))


def _rows_and_columns(layout: Layout) -> tuple[int, int]:
    return (1, *layout.domain.shape)[-2], layout.domain.shape[-1]


def _lines(source: Path) -> list[Line]:
    text = read_text(source).split("\n")
    data = [line for line in text if line.strip() and not line.lstrip().startswith("#")] or [""]
    separator = next((s for s in "\t;|," if 2 * sum(s in line for line in data) > len(data)), " ")
    try:
        lines = split_lines(map(units_closed_up, text), separator)
    except ValueError as error:
        raise InputError(f"{source}, {error}.") from error
    return [(number, _unmarked(cells)) for number, cells in lines if text[number - 1].strip()]


def _unmarked(cells: list[str]) -> list[str]:
    """numpy.savetxt puts "# " before its headings. It stays, and is passed over, if they are a remark."""
    return [f"# {cells[1]}", *cells[2:]] if cells[0] == "#" and len(cells) > 1 else cells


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
    if not (lines and set(axes) <= set(headings) and set(headings) - {None, *"txy", *axes}):
        wanted = ", ".join(axes) or "t"
        raise InputError(f"{source} needs rows of numbers under the headings {wanted} and a field.")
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
    if len(np.unique(columns.get("t", 0))) < 2:  # a frame's own time is given apart
        columns.pop("t", None)
    timed = ["t"] * ("t" in columns)
    for axis in (*timed, *axes):
        if len(unplaced := np.flatnonzero(filled)[~np.isfinite(columns[axis])]):
            raise InputError(f"{source}, line {lines[unplaced[0]][0]}: {axis} must be a finite number.")
    if not axes:
        return columns
    keys = {axis: columns[axis] for axis in (*timed, *layout.domain.axes)}
    if not layout.domain.axes:
        keys["points"] = np.column_stack([columns[axis] for axis in axes])
    fields = {name: v for name, v in columns.items() if name in layout.names or name not in (*"txyz",)}
    return _pivoted(source, keys, fields) if timed or layout.domain.axes else keys | fields


def _pivoted(
    source: Path, keys: dict[str, np.ndarray], fields: dict[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """Each field with an axis for each key. What no row gives is hidden."""
    ticks, places = zip(*(np.unique(key, axis=0, return_inverse=True) for key in keys.values()), strict=True)
    if math.prod(shape := tuple(map(len, ticks))) > MAX_CELLS:
        raise InputError(
            f"{source} lists scattered points. Put them on a grid of at most {MAX_CELLS:,} cells."
        )
    if len(np.unique(np.ravel_multi_index(places, shape))) < len(places[0]):
        raise InputError(f"{source} lists a cell twice. Give one row for each cell, and each time t.")
    arrays = dict(zip(keys, ticks, strict=True))
    for name, values in fields.items():
        arrays[name] = np.full(shape, 1.0 if name == "mask" else np.nan)
        arrays[name][places] = values
    return arrays


def _matrix(source: Path, lines: list[Line]) -> np.ndarray:
    width = len(lines[0][1])
    try:
        check_commas(cell for _, cells in lines for cell in cells)
    except ValueError as error:
        raise InputError(f"{source}: {error}.") from error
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
