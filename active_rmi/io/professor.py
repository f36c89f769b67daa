"""Reads runs in the layout of LLNL's Professor: `inputs` and `fields`, with or without our additions."""

import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from active_rmi.data.arrays import WithUnits, finite_array
from active_rmi.data.fields import Fields
from active_rmi.data.output import Output
from active_rmi.data.space import Params, Space
from active_rmi.errors import InputError, OutputError
from active_rmi.io.hdf5 import reading
from active_rmi.io.runfile import read_fields
from active_rmi.io.table import read_text

FILE_LIST = "filelist.txt"
SUFFIXES = (".h5", ".hdf5", ".hdf", ".he5")
MAX_VALUES = 2_000_000_000  # in one run, which is read whole: 8 GB


def run_files(folder: Path) -> list[Path]:
    """The folder's HDF5 files, and any others that its file list names, with 9 before 10."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder.")
    files = {file for file in folder.iterdir() if not file.name.startswith(".")}
    if (folder / FILE_LIST).is_file():
        lines = read_text(folder / FILE_LIST).splitlines()
        files |= {folder / re.sub(r"\s+\d+$", "", line.strip()) for line in lines}
    return in_natural_order(file for file in files if file.suffix.lower() in SUFFIXES)


def in_natural_order(files: Iterable[Path]) -> list[Path]:
    return sorted(files, key=lambda file: (re.sub(r"\d+", lambda n: n[0].zfill(20), str(file)), file))


def has_inputs(file: Path) -> bool:
    if not h5py.is_hdf5(file):
        return False
    with opened(file) as source:
        return "inputs" in source


def read_point(file: Path, space: Space, columns: Sequence[str] | None = None) -> tuple[Params, bool]:
    """The file's point, and whether it holds just one frame of a run, as in Professor's other layout.

    `columns` are the parameters in the order of `inputs`, if that is not the space's.
    """
    with opened(file) as source:
        inputs, one_frame = _inputs(source), source["inputs"].ndim == 1
        listed = list(columns or space.names)
        if not one_frame and inputs.shape[1] == len(space.free) + 1:  # it leaves out those that are fixed
            listed = [name for name in listed if name in space.free]
        names = _texts(source.attrs.get("parameter_names", listed))
        timed = inputs.shape[1] == len(names) + 1
        if not (timed or (one_frame and inputs.shape[1] == len(names))):
            raise OutputError(f"inputs has {inputs.shape[1]} columns, but needs {', '.join(names)} and time")
        if np.ptp(inputs[:, : len(names)], axis=0).any():
            raise OutputError("its parameters change between frames, but one file must hold one run")
        values = source["parameters"][:] if "parameters" in source else inputs[0, : len(names)]
        point = dict(zip(names, values.tolist(), strict=True))
        for name, choices in space.choices.items():
            if point.get(name) in range(len(choices)):
                point[name] = choices[int(point[name])]
        try:
            named = json.loads(source.attrs.get("parameter_choices", "{}"))
            return space.parse(point | named), one_frame and timed
        except InputError as error:
            raise OutputError(str(error)) from error


def find_runs(
    files: Iterable[Path], space: Space, columns: Sequence[str] | None = None
) -> tuple[list[tuple[Params, list[Path], bool]], dict[Path, OutputError]]:
    """Each run's point, its files and whether they are single frames; and why any file cannot be used."""
    runs: dict[object, tuple[Params, list[Path], bool]] = {}
    unusable = {}
    for file in files:
        try:
            params, is_frame = read_point(file, space, columns)
            runs.setdefault(tuple(params.values()) if is_frame else file, (params, [], is_frame))[1].append(
                file
            )
        except OutputError as error:
            unusable[file] = error
    return list(runs.values()), unusable


def read_frames(files: Sequence[Path], output: Output) -> dict[str, np.ndarray]:
    """One run, from a file for each frame. The time is the last of each one's `inputs`."""
    frames = {}
    for file in files:
        with opened(file) as source:
            time = float(_inputs(source)[0, -1])
        if time in frames:
            raise OutputError(f"{file.name} repeats the time {time:g} of another file at this point")
        frames[time] = read_file(file, output)
    ordered = [frames[time] for time in sorted(frames)]
    names = [name for name in ordered[0] if name not in ("x", "y", "z")]
    fields = {name: np.stack([frame[name] for frame in ordered]) for name in names}
    return ordered[0] | fields | {"t": np.array(sorted(frames))}


def read_file(file: Path, output: Output) -> dict[str, np.ndarray]:
    """The file's axes and fields, as a simulator would return them. A file of one frame is steady."""
    with opened(file) as source:
        times, fields, one_frame = _inputs(source)[:, -1], source["fields"], source["inputs"].ndim == 1
        if math.prod(fields.shape) > MAX_VALUES:
            raise OutputError(f"fields has shape {fields.shape}, past the limit of {MAX_VALUES:,} values")
        if "steady" in source.attrs:  # we wrote it
            return _as_returned(read_fields(file))
        if one_frame and fields.ndim > 3 and not output.z:
            raise OutputError(f"inputs has shape {source['inputs'].shape}, not (frames, parameters + 1)")
        fields = fields[()][None] if one_frame else fields
        if fields.ndim not in (3, 4, 5) or len(fields) != len(times):
            raise OutputError(f"fields has shape {fields.shape}, not ({len(times)} frames, fields, ny, nx)")
        names = _texts(source.attrs.get("field_names", output.fields or []))
        if not names:
            raise OutputError("it does not name its fields: list them in order, as output.fields")
        if len(names) != fields.shape[1]:
            raise OutputError(f"it has {fields.shape[1]} fields, but the names are {', '.join(names)}")
        axes = ({} if one_frame else {"t": times}) | {
            name: source[name][:] for name in "txyz" if name in source
        }
        one_row = fields.ndim == 4 and fields.shape[2] == 1 and "y" not in axes and not output.y
        for name in "xyz"[: fields.ndim - 2 - one_row]:
            if name not in axes and output.span(name) is None:
                raise OutputError(f"it carries no grid: set output.{name} = [low, high]")
        values = (fields[:, :, 0] if one_row else fields[:]).swapaxes(0, 1)
        return axes | dict(zip(names, values[:, 0] if one_frame else values, strict=True))


def _as_returned(run: Fields) -> dict[str, np.ndarray]:
    layout = run.layout
    masked = {name: np.ma.masked_invalid(v) if np.isnan(v).any() else v for name, v in run.arrays.items()}
    return WithUnits(layout.arrays | masked, layout.units)


@contextmanager
def opened(file: Path) -> Iterator[h5py.File]:
    """Someone else's HDF5 file, for reading. Whatever is wrong with it becomes an OutputError."""
    if not file.is_file():
        raise OutputError(f"there is no file {file.name}")
    try:
        with reading(file) as source:
            yield source
    except OutputError:
        raise
    except (OSError, LookupError, TypeError, ValueError) as error:
        raise OutputError(f"{file.name} is damaged, or is not HDF5 of the expected kind: {error}") from error


def _inputs(source: h5py.File) -> np.ndarray:
    if missing := [name for name in ("inputs", "fields") if not isinstance(source.get(name), h5py.Dataset)]:
        raise OutputError(f"it has no dataset {' or '.join(missing)}, so it is not in Professor's layout")
    if "estimated_error" in source.attrs:
        raise OutputError("it is a prediction, not a simulation")
    inputs = source["inputs"]
    if inputs.ndim not in (1, 2) or not 0 < inputs.size <= 10**7:
        raise OutputError(f"inputs has shape {inputs.shape}, not (frames, parameters + 1)")
    finite_array("inputs", inputs[:])
    # By way of the shortest decimal, so that a float32 0.1 is 0.1, and stays within a bound of 0.1.
    return np.atleast_2d(inputs[:].astype(str).astype(np.float64))


def _texts(names: Any) -> list[str]:
    return [name.decode() if isinstance(name, bytes) else str(name) for name in np.atleast_1d(names)]
