"""Conduit's leaves, as HDF5 holds them."""

import h5py
import numpy as np


def text(dataset: h5py.Dataset) -> str:
    stored = dataset[()]  # Conduit writes an array of single characters, and older versions a string
    return (stored if isinstance(stored, bytes) else stored.tobytes()).partition(b"\0")[0].decode()


def number(group: h5py.Group, path: str, default: float) -> float:
    return float(np.ravel(group[path][()])[0]) if path in group else default


def field_values(domain: h5py.Group, source: str) -> np.ndarray:
    """`source` is a field's name, or "name/component"."""
    name, _, component = source.partition("/")
    return domain["fields"][name][f"values/{component}" if component else "values"][:].ravel().astype(float)
