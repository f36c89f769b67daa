"""Writes a run or a prediction in the format that the file's name says: HDF5, NetCDF, or ParaView's."""

import importlib.util
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from active_rmi.data.fields import Fields, Layout, Prediction
from active_rmi.errors import InputError, needs_extra
from active_rmi.io.atomic import publishing
from active_rmi.io.professor import SUFFIXES
from active_rmi.io.runfile import write_run

NETCDF, PARAVIEW = ".nc", ".pvd"


def check_writable(file: Path, layout: Layout | None = None) -> None:
    """Refuse what can be known not to work, before any time is spent."""
    suffix = file.suffix.lower()
    if re.fullmatch(r"\.[a-z][a-z\d]{0,6}", suffix) and suffix not in (*SUFFIXES, NETCDF, PARAVIEW):
        raise InputError(
            f"{file}: {file.suffix} cannot be written. Name an HDF5 file (.h5), NetCDF (.nc), a series for "
            "ParaView (.pvd), a picture (.png, .pdf, .svg) or an animation (.gif)."
        )
    if suffix == PARAVIEW and not importlib.util.find_spec("pyvista"):
        raise needs_extra("vtk", f"Writing {file.name}")
    if suffix == PARAVIEW and layout and not layout.domain.shape:
        raise InputError(f"{file}: these fields have no space for ParaView to show. Name a .nc or .h5 file.")


def write_fields(
    target: Path | str,
    fields: Fields,
    *,
    params: Mapping[str, float | str] | None = None,
    units: Mapping[str, str] | None = None,
) -> None:
    """Write a run or a prediction. Each file appears whole.

    Args:
        target: Ends in .h5, .nc or .pvd. The frames of the last go in a folder beside it, `<name>_frames`.
        fields: What `simulate` or `predict` gave.
        params: A run's point. A prediction has its own.
        units: By name, in place of any that the fields carry.
    """
    file = Path(target).expanduser()
    check_writable(file, fields.layout)
    point = dict(fields.params if isinstance(fields, Prediction) else params or {})
    if file.suffix.lower() not in (NETCDF, PARAVIEW):
        write_run(file, point, fields, units or {})
        return
    fields = replace(fields, layout=fields.layout.with_units(units or {}))
    if file.suffix.lower() == PARAVIEW:
        from active_rmi.io.paraview import write_series

        write_series(file, fields, point | fields.attributes)
    else:
        with publishing(file) as draft:
            fields.to_xarray().assign_attrs(point).to_netcdf(draft, engine="h5netcdf")
