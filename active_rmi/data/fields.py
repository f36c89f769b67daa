"""Fields on a grid of times and cells. In memory they always have four axes: (frames, fields, ny, nx)."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from active_rmi.errors import InputError, OutputError

# Coordinates that passed through float32 or a text file agree to about this share of the axis.
COORDINATE_TOLERANCE = 1e-6
MAX_TIMES = 10_000

InitialState = Callable[[dict[str, float]], Mapping[str, np.ndarray]]


@dataclass(frozen=True, eq=False)
class Layout:
    """Names, times and cell centres. With one space dimension `y` is None, and ny is 1."""

    names: tuple[str, ...]
    t: np.ndarray
    x: np.ndarray
    y: np.ndarray | None = None

    @property
    def shape(self) -> tuple[int, int, int, int]:
        return len(self.t), len(self.names), 1 if self.y is None else len(self.y), len(self.x)

    @property
    def axes(self) -> dict[str, np.ndarray]:
        """The coordinates in the order of a field's axes."""
        return {"t": self.t, "x": self.x} if self.y is None else {"t": self.t, "y": self.y, "x": self.x}

    def at(self, frames: np.ndarray) -> Self:
        return replace(self, t=self.t[frames])

    def outlasts(self, other: "Layout") -> bool:
        """Whether it goes on for at least half a frame after the other's last."""
        return len(self.t) > 1 and self.t[-1] - other.t[-1] > np.median(np.diff(self.t)) / 2

    def time_stencil(self, times: Sequence[float] | None) -> "Stencil":
        """How to get a user's times from the stored frames."""
        wanted = self.t if times is None else np.array(times, dtype=float).ravel()
        if not (0 < wanted.size <= max(MAX_TIMES, len(self.t)) and np.isfinite(wanted).all()):
            raise InputError(f"Give 1 to {MAX_TIMES:,} times, each a finite number.")
        try:
            return Stencil.between(self.t, wanted, "t")
        except OutputError as error:
            raise InputError(f"Times are never extrapolated: the campaign's {error}.") from error

    def to_json(self) -> dict[str, Any]:
        return {"names": self.names} | {name: axis.tolist() for name, axis in self.axes.items()}

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> Self:
        return cls(tuple(record["names"]), **{k: np.array(v) for k, v in record.items() if k != "names"})


@dataclass(frozen=True, eq=False)
class Fields:
    """One run's output. `fields["density"]` is (t, y, x), or (t, x) with one space dimension."""

    layout: Layout
    values: np.ndarray

    def __getitem__(self, name: str) -> np.ndarray:
        if name in self.layout.axes:
            return self.layout.axes[name]
        if name not in self.layout.names:
            raise KeyError(name)
        values = self.values[:, self.layout.names.index(name)]
        return values[:, 0] if self.layout.y is None else values

    def resampled(self, layout: Layout) -> "Fields":
        """These fields on another layout, interpolated linearly and never extrapolated."""
        if missing := [name for name in layout.names if name not in self.layout.names]:
            raise OutputError(f"the output has no {', '.join(missing)}, only {', '.join(self.layout.names)}")
        if (layout.y is None) != (self.layout.y is None):
            raise OutputError("the output and the campaign differ in their number of space dimensions")
        values = self.values
        if layout.names != self.layout.names:
            values = values[:, [self.layout.names.index(name) for name in layout.names]]
        for name, wanted in layout.axes.items():
            stencil = Stencil.between(self.layout.axes[name], wanted, name)
            values = stencil.apply(values, {"t": 0, "y": 2, "x": 3}[name])
        return Fields(layout, values)


@dataclass(frozen=True, eq=False)
class Prediction(Fields):
    """Predicted fields, with a `std` of the same shape and the error expected of the whole history."""

    params: dict[str, float]
    std: np.ndarray
    estimated_error: float
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Stencil:
    """Linear interpolation along one axis: the two neighbours of each wanted coordinate, and their blend."""

    below: np.ndarray
    above: np.ndarray
    share_above: np.ndarray

    @classmethod
    def between(cls, known: np.ndarray, wanted: np.ndarray, name: str) -> Self:
        slack = COORDINATE_TOLERANCE * (np.ptp(known) or np.abs(known).max())
        if wanted.min() < known[0] - slack or wanted.max() > known[-1] + slack:
            raise OutputError(
                f"{name} covers {known[0]:.8g} to {known[-1]:.8g}, "
                f"but {wanted.min():.8g} to {wanted.max():.8g} is needed"
            )
        position = np.interp(wanted, known, np.arange(len(known)))
        nearest = np.rint(position).astype(int)
        position = np.where(np.abs(known[nearest] - wanted) <= slack, nearest, position)
        below, above = np.floor(position).astype(int), np.ceil(position).astype(int)
        return cls(below, above, (position - below).astype(np.float32))

    def sources(self, fractional: bool = False) -> tuple[np.ndarray, Self]:
        """The rising positions that are drawn on, and the stencil from those alone.

        `fractional` positions are the wanted ones themselves, so nothing is left to blend.
        """
        below, above, share = self.below, self.above, self.share_above
        if fractional:
            below = above = below + share
            share = 0 * share
        used = np.union1d(below, above)
        return used, replace(
            self, below=used.searchsorted(below), above=used.searchsorted(above), share_above=share
        )

    def apply(self, values: np.ndarray, axis: int) -> np.ndarray:
        if not self.share_above.any():
            unchanged = np.array_equal(self.below, np.arange(values.shape[axis]))
            return values if unchanged else values.take(self.below, axis)
        share = self.share_above.reshape(-1, *[1] * (values.ndim - 1 - axis))
        lower = values.take(self.below, axis)
        return lower + share * (values.take(self.above, axis) - lower)
