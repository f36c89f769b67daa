"""Readers for a run whose whole history is in one file."""

from collections.abc import Iterable
from pathlib import Path

import h5py
import numpy as np

from active_rmi.data.output import Output
from active_rmi.errors import OutputError
from active_rmi.io import professor


def read_professor(workdir: Path, output: Output, file: str | None = None) -> dict[str, np.ndarray]:
    """`inputs` and `fields` from the one HDF5 file that has them, or that matches the pattern `file`."""
    found = workdir.glob(file) if file else _professor_files(workdir)
    return professor.read_file(_only(found, file or "HDF5 file with inputs and fields"), output)


def read_npz(workdir: Path, file: str = "*.npz") -> dict[str, np.ndarray]:
    return read_file(_only(workdir.glob(file), file), Output())


def read(workdir: Path, output: Output) -> dict[str, np.ndarray]:
    """For a folder of which the config says nothing."""
    found = [*_professor_files(workdir), *workdir.glob("*.npz")]
    return read_file(_only(found, "file that can be read without a simulator.reader"), output)


def read_file(file: Path, output: Output) -> dict[str, np.ndarray]:
    if file.suffix.lower() != ".npz":
        return professor.read_file(file, output)
    with np.load(file, allow_pickle=False) as arrays:
        return dict(arrays)


def _professor_files(workdir: Path) -> list[Path]:
    files = [file for file in workdir.rglob("*") if file.suffix.lower() in professor.SUFFIXES]
    return files if len(files) == 1 else list(filter(_has_inputs, files))


def _has_inputs(file: Path) -> bool:
    if not h5py.is_hdf5(file):
        return False
    with professor.opened(file) as source:
        return "inputs" in source


def _only(found: Iterable[Path], sought: str) -> Path:
    files = sorted(found)
    if not files:
        raise OutputError(f"the run left no {sought}")
    if len(files) > 1:
        raise OutputError(
            f"the run left both {files[0].name} and {files[1].name}: choose one with reader_options.file"
        )
    return files[0]
