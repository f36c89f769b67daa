"""A run's HDF5 file, in the layout that LLNL's Professor tools read."""

from collections.abc import Mapping
from pathlib import Path

import h5py
import numpy as np

from active_rmi.data.fields import Fields, Layout, Prediction
from active_rmi.data.space import Params
from active_rmi.io.atomic import publishing
from active_rmi.io.chunks import read_frames, write_frames


def write_run(target: Path, params: Params, fields: Fields, units: Mapping[str, str]) -> None:
    layout = fields.layout
    exact = np.array(list(params.values()), dtype=np.float64)
    with publishing(target) as draft, h5py.File(draft, "w", locking=False) as file:
        file["inputs"] = np.column_stack([np.tile(exact, (len(layout.t), 1)), layout.t]).astype(np.float32)
        file["parameters"] = exact
        for name, axis in layout.axes.items():
            file[name] = axis
            file[name].attrs["units"] = units.get(name, "")
        for kind, names in (("parameter", list(params)), ("field", list(layout.names))):
            file.attrs[f"{kind}_names"] = names
            file.attrs[f"{kind}_units"] = [units.get(name, "") for name in names]
        _write_frames(file, "fields", fields.values, layout)
        if isinstance(fields, Prediction):
            _write_frames(file, "std", fields.std, layout)
            file.attrs["estimated_error"] = fields.estimated_error
            file.attrs["warnings"] = " ".join(fields.warnings)


def _write_frames(file: h5py.File, name: str, values: np.ndarray, layout: Layout) -> None:
    write_frames(file, name, values[:, :, 0] if layout.y is None else values)


def read_layout(source: Path) -> Layout:
    with h5py.File(source, "r", locking=False) as file:
        return _layout(file)


def _layout(file: h5py.File) -> Layout:
    return Layout(tuple(file.attrs["field_names"]), **{name: file[name][:] for name in "txy" if name in file})


def read_fields(source: Path, frames: np.ndarray | None = None) -> Fields:
    """A run's fields: all of them, or the frames at the given rising indices."""
    with h5py.File(source, "r", locking=False) as file:
        layout = _layout(file)
        frames = np.arange(len(layout.t)) if frames is None else np.asarray(frames)
        layout = layout.at(frames)
        return Fields(layout, read_frames(file["fields"], frames).reshape(layout.shape))


def is_prediction(source: Path) -> bool:
    if not h5py.is_hdf5(source):
        return False
    with h5py.File(source, "r", locking=False) as file:
        return "estimated_error" in file.attrs
