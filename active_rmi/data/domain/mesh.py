"""An unstructured mesh, or a cloud of points. SciPy is imported on use, since each worker imports this."""

from collections.abc import Sequence
from functools import cached_property
from itertools import combinations
from typing import Self

import numpy as np

from active_rmi.data.domain import simplices
from active_rmi.data.domain.base import Domain, Resampler

CORNERS = "2 (segments), 3 (triangles), 4 (quadrilaterals or tetrahedra) or 8 (hexahedra)"
PROBED = 1000
KEPT_NEIGHBOURS = 0.5  # in a cloud that has moved, at least this share of points keep their nearest nearby


class Mesh(Domain):
    def __init__(
        self,
        points: np.ndarray,
        cells: np.ndarray | None = None,
        *,
        on_cells: bool = False,
        weights: np.ndarray | None = None,
    ) -> None:
        """Values lie at the points, or with `on_cells` there is one for each cell.

        Args:
            points: (points, 1 to 3).
            cells: (cells, corners), indices of points in VTK's order. A cloud has none.
            weights: (points,), for a cloud whose points do not count alike.
        """
        self.points, self.on_cells, self._weights = np.asarray(points, dtype=float), on_cells, weights
        self.cells = None if cells is None else np.asarray(cells, dtype=np.int32)

    @property
    def kind(self) -> str:
        return f"{'cells' if self.on_cells else 'points'} in {', '.join('xyz'[: self.points.shape[1]])}"

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.cells if self.on_cells and self.cells is not None else self.points),)

    @property
    def dimensions(self) -> int:
        return self.points.shape[1]

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        return {"points": self.points} | ({} if self.cells is None else {"cells": self.cells})

    @property
    def coordinates(self) -> np.ndarray:
        if self.on_cells and self.cells is not None:
            return sum(self.points[corner] for corner in self.cells.T) / self.cells.shape[1]
        return self.points

    @cached_property
    def cell_dimension(self) -> int:
        """1 for segments, 2 for triangles and quadrilaterals, 3 for solids."""
        if self.cells is None:
            return self.points.shape[1]
        if self.cells.shape[1] != 4:
            return min(self.cells.shape[1] - 1, 3)
        if self.points.shape[1] < 3:
            return 2
        # Four corners in space are a tetrahedron's, unless all lie nearly flat.
        some = self.cells[:: 1 + len(self.cells) // PROBED]
        volume, area = (simplices.sizes(self._unit, part) for part in (some, some[:, :3]))
        faces = np.sort(self.cells[: 20 * PROBED, list(combinations(range(4), 3))], axis=2).reshape(-1, 3)
        share_faces = len(np.unique(faces, axis=0)) < len(faces)
        return 3 if share_faces or np.median(volume - 0.05 * area**1.5) > 0 else 2

    @cached_property
    def simplices(self) -> np.ndarray:
        """(simplices, corners). Each cell has as many, side by side. A cloud's are Delaunay's."""
        if self.cells is not None:
            split = simplices.SPLITS[self.cell_dimension, self.cells.shape[1]]
            return self.cells[:, split].reshape(-1, self.cell_dimension + 1)
        from scipy.spatial import Delaunay

        # In the cloud's own line or plane, where it fills no more than that.
        centred = self._unit - self._unit.mean(axis=0)
        variances, axes = np.linalg.eigh(centred.T @ centred)
        flat = centred @ axes[:, variances >= 1e-12 * variances[-1]]
        if flat.shape[1] > 1 and len(flat) > flat.shape[1]:
            return Delaunay(flat).simplices
        order = flat[:, -1].argsort()
        return np.column_stack([order, np.append(order[1:], order[-1])])

    @cached_property
    def weights(self) -> np.ndarray:
        """A point has an equal part of each cell around it. A cloud's points count alike."""
        shares = np.ones(self.size) if self._weights is None else self._weights
        if self.cells is not None:
            shares = simplices.sizes(self._unit, self.simplices).reshape(len(self.cells), -1).sum(axis=1)
            if not self.on_cells:
                shares = np.bincount(self.cells.ravel(), shares.repeat(self.cells.shape[1]), self.size)
        return shares / shares.sum() if shares.any() else np.full(self.size, 1 / self.size)

    def local_range(self, values: np.ndarray) -> np.ndarray:
        high, low = values.copy(), values.copy()
        for column in self._nearest.T[1:]:
            beside = values.take(column, axis=-1)
            np.maximum(high, beside, out=high)
            np.minimum(low, beside, out=low)
        return high - low

    def subsample(self, most: int) -> tuple[np.ndarray, Self]:
        if self.size <= most:
            return np.arange(self.size), self
        # Drawn by weight, so that a refined region does not crowd out the rest.
        quantiles = (np.arange(most) + np.random.default_rng(0).random(most)) / most
        drawn = self.weights.cumsum().searchsorted(quantiles).clip(max=self.size - 1)
        cells, counts = np.unique(drawn, return_counts=True)
        return cells, type(self)(self.coordinates[cells], weights=counts)

    def is_comparable(self, other: Domain) -> bool:
        return isinstance(other, Mesh) and other.points.shape[1] == self.points.shape[1]

    def resampler(self, source: Self) -> Resampler:
        from scipy.sparse import csr_array

        found, shares = simplices.locate(source._unit, source.simplices, source._scaled(self.coordinates))
        columns = source.simplices[found]
        if source.on_cells:
            columns = found[:, None] // (len(source.simplices) // source.size) + 0 * columns
        starts = np.arange(0, shares.size + 1, shares.shape[1])
        matrix = csr_array((shares.ravel(), columns.ravel(), starts), (self.size, source.size))
        matrix.eliminate_zeros()

        def resample(values: np.ndarray) -> np.ndarray:
            rows = [matrix @ row for row in values.reshape(-1, source.size)]
            return np.array(rows, dtype=values.dtype).reshape(*values.shape[:2], -1)

        return resample

    @classmethod
    def covering(cls, domains: Sequence[Self]) -> Self:
        """The finest of those that reach about as far as any."""
        extents = np.array([np.ptp(mesh.points, axis=0).sum() for mesh in domains])
        wide = [mesh for mesh, extent in zip(domains, extents, strict=True) if extent >= 0.98 * extents.max()]
        return max(wide, key=lambda mesh: (mesh.size, mesh.digest))

    def is_deformation_of(self, other: Self) -> bool:
        if self.points.shape != other.points.shape or (self.cells is None) != (other.cells is None):
            return False
        if self.cells is not None and other.cells is not None:
            return self.cells is other.cells or np.array_equal(self.cells, other.cells)
        # With no cells to compare, a cloud that has moved is told from a fresh one by its neighbourhoods.
        some = np.arange(0, self.size, 1 + self.size // PROBED)
        pairs = other._nearest[some, min(1, self.size - 1)]
        apart = np.linalg.norm(self.points[some] - self.points[pairs], axis=1)
        typical = np.linalg.norm(self.points[some] - self.points[some].mean(axis=0), axis=1).mean()
        return bool((apart <= typical / 2).mean() >= KEPT_NEIGHBOURS) or self.size <= 8

    @property
    def positions(self) -> np.ndarray:
        return self.points.ravel()

    def moved(self, positions: np.ndarray) -> Self:
        return type(self)(positions.reshape(self.points.shape), self.cells, on_cells=self.on_cells)

    @cached_property
    def _nearest(self) -> np.ndarray:
        """(cells, a few): each cell itself, and then those nearest to it."""
        from scipy.spatial import KDTree

        places, count = self._scaled(self.coordinates), min(2 * self.points.shape[1] + 3, self.size)
        return KDTree(places).query(places, range(1, count + 1))[1].astype(np.int32)

    @property
    def _unit(self) -> np.ndarray:
        return self._scaled(self.points)

    def _scaled(self, places: np.ndarray) -> np.ndarray:
        """In units of the mesh's size, so that no volume underflows."""
        return (places - self.points.min(axis=0)) / (np.ptp(self.points, axis=0).max() or 1)
