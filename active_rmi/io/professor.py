"""Reads runs in the layout of LLNL's Professor: `inputs` and `fields`, with or without our additions."""

import math
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from active_rmi.data.fields import Fields
from active_rmi.data.output import Output, finite_array
from active_rmi.data.space import Params, Space
from active_rmi.errors import InputError, OutputError
from active_rmi.io.table import read_text

FILE_LIST = "filelist.txt"
SUFFIXES = (".h5", ".hdf5", ".hdf")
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


def read_professor(file: Path, space: Space, output: Output) -> tuple[Params, Fields]:
    """A run's point, and its fields on the file's own grid. `output` gives the names and grid it lacks."""
    return read_point(file, space), output.read(read_arrays(file, output))


def read_point(file: Path, space: Space) -> Params:
    with opened(file) as source:
        inputs = _inputs(source)
        names = _texts(source.attrs.get("parameter_names", space.names))
        if inputs.shape[1] != len(names) + 1:
            raise OutputError(f"inputs has {inputs.shape[1]} columns, but needs {', '.join(names)} and time")
        if np.ptp(inputs[:, :-1], axis=0).any():
            raise OutputError("its parameters change between frames, but one file must hold one run")
        values = source["parameters"][:] if "parameters" in source else inputs[0, :-1]
        try:
            return space.parse(dict(zip(names, values.tolist(), strict=True)))
        except InputError as error:
            raise OutputError(str(error)) from error


def read_arrays(file: Path, output: Output) -> dict[str, np.ndarray]:
    """The file's axes and fields, as a simulator would return them."""
    with opened(file) as source:
        times, fields = _inputs(source)[:, -1], source["fields"]
        if fields.ndim not in (3, 4) or len(fields) != len(times):
            raise OutputError(f"fields has shape {fields.shape}, not ({len(times)} frames, fields, ny, nx)")
        if math.prod(fields.shape) > MAX_VALUES:
            raise OutputError(f"fields has shape {fields.shape}, past the limit of {MAX_VALUES:,} values")
        names = _texts(source.attrs.get("field_names", output.fields or []))
        if not names:
            raise OutputError("it does not name its fields: list them in order, as output.fields")
        if len(names) != fields.shape[1]:
            raise OutputError(f"it has {fields.shape[1]} fields, but the names are {', '.join(names)}")
        axes = {"t": times} | {name: source[name][:] for name in "txy" if name in source}
        for name in "xy"[: fields.ndim - 2]:
            if name not in axes and getattr(output, name) is None:
                raise OutputError(f"it carries no grid: set output.{name} = [low, high]")
        return axes | dict(zip(names, fields[:].swapaxes(0, 1), strict=True))


@contextmanager
def opened(file: Path) -> Iterator[h5py.File]:
    """Someone else's HDF5 file, for reading. Whatever is wrong with it becomes an OutputError."""
    if not file.is_file():
        raise OutputError(f"there is no file {file.name}")
    try:
        with h5py.File(file, "r", locking=False) as source:
            yield source
    except OutputError:
        raise
    except (OSError, LookupError, TypeError, ValueError) as error:
        raise OutputError(f"{file.name} is damaged, or is not HDF5 of the expected kind: {error}") from error


def _inputs(source: h5py.File) -> np.ndarray:
    if missing := [name for name in ("inputs", "fields") if not isinstance(source.get(name), h5py.Dataset)]:
        raise OutputError(f"it has no dataset {' or '.join(missing)}")
    if "estimated_error" in source.attrs:
        raise OutputError("it is a prediction, not a simulation")
    inputs = source["inputs"]
    if inputs.ndim != 2 or not 0 < inputs.size <= 10**7:
        raise OutputError(f"inputs has shape {inputs.shape}, not (frames, parameters + 1)")
    finite_array("inputs", inputs[:], np.float64)
    # By way of the shortest decimal, so that a float32 0.1 is 0.1, and stays within a bound of 0.1.
    return inputs[:].astype(str).astype(np.float64)


def _texts(names: Any) -> list[str]:
    return [name.decode() if isinstance(name, bytes) else str(name) for name in np.atleast_1d(names)]
