"""The drawable forms. Each one's `sample` takes a flat frame of one field, and gives what is plotted."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


class Extent(NamedTuple):
    """How far something reaches along the axis of this name."""

    name: str
    low: float
    high: float

    def including(self, *others: "Extent") -> "Extent":
        every = self, *others
        return Extent(self.name, min(each.low for each in every), max(each.high for each in every))

    def centres(self, pixels: int) -> np.ndarray:
        return self.low + (np.arange(pixels) + 0.5) * (self.high - self.low) / pixels


class Slice(NamedTuple):
    """A plane across an axis. A solid is drawn in that plane, and a surface as it is seen from there."""

    axis: str
    position: float


@dataclass(frozen=True, eq=False)
class Raster:
    """Even pixels, each a blend of some of the domain's values.

    Attributes:
        x: The horizontal axis, whatever its name.
        y: The vertical one.
        cells: (rows, columns, corners), the indices of those values.
        shares: Their weights, and NaN outside the domain.
        slice: Where a domain of three dimensions is cut.
        projected: It shows all that can be seen from the slice, and not only what lies in it.
    """

    x: Extent
    y: Extent
    cells: np.ndarray
    shares: np.ndarray
    slice: Slice | None = None
    projected: bool = False

    @property
    def axes(self) -> list[Extent]:
        return [self.x, self.y]

    def sample(self, frame: np.ndarray) -> np.ndarray:
        return np.einsum("yxc,yxc->yx", frame[self.cells], self.shares).astype(frame.dtype)

    def visible(self, frames: np.ndarray) -> np.ndarray:
        """Of (..., cells), those values that should set the colours."""
        return frames[..., np.unique(self.cells[~np.isnan(self.shares)])] if self.slice else frames


@dataclass(frozen=True, eq=False)
class Curve:
    """The values at `cells` against `places`, which are NaN at a gap. A trace's frame is its history."""

    x: Extent
    places: np.ndarray
    cells: np.ndarray

    @property
    def axes(self) -> list[Extent]:
        return [self.x]

    def sample(self, frame: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(self.places), np.nan, frame[self.cells])


@dataclass(frozen=True)
class Number:
    """A single value."""

    @property
    def axes(self) -> list[Extent]:
        return []

    def sample(self, frame: np.ndarray) -> np.ndarray:
        return frame


Form = Raster | Curve | Number


def window(forms: Sequence[Form]) -> list[Extent]:
    """Axes with room for all of these."""
    return [first.including(*others) for first, *others in zip(*(form.axes for form in forms), strict=True)]
