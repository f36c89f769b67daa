"""Reads the arrays of an observation from HDF5, NumPy and CSV files."""

import math
import zipfile
import zlib
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from active_rmi.data.fields import Layout
from active_rmi.data.observation import PLACES, UNNAMED, pick_frame
from active_rmi.errors import InputError, OutputError
from active_rmi.io.grid_table import read_grid
from active_rmi.io.professor import SUFFIXES, opened

MAX_VALUES = 200_000_000
TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".dat")


def read_observed(file: Path, layout: Layout, frame: int | None = None) -> tuple[dict[str, Any], int | None]:
    """The file's arrays by name, and the frame that is still to be picked from them."""
    suffix = file.suffix.lower()
    if not file.is_file():
        raise InputError(f"There is no file {file}.")
    if suffix in TEXT_SUFFIXES:
        return read_grid(file, layout), frame
    if suffix in (".npy", ".npz"):
        return _numpy_arrays(file), frame
    if suffix not in SUFFIXES:
        raise InputError(
            f"{file} is not of a kind that can be read. Save it as .h5, .nc, .npy, .npz or .csv."
        )
    try:
        with opened(file) as source:
            datasets = {name: item for name, item in source.items() if isinstance(item, h5py.Dataset)}
            _check_size(
                file, sum(item.size or 0 for name, item in datasets.items() if name not in ("fields", "std"))
            )
            if "fields" not in datasets:
                return {name: item[()] for name, item in datasets.items()}, frame
            return _run_frame(file, source, layout, frame), None
    except OutputError as error:
        # `opened` takes any ValueError for damage, and an InputError is one.
        raise (
            error.__cause__ if isinstance(error.__cause__, InputError) else InputError(f"{error}.")
        ) from None


def read_mask(file: Path, layout: Layout) -> Any:
    arrays, _ = read_observed(file, layout)
    masks = [array for name, array in arrays.items() if name not in ("t", *PLACES, "cells")]
    if "mask" not in arrays and len(masks) != 1:
        raise InputError(f"{file} must hold one array, or one that is named mask.")
    return arrays.get("mask", masks[0])


def _run_frame(file: Path, source: h5py.File, layout: Layout, frame: int | None) -> dict[str, Any]:
    """One frame of a file in Professor's layout, or all. If it names no fields, they are the campaign's."""
    fields = source["fields"]
    whole = frame is None and len(fields) > 1 and "inputs" in source
    _check_size(file, math.prod(fields.shape[not whole :]))
    names = np.atleast_1d(source.attrs.get("field_names", layout.names)).astype(str).tolist()
    values = fields[()].swapaxes(0, 1) if whole else fields[pick_frame(frame, len(fields))]
    arrays = dict(zip(names, values, strict=True)) if len(names) == len(values) else {UNNAMED: values}
    if whole:
        arrays["t"] = source["t"][()] if "t" in source else source["inputs"][:, -1]
    return arrays | {name: source[name][()] for name in (*PLACES, "mask") if name in source}


def _numpy_arrays(file: Path) -> dict[str, Any]:
    try:
        loaded = np.load(file, mmap_mode="r")
        if isinstance(loaded, np.ndarray):
            _check_size(file, loaded.size)
            return {UNNAMED: loaded}
        with loaded:
            _check_size(file, sum(member.file_size for member in loaded.zip.infolist()) // 4)
            return {UNNAMED if name == "arr_0" else name: loaded[name] for name in loaded}
    except InputError:
        raise
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{file} is damaged, or holds more than arrays of numbers. Write it with numpy.save or savez."
        ) from error


def _check_size(file: Path, values: int) -> None:
    if values > MAX_VALUES:
        raise InputError(f"{file} holds more than the limit of {MAX_VALUES:,} values. Save one frame alone.")
