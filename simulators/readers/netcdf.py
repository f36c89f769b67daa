"""Reads NetCDF with xarray, by the names of its dimensions."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import xarray

from active_rmi.data.arrays import MOST_COMPONENTS, WithUnits
from active_rmi.data.output import Output
from active_rmi.errors import OutputError
from active_rmi.simulators.readers.choosing import chosen

AXES = {"time": "t", "lon": "x", "longitude": "x", "lat": "y", "latitude": "y"} | {a: a for a in "txyz"}
MESH = ("points", "cells")


def read(files: list[Path], output: Output, renamed: Mapping[str, str]) -> WithUnits:
    """Several files are one history. `renamed` may also say which dimensions are t, x, y and z."""
    axes = {theirs: name for name, theirs in renamed.items() if name in AXES.values()}
    fields = {name: theirs for name, theirs in renamed.items() if theirs not in axes}
    parts = [_opened(file, axes, output, fields) for file in files]
    if len(parts) > 1 and "t" not in parts[0].coords:
        raise OutputError(
            f"{files[0].name} has no time, so the files make no series: choose one with reader_options.file"
        )
    data = parts[0] if len(parts) == 1 else xarray.concat(parts, "t", data_vars="all", join="exact")
    nodes = [data[name].dims[0] for name in MESH if name in data]
    arrays: dict[str, Any] = {name: data[name].values for name in MESH if name in data}
    for name, variable in data.data_vars.items():
        if "t" in data.dims and "t" not in variable.dims:
            variable = variable.expand_dims(t=data.sizes["t"])
        known = [axis for axis in (*"tzyx", *nodes) if axis in variable.dims]
        others = [axis for axis in variable.dims if axis not in known and variable.sizes[axis] > 1]
        if others and (
            len(others) > 1
            or not known
            or variable.sizes[others[0]] > MOST_COMPONENTS
            or _is_an_axis(data, others[0])
        ):
            raise OutputError(
                f"{name} lies along {others[0]}, which is none of t, x, y and z. If it is one of them, say "
                f'so, as in reader_options.fields = {{ z = "{others[0]}" }}'
            )
        values = variable.transpose(*known, *others, ...).values.reshape(
            [data.sizes[a] for a in (*known, *others)]
        )
        # A NaN is a hole where a fill value became one. Otherwise the run may have blown up.
        fills = [variable.encoding.get(key, np.nan) for key in ("_FillValue", "missing_value")]
        masked = not all(np.isnan(fill).all() for fill in fills) or not ("t" in known and len(values) > 1)
        arrays[str(name)] = np.ma.masked_where(np.isnan(values), values, copy=False) if masked else values
    for axis in "txyz":
        if axis in data.dims and (axis in data.coords or not output.span(axis)):
            arrays[axis] = data[axis].values
    return WithUnits(
        arrays, {name: str(data[name].attrs["units"]) for name in arrays if data[name].attrs.get("units")}
    )


def _is_an_axis(data: xarray.Dataset, dimension: Any) -> bool:
    """A vector's components are counted or named, and not measured."""
    return dimension in data.coords and data[dimension].dtype.kind == "f"


def _opened(file: Path, axes: Mapping[str, str], output: Output, fields: Mapping[str, str]) -> xarray.Dataset:
    try:
        with xarray.open_dataset(
            file, decode_times=False, decode_timedelta=False, decode_coords="all"
        ) as data:
            return _named(data, axes, output, fields).load()
    except OutputError:
        raise
    except (OSError, ValueError) as error:
        raise OutputError(
            f"{file.name} is damaged, or is not NetCDF: {str(error).partition('.')[0][:200]}"
        ) from error


def _named(
    data: xarray.Dataset, axes: Mapping[str, str], output: Output, fields: Mapping[str, str]
) -> xarray.Dataset:
    if "estimated_error" in data.attrs:
        raise OutputError("it is a prediction, not a simulation")
    names = {}
    for name in dict.fromkeys([*data.dims, *(key for key in data.variables if not data[key].dims)]):
        declared = str(data[name].attrs.get("axis", "")).lower()
        axis = axes.get(str(name)) or AXES.get(str(name).lower()) or AXES.get(declared)
        if axis and (name in data.dims or axis == "t"):
            names[name] = axis
    if len(set(names.values())) < len(names):
        raise OutputError(
            f"its dimensions {', '.join(map(str, names))} name an axis twice, as a staggered grid's do"
        )
    data = data.rename({name: axis for name, axis in names.items() if name != axis})
    data = data.set_coords([name for name in (*MESH, "t") if name in data.data_vars])
    spans = {
        str(name): sum(size > 1 for size in v.shape)
        for name, v in data.data_vars.items()
        if v.dtype.kind in "fiu"
    }
    places = {name: {*data[name].dims} & {*"txyz"} for name in spans}
    fullest = max(places.values(), key=len, default=set())
    usual = [name for name in spans if places[name] == fullest and (spans[name] or not any(spans.values()))]
    wanted = chosen(spans, usual, output, fields)
    kept = data[list(wanted.values())].assign_coords({name: data[name] for name in MESH if name in data})
    return kept.rename({theirs: name for name, theirs in wanted.items() if name != theirs})
