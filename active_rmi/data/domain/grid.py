"""A rectilinear grid of up to three dimensions. With none it is a single cell, for traces and numbers."""

import math
from collections.abc import Sequence
from functools import cached_property, reduce
from typing import Self

import numpy as np

from active_rmi.data.domain.base import Domain, Resampler
from active_rmi.data.stencil import Stencil, span

MOVED_CELLS = 0.01  # ends that differ by less than this share of a cell have not moved
MOST_GROWTH = 8  # of a covering axis, over the longest of the runs'
LONGEST_SUBSAMPLE = 1024  # along one axis: more would cost time, and tell fitting nothing new


class Grid(Domain):
    def __init__(self, **axes: np.ndarray) -> None:
        """`x`, `y` and `z` are the cells' centres, rising."""
        self._axes = {name: np.asarray(axes[name], dtype=float) for name in "zyx" if name in axes}

    @property
    def kind(self) -> str:
        return f"a grid in {', '.join(reversed(self._axes))}" if self._axes else "no space"

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self._axes.values()))

    @property
    def values_shape(self) -> tuple[int, ...]:
        return (1, *self.shape) if len(self.shape) == 1 else self.shape

    @property
    def dimensions(self) -> int:
        return len(self._axes)

    @property
    def axes(self) -> dict[str, np.ndarray]:
        return self._axes

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        return self._axes

    @property
    def coordinates(self) -> np.ndarray:
        columns = np.meshgrid(*self._axes.values(), indexing="ij")[::-1]
        return np.reshape(columns, (len(columns), self.size)).T

    @cached_property
    def weights(self) -> np.ndarray:
        widths = [np.gradient(axis) if len(axis) > 1 else np.ones(1) for axis in self._axes.values()]
        return reduce(np.multiply.outer, [width / width.sum() for width in widths], np.ones(())).ravel()

    def local_range(self, values: np.ndarray) -> np.ndarray:
        ends = []
        for pick in (np.maximum, np.minimum):
            end = values.reshape(*values.shape[:-1], *self.shape)
            for axis in range(-len(self.shape), 0):
                own, end = end.swapaxes(axis, -1), end.copy()
                wider = end.swapaxes(axis, -1)
                pick(own[..., 1:], own[..., :-1], out=wider[..., 1:])
                pick(wider[..., :-1], own[..., 1:], out=wider[..., :-1])
            ends.append(end)
        return (ends[0] - ends[1]).reshape(values.shape)

    def subsample(self, most: int) -> tuple[np.ndarray, Self]:
        strides = {name: math.ceil(len(axis) / LONGEST_SUBSAMPLE) for name, axis in self._axes.items()}

        def kept(name: str) -> slice:
            return slice(strides[name] // 2, None, strides[name])

        while math.prod(counts := [len(a[kept(name)]) for name, a in self._axes.items()]) > max(most, 1):
            strides[list(strides)[int(np.argmax(counts))]] += 1
        cells = np.arange(self.size).reshape(self.shape)[tuple(map(kept, strides))]
        return np.ravel(cells), type(self)(**{name: axis[kept(name)] for name, axis in self._axes.items()})

    def resampler(self, source: Self) -> Resampler:
        stencils = [Stencil.between(source.axes[name], axis) for name, axis in self._axes.items()]
        beyond = [~_within(source.axes[name], axis) for name, axis in self._axes.items()]
        outside = np.ravel(reduce(np.logical_or.outer, beyond, np.zeros((), bool)))

        def resample(values: np.ndarray) -> np.ndarray:
            block = values.reshape(*values.shape[:2], *source.shape)
            for axis, stencil in enumerate(stencils, start=2):
                block = stencil.apply(block, axis)
            block = block.reshape(*values.shape[:2], -1)
            return np.where(outside, np.nan, block) if outside.any() else block

        return resample

    @classmethod
    def covering(cls, domains: Sequence[Self]) -> Self:
        return cls(**{name: _covering([grid.axes[name] for grid in domains]) for name in domains[0].axes})

    def is_deformation_of(self, other: Self) -> bool:
        return self.shape == other.shape

    @classmethod
    def are_moving(cls, domains: Sequence[Self]) -> bool:
        """Grids with the same ends divide one region differently, and are better interpolated."""

        def ends_differ(axes: np.ndarray) -> bool:
            cell = np.diff(axes).min(initial=np.inf) if axes.shape[1] > 1 else 0
            return bool(np.ptp(axes[:, [0, -1]], axis=0).max() > MOVED_CELLS * cell)

        return super().are_moving(domains) and any(
            ends_differ(np.array([grid.axes[name] for grid in domains])) for name in domains[0].axes
        )

    @property
    def positions(self) -> np.ndarray:
        return np.concatenate(list(self._axes.values()))

    def moved(self, positions: np.ndarray) -> Self:
        parts = np.split(positions, np.cumsum(self.shape)[:-1])
        return type(self)(**{name: np.sort(part) for name, part in zip(self._axes, parts, strict=True)})


def _within(known: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    low, high = span(known, cells=True)
    return (low <= wanted) & (wanted <= high)


def _covering(axes: list[np.ndarray]) -> np.ndarray:
    """The axis with the most cells, if it reaches as far as any. Else an even one, as fine and as wide."""
    ends = np.array([min(axis[0] for axis in axes), max(axis[-1] for axis in axes)])
    longest = max(axes, key=lambda axis: (len(axis), axis[-1] - axis[0], axis.tobytes()))
    if _within(longest, ends).all():
        return longest
    spacing = min(np.ptp(axis) / (len(axis) - 1) if len(axis) > 1 else np.inf for axis in axes)
    count = round(np.ptp(ends) / spacing) + 1
    return np.linspace(ends[0], ends[1], min(max(count, len(longest)), MOST_GROWTH * len(longest)))
