"""The conservation laws in integral form, over boxes in space and time.

What a box gains is what has flowed in through its sides, even where a shock crosses it. The network gives the
fields at any place and time, so each face's integral is a mean over a few points on it.
"""

from dataclasses import dataclass, replace
from itertools import product
from typing import Self

import numpy as np
import scipy
import torch
from scipy.spatial import KDTree
from torch import Tensor

from active_rmi.data.laws import Laws
from active_rmi.data.space import Space
from active_rmi.learner.dataset import Dataset
from active_rmi.learner.surrogates.neural.coordinates import Inputs, Outputs

SIDE, LONGEST_DURATION = 0.1, 0.25  # as shares of the domain and of the history
LOCATIONS, FEWEST_LOCATIONS = 2048, 64
FACE_POINTS = 16  # at most
DRAWS = 256


@dataclass(frozen=True)
class Boxes:
    """Axes are time and then x, y and z. Along each, the domain runs from 0 to 1."""

    laws: Laws
    space: Space
    outputs: Outputs
    points: np.ndarray  # rows of the unit cube, at which to train on the laws
    times: np.ndarray  # of the frames
    corners: np.ndarray  # (locations, axes)
    sides: np.ndarray  # (axes,)
    lattice: np.ndarray  # (FACE_POINTS, axes)
    factors: Tensor  # (laws, axes): they make a residual a share of what its terms range over

    @classmethod
    def of(cls, data: Dataset, outputs: Outputs) -> Self | None:
        """None if there is no law, or no room for boxes in a domain that stays where it is."""
        layout, rng = data.layout, np.random.default_rng(0)
        if not data.laws.names or layout.moving or data.statistics.extremes.holes_move.any():
            return None
        extents = np.append(np.ptp(layout.t), np.ptp(layout.domain.coordinates, axis=0))
        if len(extents) < 2 or not extents[1:].all():
            return None
        # Each term's range, by how fast it can change a box that fills the domain.
        rates = _ranges(data, outputs) / np.where(extents > 0, extents, np.inf)
        flows = (rates[:, 0] > 0) & (rates[:, 1:].max(axis=1) > 0)
        crossing = np.median(rates[flows, 0] / rates[flows, 1:].max(axis=1)) if flows.any() else np.inf
        sides = np.array([min(SIDE * crossing, LONGEST_DURATION), *[SIDE] * (len(extents) - 1)])
        corners = scipy.stats.qmc.Sobol(len(sides), rng=rng).random(LOCATIONS) * (1 - sides)
        corners = corners[_lie_inside(data, corners[:, 1:])]
        if len(corners) < FEWEST_LOCATIONS:
            return None
        totals = (rates / sides).sum(axis=1, keepdims=True)
        factors = 1 / np.where(extents > 0, extents * sides, np.inf) / np.where(totals > 0, totals, np.inf)
        times = (layout.t - layout.t[0]) / (extents[0] or 1)
        lattice = scipy.stats.qmc.Sobol(len(sides), rng=rng).random(FACE_POINTS)
        points = data.space.sobol(LOCATIONS, rng)
        return cls(
            data.laws, data.space, outputs, points, times, corners, sides, lattice, torch.from_numpy(factors)
        )

    def to(self, device: torch.device) -> Self:
        return replace(self, factors=self.factors.to(device))

    def rows(
        self, inputs: Inputs, points: np.ndarray, locations: np.ndarray, count: int, rng: np.random.Generator
    ) -> Tensor:
        """The network's inputs at these locations and points: (*locations' shape, axes, 2, count, size).

        The lattice is shifted at random, so a face's mean is unbiased. Opposite faces share their points, so
        whatever does not vary between them cancels exactly.
        """
        axes = len(self.sides)
        within = (self.lattice[:count] + rng.random((*locations.shape, axes, 1, 1, axes))) % 1
        within = np.where(np.eye(axes, dtype=bool)[:, None, None], np.arange(2)[:, None, None], within)
        places = self.corners[locations][..., None, None, None, :] + within * self.sides
        frames = np.interp(places[..., 0], self.times, np.arange(len(self.times)))
        parts = points[..., None, None, None, :], frames, 2 * places[..., 1:] - 1
        return inputs.anywhere(*(torch.tensor(part).to(self.factors.device) for part in parts))

    def residuals(self, outputs: Tensor, points: np.ndarray) -> Tensor:
        """(laws, *locations' shape), from the network's outputs for those `rows`."""
        values = torch.from_numpy(self.space.values(points)).to(outputs.device)[..., None, None, None, :]
        params = dict(zip(self.space.names, values.unbind(-1), strict=True))
        faces = self.laws(self.outputs.to_fields(outputs), params, torch).mean(dim=-1)
        across = (faces[..., 1] - faces[..., 0]).diagonal(dim1=1, dim2=-1)
        return torch.einsum("l...a,la->l...", across, self.factors).float()


def _ranges(data: Dataset, outputs: Outputs) -> np.ndarray:
    """(laws, axes): how widely each density and flux varies, as the fields and parameters do."""
    rng = np.random.default_rng(0)
    fields = outputs.to_fields(torch.from_numpy(rng.uniform(-0.5, 0.5, (DRAWS, len(outputs.span))))).numpy()
    values = data.space.values(data.space.sobol(DRAWS, rng))
    terms = data.laws(fields, dict(zip(data.space.names, values.T, strict=True)))
    return np.subtract(*np.quantile(terms, [0.95, 0.05], axis=-1))


def _lie_inside(data: Dataset, corners: np.ndarray) -> np.ndarray:
    """Which boxes keep clear of holes, and of wherever the mesh does not reach."""
    places, cells = data.layout.domain.coordinates, data.subsample.cells
    cells = np.arange(len(places)) if cells is None else cells
    tree = KDTree(((places - places.min(axis=0)) / np.ptp(places, axis=0))[cells])
    probes = corners[:, None] + SIDE * np.array(list(product((0, 0.5, 1), repeat=places.shape[1])))
    distances, nearest = tree.query(probes)
    spacing = tree.query(tree.data[nearest], [min(2 * places.shape[1] + 1, len(cells))])[0][..., 0]
    filled = ~np.isnan(data.statistics.extremes.reference[:, cells]).any(axis=0)
    return ((distances <= spacing) & filled[nearest]).all(axis=1)
