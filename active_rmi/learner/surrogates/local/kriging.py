"""Kriging from a few well-chosen neighbours, so that the cost of a query hardly grows with the data.

Features are in units of the length scale. The kernel is Matérn 3/2, and the mean an unknown constant.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from active_rmi.learner.device import best_device
from active_rmi.learner.jit import by_rows
from active_rmi.learner.surrogates.local import compiled

BLOCK = 2_000_000  # distances held at one time
PLACES_PER_GROUP = 8
FEWEST_QUERIES = 32  # at a time, or the product waits on memory


def matern(squared_distance: Tensor) -> Tensor:
    distance = squared_distance.clamp(min=1e-12).sqrt()
    return (1 + distance) * torch.exp(-distance)


def squared_distances(queries: Tensor, known: Tensor) -> Tensor:
    """(queries, known), as one matrix product."""
    return _left(queries) @ _right(known).mT


def distance_blocks(queries: Tensor, right: Tensor, multiple: int = 1) -> Iterator[tuple[slice, Tensor]]:
    """Squared distances from some queries at a time to the points that `as_targets` made `right` of.

    Each block overwrites the last, since fresh ones would leave the heap in pieces.
    """
    size = multiple * max(1, max(FEWEST_QUERIES, BLOCK // len(right)) // multiple)
    left, block = _left(queries).to(right.device), right.new_empty(min(size, len(queries)), len(right))
    for start in range(0, len(queries), size):
        rows = slice(start, min(start + size, len(queries)))
        yield rows, torch.mm(left[rows], right.T, out=block[: rows.stop - start])


def as_targets(known: Tensor) -> Tensor:
    return _right(known).to(best_device())


class Neighbours:
    """Finds the nearest of the `known` samples. Each is in a group, which a query may have to avoid."""

    def __init__(self, known: Tensor, groups: Tensor) -> None:
        self.known, self._targets, self._groups = known.contiguous(), as_targets(known), groups.numpy()
        sizes = groups.bincount().tolist()
        self._members = [members.numpy() for members in groups.argsort().split(sizes)]
        self._fewest = len(known) - max(sizes)

    def nearest(self, queries: Tensor, count: int, avoid: Tensor | None = None, groups: int = 0) -> Tensor:
        """(queries, count) indices.

        Args:
            queries: (queries, features).
            count: How many to find for each.
            avoid: A group for each query, of which none is taken.
            groups: Take members of at least so many. A run's lines can be all alike, and crowd out the rest.
        """
        found = np.empty((len(queries), min(count, self._fewest)), np.int64)
        for rows, block in distance_blocks(queries, self._targets):
            squared = block.cpu().numpy()
            for row, group in zip(squared, [] if avoid is None else avoid[rows].tolist(), strict=False):
                row[self._members[group]] = np.inf
            by_rows(compiled.smallest, [], [squared.view(np.int32), found[rows]], 2 * squared.size)
            if groups:
                compiled.diversify(self._groups, groups, squared, found[rows])
        return torch.from_numpy(found)

    def informative(
        self, queries: Tensor, count: int, among: int, noise: float, avoid: Tensor | None = None
    ) -> Tensor:
        """`count` of the `among` nearest, each the one that most lowers the query's variance given the rest.

        Nearest samples mostly repeat each other, so this does as well as three times as many of them.
        """
        nearest = self.nearest(queries, among, avoid, among // PLACES_PER_GROUP).numpy()
        picks = np.empty((len(queries), min(count, nearest.shape[1])), np.int64)
        own = [queries.contiguous().numpy(), nearest, picks]
        by_rows(compiled.select, [self.known.numpy(), noise], own, 8 * picks.size * among)
        return torch.from_numpy(picks)


class Kriging:
    """Many small GPs, from each query's neighbours' `offsets` from it: (queries, neighbours, features)."""

    def __init__(self, offsets: Tensor, noise: float | Tensor) -> None:
        kernel = matern(squared_distances(offsets, offsets).double())
        kernel.diagonal(dim1=1, dim2=2).copy_(torch.as_tensor(noise).double() + 1)
        self._whitener = whitener = torch.empty(kernel.shape, dtype=torch.float64)
        by_rows(compiled.whitener, [], [kernel.detach().numpy(), whitener.numpy()], 8 * kernel.numel())
        if not whitener[:, -1, -1].isfinite().all():
            raise ArithmeticError("the covariance of a line's neighbours is not positive definite")
        cross = matern(offsets.square().sum(-1).double())
        sides = torch.stack([cross, torch.ones_like(cross)], dim=1)
        both = (sides.detach() @ whitener.mT) @ whitener
        if kernel.requires_grad:  # a step of refinement has the gradient of the solution
            both = both + ((sides - both @ kernel) @ whitener.mT) @ whitener
        solved, self._level = both.unbind(1)
        multiplier = (1 - solved.sum(1)) / self._level.sum(1)
        weights = solved + multiplier[:, None] * self._level
        self.weights = weights.float()
        self.variance = (1 + noise - (weights * cross).sum(1) + multiplier).clamp(min=1e-9).float()

    def amplitude(self, values: Tensor) -> Tensor:
        """The signal's size around each query, from `values` shaped (queries, neighbours, outputs)."""
        mean = (self._level / self._level.sum(1, keepdim=True))[:, None]
        whitening = (self._whitener - self._whitener.sum(2, keepdim=True) * mean).float()
        return (whitening @ values).abs_().mean(dim=(1, 2))


def _left(points: Tensor) -> Tensor:
    squared = points.square().sum(-1, keepdim=True)
    return torch.cat([points, squared, torch.ones_like(squared)], dim=-1)


def _right(points: Tensor) -> Tensor:
    squared = points.square().sum(-1, keepdim=True)
    return torch.cat([-2 * points, torch.ones_like(squared), squared], dim=-1)
