"""Reads columns of text, such as a probe's trace: one of times or positions, and one for each field."""

import io
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas

from active_rmi.data.arrays import WithUnits
from active_rmi.data.output import Output
from active_rmi.errors import OutputError
from active_rmi.io.cells import (
    FORTRAN_EXPONENT,
    SPREADSHEET_ERROR,
    check_commas,
    is_number,
    plain_number,
    split,
    split_headings,
    with_units,
)
from active_rmi.io.table import read_text
from active_rmi.simulators.readers.choosing import chosen

AXES = {"t": "t", "time": "t", "x": "x", "y": "y", "z": "z"}
SEPARATORS, TITLE_LINES = "\t;|, ", 200
REMARKS = "#%!"


def read(file: Path, output: Output, renamed: Mapping[str, str]) -> WithUnits:
    """With no heading that names an axis, the first column is the time."""
    lines = FORTRAN_EXPONENT.sub("e", read_text(file)).replace("−", "-").splitlines()
    start, separator = _first_row(file, lines)
    table = _numbers(file, lines, start, separator)
    used = np.flatnonzero(~np.isnan(table[0]))
    headings, units = _headings(lines[:start], separator, used, table.shape[1])
    table = table[:, used]
    if not headings:
        listed = output.fields if output.fields and len(output.fields) == table.shape[1] - 1 else None
        headings = ["t", *(listed or (f"column_{place}" for place in range(2, table.shape[1] + 1)))]
    ours = {theirs: name for name, theirs in renamed.items() if name in AXES}
    names = [ours.get(heading) or AXES.get(heading.lower(), heading) for heading in headings]
    names[0] = names[0] if {"t", "x"} & set(names) or len(table) == 1 else "t"
    if len(set(names)) < len(names):
        raise OutputError(f"{file.name} has the column {next(n for n in names if names.count(n) > 1)} twice")
    columns, given_units = dict(zip(names, table.T, strict=True)), dict(zip(names, units, strict=False))
    # Beside times that never repeat, x and y are where something went, and not axes.
    is_trace = "t" in columns and (len(np.unique(columns["t"])) > len(table) / 2 or "x" not in columns)
    axes = ["t"] if is_trace else [axis for axis in "tzyx" if axis in columns]
    offered = {f"position_{name}" if name in AXES else name: name for name in names if name not in axes}
    renamed = {name: theirs for name, theirs in renamed.items() if name not in AXES}
    sources = {name: offered[theirs] for name, theirs in chosen(offered, offered, output, renamed).items()}
    arrays = _arranged(
        file, {axis: columns[axis] for axis in axes}, {n: columns[s] for n, s in sources.items()}
    )
    return WithUnits(
        arrays, {name: text for name in arrays if (text := given_units.get(sources.get(name, name)))}
    )


def _first_row(file: Path, lines: list[str]) -> tuple[int, str]:
    """A row that is only partly numbers counts, so that one with a fault is not taken for a title."""
    for index, line in enumerate(lines[:TITLE_LINES]):
        options = {separator: list(filter(None, split(line, separator))) for separator in SEPARATORS}
        shares = {
            sep: np.mean(list(map(is_number, cells))) for sep, cells in options.items() if len(cells) > 1
        }
        if shares and not _is_remark(line):
            best = max(shares, key=shares.__getitem__)
            if shares[best] > 0.5 or (shares[best] == 0.5 and (best != " " or is_number(options[best][0]))):
                return index, best
    raise OutputError(f"{file.name} holds no row of two or more numbers in its first {TITLE_LINES} lines")


def _is_remark(line: str) -> bool:
    return line.lstrip()[0] in REMARKS and not SPREADSHEET_ERROR.match(line.lstrip())


def _numbers(file: Path, lines: list[str], start: int, separator: str) -> np.ndarray:
    # A restart may write the headings again.
    above = set(lines[:start])
    kept = [
        (n, line)
        for n, line in enumerate(lines[start:], start + 1)
        if line.strip(f" \t{separator}") and not _is_remark(line) and line not in above
    ]
    text = "\n".join(line for _, line in kept)
    try:
        commas = separator != "," and check_commas(re.findall(r"[-+]?[\d.]*,[\d.,]*", text))
        table = pandas.read_csv(
            io.StringIO(text),
            sep=r"\s+" if separator in " \t" else separator,
            header=None,
            decimal="," if commas else ".",
            skipinitialspace=True,
        )
    except pandas.errors.ParserError as error:
        raise OutputError(f"{file.name} has rows of differing lengths below line {start + 1}") from error
    except ValueError as error:
        raise OutputError(f"{file.name}: {error}") from error
    for name in table.select_dtypes(exclude="number"):
        table[name] = pandas.to_numeric(table[name].astype(str).map(plain_number, "ignore"), errors="coerce")
    numbers = table.to_numpy(float)
    used = ~np.isnan(numbers).all(axis=0)  # the others are empty, or hold labels
    if len(bad := np.flatnonzero(~np.isfinite(numbers[:, used]).all(axis=1))):
        number, line = kept[bad[0]]
        raise OutputError(
            f"{file.name}, line {number}: {line.strip()[:80]!r} is not {used.sum()} finite numbers"
        )
    return numbers


def _headings(lines: list[str], separator: str, used: np.ndarray, count: int) -> tuple[list[str], list[str]]:
    """The name and units of each `used` column, from the lines above the numbers that have as many cells."""
    rows = []
    for line in (line.lstrip(f" {REMARKS}") for line in lines):
        options = (split_headings(line, own) for own in (separator, *SEPARATORS))
        fitting = (
            cells for cells in options if len(cells) > used[-1] and not any(cells[count:]) and any(cells)
        )
        rows += [[cells[place] for place in used] for cells in fitting][:1]
    whole = [place for place, row in enumerate(rows) if all(row)]
    if not whole:
        return [], []
    named = [place for place in whole if any(with_units(cell)[0].lower() in AXES for cell in rows[place])]
    place = (named or whole)[-1]
    names, units = map(list, zip(*map(with_units, rows[place]), strict=True))
    below = [cell.strip("()[]-") for row in rows[place + 1 : place + 2] for cell in row]
    return names, below or units


def _arranged(
    file: Path, axes: dict[str, np.ndarray], fields: dict[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """Rows that fill a grid give one. Others are a cloud of points."""
    if len(axes) <= 1:
        return axes | fields if axes else {name: values[0] for name, values in fields.items()}
    ticks, places = zip(*(np.unique(column, return_inverse=True) for column in axes.values()), strict=True)
    shape, rows = tuple(map(len, ticks)), len(places[0])
    if (
        np.prod(shape, dtype=float) == rows
        and len(np.unique(order := np.ravel_multi_index(places, shape))) == rows
    ):
        return dict(zip(axes, ticks, strict=True)) | {
            n: v[order.argsort()].reshape(shape) for n, v in fields.items()
        }
    if "t" in axes:
        raise OutputError(f"{file.name} must have one row for each of the same places at each time")
    return {"points": np.column_stack(list(axes.values())[::-1])} | fields
