"""The cells of a text table, as spreadsheets, solvers and people write them."""

import csv
import re
from collections.abc import Iterable

SPREADSHEET_ERROR = re.compile(r"#(\w[\w/]*[!?]|N/?[AVD])")
THOUSANDS_OR_DECIMAL = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
IN_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+\.\d*|[+-]?[1-9]\d{0,2}(,\d{3}){2,}")
GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.\s]\d{3})+,\d+")  # as in 1.500,5
FORTRAN_EXPONENT = re.compile(r"(?<=[\d.])[dD](?=[-+]\d|\d+\b(?![.\w]))")
UNITS = re.compile(r"(.+?)\s*[(\[]([^\[\]]*)[)\]]")

Line = tuple[int, list[str]]  # its number, and its cells


def split(line: str, separator: str) -> list[str]:
    return next((cells for _, cells in split_lines([line.strip("\r\n")[:100_000]], separator)), [])


def split_lines(lines: Iterable[str], separator: str, first: int = 1) -> list[Line]:
    """A space stands for any run of spaces and tabs. It raises ValueError, whose text names the line."""
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        return [(first - 1 + reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise ValueError(f"line {first - 1 + reader.line_num}: {error}") from error


def split_headings(line: str, separator: str) -> list[str]:
    return split(units_closed_up(line) if separator in " \t" else line, separator)


def units_closed_up(line: str) -> str:
    """Between spaces, units in brackets belong to the name before them."""
    return re.sub(r"(?<=\w) +(?=[(\[])", "", line)


def check_commas(cells: Iterable[str]) -> bool:
    """Whether any of these numbers has a comma. It raises ValueError if none shows what the commas mean."""
    commas = [cell for cell in cells if "," in cell]
    if commas and all(map(THOUSANDS_OR_DECIMAL.fullmatch, commas)):
        raise ValueError(f"{commas[0]} could be in thousands or a decimal. Use decimal points alone")
    return bool(commas)


def plain_number(cell: str) -> str:
    """As Python reads it. A lone comma is taken for a decimal point."""
    cell = FORTRAN_EXPONENT.sub("e", cell.replace("−", "-"))
    if GROUPED.fullmatch(cell):
        cell = re.sub(r"[.\s]", "", cell)
    return cell.replace(",", "" if IN_THOUSANDS.fullmatch(cell) else ".")


def is_number(cell: str) -> bool:
    try:
        float(plain_number(cell))
    except ValueError:
        return False
    return True


def with_units(heading: str) -> tuple[str, str]:
    """The name and the units in a heading such as "b (cm)"."""
    found = UNITS.fullmatch(heading)
    return (found[1], found[2].strip()) if found else (heading, "")
