"""Linear interpolation along one axis, of time or of a grid."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from active_rmi.errors import OutputError

# Coordinates that passed through float32 or a text file are the same if they differ by no more than:
SPACING_SHARE, ROUNDING = 1e-4, 1e-6  # this share of the local spacing, or this share of their size,
MOST_SPACING_SHARE = 0.1  # but never by more than this share of the spacing


def slack(axis: np.ndarray) -> np.ndarray:
    """How far from each coordinate of a rising axis another may lie, and still be the same."""
    rounding = ROUNDING * np.abs(axis)
    if len(axis) == 1:
        return rounding
    gaps = np.pad(np.diff(axis), 1, mode="edge")
    spacing = np.minimum(gaps[:-1], gaps[1:])
    return rounding.clip(SPACING_SHARE * spacing, MOST_SPACING_SHARE * spacing)


def span(axis: np.ndarray, *, cells: bool = False) -> tuple[float, float]:
    """What an axis covers. If it lists the centres of `cells`, that reaches to their outer edges."""
    margins = slack(axis)[[0, -1]] + (np.diff(axis)[[0, -1]] / 2 if cells and len(axis) > 1 else 0)
    return float(axis[0] - margins[0]), float(axis[-1] + margins[1])


def check_covers(known: np.ndarray, wanted: np.ndarray, name: str, *, cells: bool = False) -> None:
    low, high = span(known, cells=cells)
    if wanted.min() < low or wanted.max() > high:
        raise OutputError(
            f"{name} covers {known[0]:.8g} to {known[-1]:.8g}, "
            f"but {wanted.min():.8g} to {wanted.max():.8g} is needed"
        )


@dataclass(frozen=True, eq=False)
class Stencil:
    """The two neighbours of each wanted coordinate, and their blend."""

    below: np.ndarray
    above: np.ndarray
    share_above: np.ndarray

    @classmethod
    def between(cls, known: np.ndarray, wanted: np.ndarray) -> Self:
        """`known` rises. Beyond its ends, the end value holds: see `check_covers`."""
        position = np.interp(wanted, known, np.arange(len(known)))
        nearest = np.rint(position).astype(int)
        position = np.where(np.abs(known[nearest] - wanted) <= slack(known)[nearest], nearest, position)
        below, above = np.floor(position).astype(int), np.ceil(position).astype(int)
        return cls(below, above, position - below)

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
        share = self.share_above.astype(values.dtype).reshape(-1, *[1] * (values.ndim - 1 - axis))
        lower = values.take(self.below, axis)
        return lower + share * (values.take(self.above, axis) - lower)
