"""A run's HDF5 file: the layout that LLNL's Professor tools read, with additions for any domain."""

import json
from collections.abc import Mapping
from pathlib import Path
from weakref import WeakValueDictionary

import h5py
import numpy as np

from active_rmi.data.domain import Domain, Grid, Mesh
from active_rmi.data.domain.base import checksum
from active_rmi.data.fields import Fields, Layout, Prediction
from active_rmi.data.space import Params, Space
from active_rmi.io.atomic import publishing
from active_rmi.io.chunks import read_frames, write_frames
from active_rmi.io.hdf5 import reading

# Runs mostly share their mesh, or at least its cells. Each is read and held once.
_meshes: WeakValueDictionary[str, Mesh] = WeakValueDictionary()
_cells: WeakValueDictionary[str, np.ndarray] = WeakValueDictionary()


def write_run(
    target: Path,
    params: Params,
    fields: Fields,
    units: Mapping[str, str],
    space: Space | None = None,
    *,
    exported_from: str = "",
) -> int:
    """Returns its values' checksum.

    A choice is written by its name, and among the numbers by its index in the `space`, or else as -1.
    An export says what it is `exported_from`, and has one dimension as one row, as Professor needs.
    """
    layout = fields.layout
    choices = {name: value for name, value in params.items() if isinstance(value, str)}
    exact = np.array(
        space.numbers(params) if space else list((params | dict.fromkeys(choices, -1)).values()), float
    )
    shape = layout.shape if exported_from else (*layout.shape[:2], *layout.domain.shape)
    with publishing(target) as draft, h5py.File(draft, "w", locking=False) as file:
        with np.errstate(over="ignore"):
            inputs = np.column_stack([np.tile(exact, (len(layout.t), 1)), layout.t])
            file["inputs"] = inputs.astype(np.float32)
        file["parameters"] = exact
        write_layout(file, layout, units)
        file.attrs["parameter_names"] = list(params)
        file.attrs["parameter_choices"] = json.dumps(choices)
        file.attrs["parameter_units"] = [units.get(name, "") for name in params]
        file.attrs["checksum"] = content = write_frames(file, "fields", fields.values.reshape(shape))
        if exported_from:
            file.attrs["exported_from"] = exported_from
        if isinstance(fields, Prediction):
            write_frames(file, "std", fields.std.reshape(shape))
            file.attrs["estimated_error"] = fields.estimated_error
            file.attrs["warnings"] = " ".join(fields.warnings)
    return content


def write_layout(file: h5py.Group, layout: Layout, units: Mapping[str, str]) -> None:
    """The config's `units` are only labels, and may change. The layout's own are part of the run."""
    units = {**layout.units, **units}
    file.attrs["own_units"] = json.dumps(dict(layout.units))
    for name, array in layout.arrays.items():
        file.create_dataset(name, data=array, fletcher32=True).attrs["units"] = units.get(name, "")
    whole = {part: name for name, parts in layout.vectors.items() for part in parts}
    file.attrs["field_names"] = list(layout.names)
    file.attrs["field_units"] = [units.get(name, units.get(whole.get(name, ""), "")) for name in layout.names]
    file.attrs["steady"] = layout.steady
    file.attrs["vectors"] = json.dumps(dict(layout.vectors))
    if isinstance(mesh := layout.domain, Mesh):
        file["points"].attrs["digest"] = mesh.digest
        if mesh.cells is not None:
            file["cells"].attrs.update(digest=checksum("cells", mesh.cells), hold_values=mesh.on_cells)


def layout_in(file: h5py.Group) -> Layout:
    vectors = {name: tuple(parts) for name, parts in json.loads(file.attrs.get("vectors", "{}")).items()}
    steady = bool(file.attrs.get("steady"))
    names = tuple(map(str, file.attrs["field_names"]))
    t, units = np.zeros(1) if steady else file["t"][:], json.loads(file.attrs.get("own_units", "{}"))
    return Layout(names, t, _domain_in(file), steady, vectors, units=units)


def _domain_in(file: h5py.Group) -> Domain:
    if "points" not in file:
        return Grid(**{name: file[name][:] for name in "xyz" if name in file})
    digest = file["points"].attrs["digest"]
    if (mesh := _meshes.get(digest)) is None:
        cells, on_cells = None, False
        if "cells" in file:
            key, on_cells = (file["cells"].attrs[name] for name in ("digest", "hold_values"))
            if (cells := _cells.get(key)) is None:
                cells = _cells[key] = file["cells"][:]
        mesh = _meshes[digest] = Mesh(file["points"][:], cells, on_cells=bool(on_cells))
    return mesh


def read_header(source: Path) -> tuple[Layout, str]:
    """A run's layout, and a checksum of its content. No frame is read."""
    with reading(source) as file:
        layout = layout_in(file)
        # Files of format 1 carry no checksum, and their compressed size is the nearest thing to one.
        return layout, f"{layout.digest}-{file.attrs.get('checksum', source.stat().st_size)}"


def read_values(source: Path, frames: np.ndarray, name: str = "fields") -> np.ndarray:
    """(frames, fields, cells), at rising indices."""
    with reading(source) as file:
        values = read_frames(file[name], np.asarray(frames))
    return values.reshape(*values.shape[:2], -1)


def read_fields(source: Path, frames: np.ndarray | None = None) -> Fields:
    """A run's fields on its own layout: all of them, or the frames at the given rising indices."""
    layout, _ = read_header(source)
    frames = np.arange(len(layout.t)) if frames is None else np.asarray(frames)
    return Fields(layout.at(frames), read_values(source, frames))


def is_prediction(source: Path) -> bool:
    if not h5py.is_hdf5(source):
        return False
    with reading(source) as file:
        return "estimated_error" in file.attrs
