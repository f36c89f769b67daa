"""Fields as an xarray Dataset, which `read_arrays` reads back."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from active_rmi.data.domain import Mesh

if TYPE_CHECKING:
    import xarray

    from active_rmi.data.fields import Layout


def labelled(
    layout: "Layout", arrays: Mapping[str, np.ndarray], attributes: Mapping[str, Any]
) -> "xarray.Dataset":
    """A mesh's fields lie along `point` or `cell`, and a vector's last dimension is `<name>_component`."""
    import xarray

    domain = layout.domain
    space = ["cell" if domain.on_cells else "point"] if isinstance(domain, Mesh) else list(domain.axes)
    dimensions = [*["t"] * (not layout.steady), *space]
    others = {"points": ("point", "axis"), "cells": ("cell", "corner")}

    def variable(name: str, values: np.ndarray, axes: list[str] | tuple[str, ...]) -> xarray.Variable:
        field = field_of(name, layout)
        units = {"units": layout.units[field]} if layout.units.get(field) else {}
        return xarray.Variable([*axes, f"{field}_component"][: values.ndim], values, units)

    return xarray.Dataset(
        {name: variable(name, values, dimensions) for name, values in arrays.items()},
        {name: variable(name, values, others.get(name, [name])) for name, values in layout.arrays.items()},
        dict(attributes),
    )


def field_of(name: str, layout: "Layout") -> str:
    """The field whose values or std an array holds."""
    return name if name in layout.whole_names else name.removesuffix("_std")
