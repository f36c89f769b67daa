"""The `[output]` table: how a simulator's arrays are read, and which grid the campaign keeps."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from active_rmi.data.fields import COORDINATE_TOLERANCE, Fields, Layout
from active_rmi.data.section import Section
from active_rmi.errors import OutputError

Count = Annotated[int, Field(ge=1, le=100_000)]
COUNT_KEYS = {"t": "frames", "y": "rows", "x": "columns"}


class Output(Section):
    """`t` runs from the first frame to the last; `x` and `y` are the outer edges of the cells."""

    fields: Annotated[list[str], Field(min_length=1)] | None = None
    t: tuple[float, float] | None = None
    x: tuple[float, float] | None = None
    y: tuple[float, float] | None = None
    frames: Count | None = None
    rows: Count | None = None
    columns: Count | None = None
    units: dict[str, str] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check(self) -> Self:
        for axis, count in COUNT_KEYS.items():
            span = getattr(self, axis)
            if span and span[0] >= span[1]:
                raise ValueError(f"{axis} must run from low to high")
            if getattr(self, count) and not span:
                raise ValueError(f"{count} needs {axis} = [low, high] beside it")
        if self.fields and len({*self.fields, *COUNT_KEYS}) < len(self.fields) + len(COUNT_KEYS):
            raise ValueError("fields must differ from each other, and from t, x and y")
        return self

    def read(self, arrays: Any) -> Fields:
        """Check what a simulator returned, and gather it on its own grid."""
        if not isinstance(arrays, Mapping):
            raise OutputError(f"expected a dict of arrays, but got {type(arrays).__name__}")
        names = self.fields or [name for name in arrays if name not in COUNT_KEYS]
        if not names:
            raise OutputError("the output holds no fields")
        if missing := [name for name in names if name not in arrays]:
            raise OutputError(f"the output has no {', '.join(missing)}")
        order = "tyx" if arrays.get("y") is not None or self.y else "tx"
        fields = [finite_array(name, arrays[name], np.float32) for name in names]
        if fields[0].ndim != len(order) or not fields[0].size:
            raise OutputError(f"{names[0]} has shape {fields[0].shape}, but must be ({', '.join(order)})")
        axes = {a: self._axis(a, arrays.get(a), n) for a, n in zip(order, fields[0].shape, strict=True)}
        expected = tuple(map(len, axes.values()))
        for name, values in zip(names, fields, strict=True):
            if values.shape != expected:
                raise OutputError(f"{name} has shape {values.shape}, but ({', '.join(order)}) is {expected}")
        falling = tuple(index for index, axis in enumerate(axes.values()) if axis[0] > axis[-1])
        layout = Layout(tuple(map(str, names)), **{name: np.sort(axis) for name, axis in axes.items()})
        return Fields(layout, np.stack([np.flip(f, falling) for f in fields], axis=1).reshape(layout.shape))

    def layout_from(self, first: Layout) -> Layout:
        """The campaign's layout: what this table fixes, and the first run's for the rest."""
        return Layout(first.names, **{name: self._window(name, axis) for name, axis in first.axes.items()})

    def _axis(self, name: str, given: Any, count: int) -> np.ndarray:
        if given is None:
            if getattr(self, name) is None:
                raise OutputError(f"the output has no {name}: return it, or set output.{name} = [low, high]")
            return self._even(name, count)
        axis = finite_array(name, given, np.float64)
        if axis.ndim != 1 or not ((np.diff(axis) > 0).all() or (np.diff(axis) < 0).all()):
            raise OutputError(f"{name} must be one-dimensional and in order, with no value repeated")
        return axis

    def _even(self, name: str, count: int) -> np.ndarray:
        low, high = getattr(self, name)
        if name == "t":
            return np.linspace(low, high, count)
        return low + (np.arange(count) + 0.5) * (high - low) / count

    def _window(self, name: str, axis: np.ndarray) -> np.ndarray:
        if count := getattr(self, COUNT_KEYS[name]):
            return self._even(name, count)
        if getattr(self, name) is None:
            return axis
        low, high = getattr(self, name)
        slack = COORDINATE_TOLERANCE * (high - low)
        inside = axis[(axis >= low - slack) & (axis <= high + slack)]
        if not inside.size:
            raise OutputError(f"no value of {name} lies within output.{name} = [{low:g}, {high:g}]")
        if name == "t" and inside[-1] < high - slack:
            return np.append(inside, high)  # so that a run which stopped early cannot shorten the campaign
        return inside


def finite_array(name: str, given: Any, dtype: type) -> np.ndarray:
    try:
        with np.errstate(over="ignore"):
            values: np.ndarray = np.ma.filled(
                np.ma.asanyarray(given).astype(dtype, casting="same_kind", copy=False), np.nan
            )
    except (TypeError, ValueError) as error:
        raise OutputError(f"{name} is not an array of real numbers") from error
    if bad := values.size - np.count_nonzero(np.isfinite(values)):
        raise OutputError(f"{name} has {bad} non-finite values (NaN, or infinite in float32)")
    return values
