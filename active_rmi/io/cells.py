"""The cells of a text table, as spreadsheets, solvers and people write them."""

import csv
import re

SPREADSHEET_ERROR = re.compile(r"#(\w[\w/]*[!?]|N/?[AVD])")
THOUSANDS_OR_DECIMAL = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
IN_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+\.\d*|[+-]?[1-9]\d{0,2}(,\d{3}){2,}")
FORTRAN_EXPONENT = re.compile(r"(?<=[\d.])[dD](?=[-+]\d|\d+\b(?![.\w]))")
UNITS = re.compile(r"(.+?)\s*[(\[]([^\[\]]*)[)\]]")


def split(line: str, separator: str) -> list[str]:
    """A space stands for any run of spaces and tabs."""
    line = line.replace("\t", " ").strip() if separator == " " else line.strip("\r\n")
    return [
        cell.strip()
        for cell in next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True), [])
    ]


def plain_number(cell: str) -> str:
    """As Python reads it. A lone comma is taken for a decimal point."""
    cell = FORTRAN_EXPONENT.sub("e", cell.replace("−", "-"))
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
