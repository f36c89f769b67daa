"""Checks the arrays that a simulator or reader returned, and gathers them as Fields with nothing lost."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from active_rmi.data.domain import Domain, Grid, Mesh
from active_rmi.data.domain.mesh import CORNERS
from active_rmi.data.domain.simplices import SPLITS
from active_rmi.data.fields import Fields, Layout
from active_rmi.data.output import Output
from active_rmi.errors import OutputError

MOST_COMPONENTS = 9
ONE_DOMAIN = "A campaign has one domain: keep the fields on one of them with output.fields"


class WithUnits(dict[str, Any]):
    """What a reader returns for a file that gives its units."""

    def __init__(self, arrays: Mapping[str, Any], units: Mapping[str, str]) -> None:
        super().__init__(arrays)
        self.units = units


def read_arrays(given: Any, output: Output | None = None) -> Fields:
    """A run on its own times and domain, in its own precision.

    Args:
        given: Arrays by name, or an xarray Dataset.
        output: Supplies the axes that `given` lacks. Fields that it does not list are kept if they can be.
    """
    if not isinstance(given, Mapping):
        raise OutputError(f"expected a dict of arrays, but got {type(given).__name__}")
    output, arrays = output or Output(), _by_dimension_names(given)
    axes = _axis_names(arrays, output)
    reserved = {*"txy", "points", "cells"} if "n" in axes else {*"txy", *axes}
    offered = [name for name in arrays if name not in reserved]
    wanted = [_holder(name, offered) for name in output.fields or offered]
    if not wanted:
        raise OutputError("the output holds no fields")
    values = {name: _field(name, arrays[name], "t" in axes) for name in wanted}
    first = values[wanted[0]]
    if first.ndim < len(axes) or not first.size:
        raise OutputError(f"{wanted[0]} has shape {first.shape}, but must be ({', '.join(axes)})")
    counts = dict(zip(axes, first.shape, strict=False))
    given_axes = {name: _axis(name, arrays.get(name), counts[name], output) for name in axes if name != "n"}
    orders = {name: _order(name, axis) for name, axis in given_axes.items()}
    rising = {name: axis[orders[name]] for name, axis in given_axes.items()}
    domain = _mesh(arrays, counts["n"]) if "n" in axes else Grid(**{a: rising[a] for a in axes if a != "t"})
    shape = tuple(len(given_axes[name]) if name != "n" else domain.size for name in axes)

    scalars: dict[str, np.ndarray] = {}
    vectors: dict[str, tuple[str, ...]] = {}
    for name in dict.fromkeys([*wanted, *offered]):
        with suppress(*[OutputError] * (name not in wanted)):
            array = values[name] if name in values else _field(name, arrays[name], "t" in axes)
            parts = _components(name, array, axes, shape)
            if twice := parts.keys() & (scalars.keys() | (set(offered) - {name})):
                raise OutputError(f"{min(twice)} is given twice: by itself, and as a component of {name}")
            scalars |= parts
            vectors |= {} if name in parts else {name: tuple(parts)}
    if missing := [name for name in output.fields or () if name not in scalars and name not in vectors]:
        raise OutputError(f"the output has no {', '.join(missing)}")
    layout = Layout(tuple(scalars), rising.get("t", np.zeros(1)), domain, "t" not in axes, vectors)
    labelled = {
        name: str(a.attrs["units"]) for name, a in arrays.items() if getattr(a, "attrs", {}).get("units")
    }
    layout = layout.with_units(given.units if isinstance(given, WithUnits) else labelled)
    return Fields(
        layout, _stacked(list(scalars.values()), [orders.get(a, slice(None)) for a in axes], layout)
    )


def read_initial_state(given: Any, domains: Sequence[Domain]) -> Fields:
    """One frame: on the axes that it comes with, or else on the first of these domains that it fits."""
    if not isinstance(given, Mapping):
        raise OutputError(f"expected a dict of arrays, but got {type(given).__name__}")
    arrays = {name: values for name, values in _by_dimension_names(given).items() if name != "t"}
    errors = []
    for domain in domains:
        try:
            return read_arrays(domain.arrays | arrays)
        except OutputError as error:
            errors.append(error)
    raise errors[0]


def finite_array(name: str, given: Any) -> np.ndarray:
    values = np.ma.filled(_real(name, given), np.nan)
    if bad := values.size - np.count_nonzero(np.isfinite(values)):
        raise OutputError(f"{name} has {bad} non-finite values")
    return values


def _real(name: str, given: Any) -> np.ma.MaskedArray:
    try:
        values = np.ma.asanyarray(given)
        if values.dtype != np.float32:
            values = values.astype(np.float64, casting="same_kind", copy=False)
    except (TypeError, ValueError) as error:
        raise OutputError(f"{name} is not an array of real numbers") from error
    return values


def _field(name: str, given: Any, in_time: bool) -> np.ndarray:
    """With NaN where there is no value: in masked cells, and in those that are NaN in every frame."""
    array = _real(name, given)
    values, holes = np.ma.filled(array, np.nan), np.ma.getmask(array)
    if not (bad := ~np.isfinite(values)).any():
        return values
    if in_time and values.ndim > 1 and len(values) > 1:
        holes = holes | np.isnan(values).all(axis=0)
    elif hasattr(given, "dims"):  # xarray has no other way to mask
        holes = np.isnan(values)
    if count := np.count_nonzero(bad & ~holes):
        raise OutputError(f"{name} has {count} non-finite values. Mask cells that hold none with numpy.ma")
    if bad.all():
        raise OutputError(f"{name} has {bad.size} non-finite or masked values, and no others")
    return values


def _by_dimension_names(given: Mapping[Any, Any]) -> dict[str, Any]:
    """xarray's arrays are turned to (t, z, y, x) or (t, n), with any components last."""

    def known(name: Any) -> str:
        folded = {"time": "t"}.get(str(name).lower(), str(name).lower())
        return folded if folded in ("t", "x", "y", "z", "points", "cells") else str(name)

    arrays = {str(name): given[name] for name in given}
    coordinates = getattr(given, "coords", {})
    arrays |= {
        known(name): coordinates[name] for name in coordinates if known(name) in (*"txyz", "points", "cells")
    }
    nodes = [getattr(arrays.get(name), "dims", [None])[0] for name in ("points", "cells")]
    order = [*"tzyx", *nodes]

    def turned(array: Any) -> Any:
        if not hasattr(array, "dims"):
            return array
        ranks = {dim: order.index(known(dim)) if known(dim) in order else len(order) for dim in array.dims}
        return array.transpose(*sorted(ranks, key=ranks.__getitem__))

    return {name: turned(array) for name, array in arrays.items()}


def _axis_names(arrays: Mapping[str, Any], output: Output) -> list[str]:
    """Of a field's axes. `n` counts a mesh's points or cells."""

    def has(name: str) -> bool:
        return arrays.get(name) is not None or output.span(name) is not None

    time = ["t"] * has("t")
    if "points" in arrays and not has("x"):
        return [*time, "n"]
    if has("y"):  # an array named z of more than one axis is a field
        return [*time, *["z"] * bool(output.z or np.ndim(arrays.get("z", 0)) == 1), "y", "x"]
    return [*time, *["x"] * has("x")]


def _holder(name: str, offered: list[str]) -> str:
    """The array that holds a field, which may be a component of it."""
    for holder in (name, name.rpartition("_")[0]):
        if holder in offered:
            return holder
    raise OutputError(f"the output has no {name}")


def _axis(name: str, given: Any, count: int, output: Output) -> np.ndarray:
    axis = output.even(name, count) if given is None else finite_array(name, given).astype(float)
    if axis is None:
        raise OutputError(f"the output has no {name}: return it, or set output.{name} = [low, high]")
    if axis.ndim != 1 or not len(axis):
        raise OutputError(f"{name} must be one-dimensional, but has shape {axis.shape}")
    return axis


def _order(name: str, axis: np.ndarray) -> slice | np.ndarray:
    """The indices that make an axis rise."""
    steps = np.diff(axis)
    if (steps > 0).all() or (steps < 0).all():
        return slice(None, None, 1 if axis[0] <= axis[-1] else -1)
    if name != "t" or axis[-1] <= axis.min():
        raise OutputError(f"{name} must be in order, with no value repeated")
    # A restart repeats or rewinds the time, and what it wrote later stands.
    earliest_after = np.minimum.accumulate(axis[::-1])[::-1][1:]
    return np.flatnonzero(np.append(axis[:-1] < earliest_after, True))


def _mesh(arrays: Mapping[str, Any], count: int) -> Domain:
    points = finite_array("points", arrays["points"])
    points = points[:, None] if points.ndim == 1 else points
    if points.ndim != 2 or not (len(points) and 1 <= points.shape[1] <= 3):
        raise OutputError(
            f"points has shape {points.shape}, but must be (n, 1 to 3), the same in every frame"
        )
    if arrays.get("cells") is None:
        return Mesh(points)
    try:
        cells = np.asarray(arrays["cells"])
    except ValueError as error:
        raise OutputError("cells must all have the same number of corners") from error
    fits = {corners for dimension, corners in SPLITS if dimension <= points.shape[1]}
    if cells.ndim != 2 or not len(cells) or cells.shape[1] not in fits:
        raise OutputError(
            f"cells has shape {cells.shape}, but must list corners that suit the points: {CORNERS}"
        )
    if cells.dtype.kind not in "iuf" or (cells % 1).any() or cells.min() < 0 or cells.max() >= len(points):
        raise OutputError(f"cells must hold indices of points, from 0 to {len(points) - 1}")
    return Mesh(points, cells, on_cells=count == len(cells) != len(points))


def _components(
    name: str, array: np.ndarray, axes: list[str], shape: tuple[int, ...]
) -> dict[str, np.ndarray]:
    """A scalar field by its name, or a vector's components by theirs."""
    if array.shape == shape:
        return {name: array}
    in_space = bool(set(axes) - {"t"})
    if array.shape[:-1] == shape and 0 < array.shape[-1] <= (MOST_COMPONENTS if in_space else 3):
        suffixes = "xyz"[: array.shape[-1]] if array.shape[-1] <= 3 else map(str, range(array.shape[-1]))
        return {f"{name}_{suffix}": array[..., index] for index, suffix in enumerate(suffixes)}
    mismatch = f"{name} has shape {array.shape}, but ({', '.join(axes)}) is {shape}"
    if array.ndim > len(shape):
        lacking = next((axis for axis in "txyz" if axis not in axes), None)
        raise OutputError(
            mismatch + (f": the output has no {lacking}" if lacking and "n" not in axes else "")
        )
    raise OutputError(mismatch + (f". {ONE_DOMAIN}" if array.ndim < len(shape) or "n" in axes else ""))


def _stacked(fields: list[np.ndarray], orders: list[slice | np.ndarray], layout: Layout) -> np.ndarray:
    """In float32 if that holds every value exactly, and otherwise in float64."""
    with np.errstate(over="ignore"):
        single = all(
            field.dtype == np.float32 or np.array_equal(field.astype(np.float32), field, equal_nan=True)
            for field in fields
        )
    values = np.empty(layout.flat_shape, np.float32 if single else np.float64)
    for index, field in enumerate(fields):
        values[:, index] = field[tuple(orders)].reshape(len(values), -1)
    return values
