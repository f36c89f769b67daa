"""What every kind of domain offers."""

import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Self

import numpy as np

Resampler = Callable[[np.ndarray], np.ndarray]  # from (frames, fields, cells) to the same on other cells


class Domain(ABC):
    """The cells at which fields have values, in one fixed order. A cell that holds no value is NaN.

    Domains are immutable, and equal if their coordinates are.
    """

    @property
    @abstractmethod
    def kind(self) -> str:
        """In words, such as "a grid in x and y". A campaign's runs are all of one kind."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """Of one field at one time, as a simulator gives it."""

    @property
    def values_shape(self) -> tuple[int, ...]:
        """The same within `Fields.values`."""
        return self.shape

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    @abstractmethod
    def dimensions(self) -> int:
        """Of the space that it lies in."""

    @property
    def axes(self) -> dict[str, np.ndarray]:
        """The coordinate along each axis of `shape`, where cells lie in straight rows. Otherwise empty."""
        return {}

    @property
    @abstractmethod
    def arrays(self) -> dict[str, np.ndarray]:
        """Its description, by the names under which a simulator returns it."""

    @property
    @abstractmethod
    def coordinates(self) -> np.ndarray:
        """(cells, dimensions), in the order x, y, z."""

    @property
    @abstractmethod
    def weights(self) -> np.ndarray:
        """(cells,): each cell's share of the whole length, area or volume."""

    @abstractmethod
    def local_range(self, values: np.ndarray) -> np.ndarray:
        """The greatest less the least value around each cell, for `values` shaped (..., cells)."""

    def across_edge(self, inside: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each cell, the nearest on the other side of a region's edge, and how far it is.

        Args:
            inside: (cells,), true for some and false for others.

        Returns:
            Indices, and distances as shares of the domain's size.
        """
        from scipy.spatial import KDTree

        places = self.coordinates
        places = places / (np.ptp(places, axis=0).max() or 1)
        edge = self.local_range(inside.astype(np.int8)) > 0
        nearest, distances = np.empty(self.size, int), np.empty(self.size)
        for side in (inside, ~inside):
            others = np.flatnonzero(edge & ~side if (edge & ~side).any() else ~side)
            distances[side], found = KDTree(places[others]).query(places[side])
            nearest[side] = others[found]
        return nearest, distances

    @abstractmethod
    def subsample(self, most: int) -> tuple[np.ndarray, Self]:
        """The rising indices of about `most` evenly spread cells or fewer, and the domain of those alone."""

    def is_comparable(self, other: "Domain") -> bool:
        """Whether values on the other can be resampled onto this one."""
        return self.kind == other.kind

    @abstractmethod
    def resampler(self, source: Self) -> Resampler:
        """Interpolates linearly from `source` onto these cells. Those that it does not cover are NaN."""

    @classmethod
    @abstractmethod
    def covering(cls, domains: Sequence[Self]) -> Self:
        """A domain that loses as little as can be of any of these, whatever their order."""

    @abstractmethod
    def is_deformation_of(self, other: Self) -> bool:
        """Whether these are the other's very cells, in the same order, wherever they have moved to."""

    @classmethod
    def are_moving(cls, domains: Sequence[Self]) -> bool:
        """Whether these distinct domains are one that moves with the parameters."""
        first = min(domains, key=lambda domain: domain.digest)
        return len(domains) > 1 and all(domain.is_deformation_of(first) for domain in domains)

    @property
    @abstractmethod
    def positions(self) -> np.ndarray:
        """All the numbers that change as it moves, in one row."""

    @abstractmethod
    def moved(self, positions: np.ndarray) -> Self:
        """The same cells at other `positions`."""

    @cached_property
    def digest(self) -> str:
        return checksum(self.kind, *self.arrays.values())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Domain) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)


def checksum(label: str, *arrays: np.ndarray) -> str:
    total = hashlib.sha256(repr((label, [array.shape for array in arrays])).encode())
    for array in arrays:
        total.update(np.ascontiguousarray(array).data)
    return total.hexdigest()[:16]
