"""Finds a run's files in its folder, and reads them in the format that their names say."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from active_rmi.data.arrays import WithUnits
from active_rmi.data.output import Output
from active_rmi.errors import OutputError, needs_extra
from active_rmi.io import professor
from active_rmi.simulators.readers import blueprint

# Within a folder, a file that lists others comes before those that it may list.
VTK = (
    (".pvd",),
    (".xdmf", ".xmf"),
    (".e", ".exo", ".ex2", ".exii"),
    (".foam", "controldict"),
    (".vtm", ".vtmb"),
    (".pvtu", ".pvtp", ".pvti", ".pvtr", ".pvts"),
    (".vtu", ".vtp", ".vti", ".vtr", ".vts", ".vtk"),
)
NETCDF, COLUMNS = ((".nc", ".nc4", ".cdf"),), ((".csv", ".tsv", ".dat", ".txt"),)
NPZ, BLUEPRINT = ((".npz",),), ((".root",),)
FOREIGN = {
    ".silo": "Silo",
    ".cgns": "CGNS",
    ".plt": "Tecplot",
    ".mat": "MATLAB",
    ".odb": "Abaqus",
    ".msh": "Gmsh",
    ".npy": "one array with no names or axes",
    ".xlsx": "a spreadsheet",
    ".bp": "ADIOS",
}
READABLE = (
    "VTK, XDMF, Exodus, OpenFOAM, NetCDF, Blueprint, Professor's HDF5, .npz and columns of text are read by "
    "their names. For anything else, give simulator.reader a function of your own"
)

Arrays = Mapping[str, Any]
Names = Mapping[str, str] | None  # ours, and the file's


def read(workdir: Path, output: Output, file: str | None = None, fields: Names = None) -> Arrays:
    """Whatever the folder holds, or the files that match the pattern `file`."""
    if not file and (own := [*_professor_files(workdir), *workdir.glob("*.npz")]):
        return read_files(own, output, fields)
    # Text beside output that cannot be read is more likely a deck or a log than the result.
    kinds = (*BLUEPRINT, *VTK, *NETCDF, professor.SUFFIXES, FOREIGN, *COLUMNS)
    return read_files(_found(workdir, file, kinds, "file that can be read by its name"), output, fields)


def read_vtk(workdir: Path, output: Output, file: str | None = None, fields: Names = None) -> Arrays:
    return read_files(_found(workdir, file, VTK, "VTK, XDMF, Exodus or OpenFOAM files"), output, fields)


def read_netcdf(workdir: Path, output: Output, file: str | None = None, fields: Names = None) -> Arrays:
    return read_files(_found(workdir, file, NETCDF, "NetCDF file"), output, fields)


def read_columns(workdir: Path, output: Output, file: str | None = None, fields: Names = None) -> Arrays:
    """The `file` may have any name."""
    from active_rmi.simulators.readers import columns

    return columns.read(_only(_found(workdir, file, COLUMNS, "file of columns")), output, fields or {})


def read_npz(workdir: Path, file: str = "*.npz") -> Arrays:
    return _read_npz(_only(_found(workdir, file, NPZ, file)))


def read_professor(workdir: Path, output: Output, file: str | None = None) -> Arrays:
    """`inputs` and `fields` from the one HDF5 file that has them, or that matches the pattern `file`."""
    own = [] if file else _professor_files(workdir)
    found = own or _found(workdir, file, [professor.SUFFIXES], "HDF5 file with inputs and fields")
    return professor.read_file(_only(found), output)


def read_files(files: list[Path], output: Output, fields: Names = None) -> Arrays:
    """One run, from one file or from a series of one kind."""
    first, fields = files[0], fields or {}
    kind = _kind(first)
    if any(kind in group for group in VTK):
        try:
            from active_rmi.simulators.readers import vtk
        except ImportError as error:
            raise needs_extra("vtk", f"Reading {first.name}") from error
        return vtk.read(_series(files), output, fields)
    if kind in NETCDF[0]:
        from active_rmi.simulators.readers import netcdf

        return netcdf.read(list(_series(files)), output, fields)
    if kind in BLUEPRINT[0] or (kind in professor.SUFFIXES and blueprint.holds_a_mesh(first)):
        return blueprint.read_files(files, output, fields)
    if kind in COLUMNS[0]:
        return read_columns(first.parent, output, _escaped(_only(files)), fields)
    if kind in NPZ[0]:
        return _renamed(_read_npz(_only(files)), fields)
    if kind in professor.SUFFIXES or h5py.is_hdf5(first):
        return _renamed(professor.read_file(_only(files), output), fields)
    what = FOREIGN.get(kind, f"of an unknown kind, {kind}")
    raise OutputError(f"{first.name} is {what}. {READABLE}")


def is_output(file: Path) -> bool:
    """Whether its name says that it holds fields, and so cannot be a table of runs."""
    return _kind(file) in FOREIGN.keys() - {".xlsx"} or any(
        _kind(file) in group for group in (*VTK, *NETCDF, *NPZ, *BLUEPRINT)
    )


def _read_npz(file: Path) -> Arrays:
    with np.load(file, allow_pickle=False) as arrays:
        return dict(arrays)


def _renamed(arrays: Arrays, fields: Mapping[str, str]) -> Arrays:
    ours = {theirs: name for name, theirs in fields.items()}
    units = {ours.get(name, name): text for name, text in getattr(arrays, "units", {}).items()}
    return WithUnits({ours.get(name, name): values for name, values in arrays.items()}, units)


def _kind(file: Path) -> str:
    return (file.suffix or file.name).lower()


def _escaped(file: Path) -> str:
    return re.sub(r"[*?[]", r"[\g<0>]", file.name)


def _found(workdir: Path, pattern: str | None, kinds: Any, sought: str) -> list[Path]:
    """The files that match the pattern, or else those of the first kind of which there are any."""
    files = [file for file in workdir.glob(pattern or "**/*") if file.is_file() and file.name[0] != "."]
    for group in [None] if pattern else kinds:
        if found := [file for file in files if not group or _kind(file) in group]:
            return professor.in_natural_order(found)
    others = ", ".join(file.name for file in professor.in_natural_order(files)[:3])
    raise OutputError(f"the run left no {pattern or sought}" + f", but {others}. {READABLE}" * bool(others))


def _series(files: list[Path]) -> dict[Path, float | None]:
    """Each file's number, where several differ in that alone."""
    if len(files) == 1:
        return {files[0]: None}
    parts = [re.split(r"(\d+(?:\.\d+)?(?:[eE][-+]\d+)?)", str(file)) for file in files]
    alike = all(own[::2] == parts[0][::2] for own in parts)
    varying = {column for column in zip(*parts, strict=True) if len(set(column)) > 1} if alike else set()
    if len({tuple(map(float, column)) for column in varying}) != 1:
        other = next(
            (file for file, own in zip(files, parts, strict=True) if own[::2] != parts[0][::2]), files[-1]
        )
        raise OutputError(
            f"the run left both {files[0].name} and {other.name}, which are not one numbered series: "
            "name the file that lists them, or choose with reader_options.file"
        )
    return {file: number for number, file in sorted(zip(map(float, varying.pop()), files, strict=True))}


def _professor_files(workdir: Path) -> list[Path]:
    files = (file for file in workdir.rglob("*") if file.suffix.lower() in professor.SUFFIXES)
    return sorted(filter(professor.has_inputs, files))


def _only(files: list[Path]) -> Path:
    if len(files) > 1:
        raise OutputError(
            f"the run left both {files[0].name} and {files[1].name}: choose one with reader_options.file"
        )
    return files[0]
