"""Kriging from a few well-chosen neighbours, so that the cost of a query hardly grows with the data.

Features are in units of the length scale. The kernel is Matérn 3/2, and the mean an unknown constant.
"""

import torch
from torch import Tensor
from torch.nn.functional import embedding, pad

BLOCK = 8_000_000  # distances held at one time
FOLD = 8


def matern(squared_distance: Tensor) -> Tensor:
    distance = squared_distance.clamp(min=1e-12).sqrt()
    return (1 + distance) * torch.exp(-distance)


def squared_distances(queries: Tensor, known: Tensor) -> Tensor:
    """(queries, known), as one matrix product."""
    return _left(queries) @ _right(known).mT


class Neighbours:
    """Finds the nearest of many known samples. Each belongs to a group, which a query may have to avoid."""

    def __init__(self, known: Tensor, groups: Tensor) -> None:
        self.known, self.groups = known, groups
        self._right = pad(_right(known), (0, 0, 0, -len(known) % FOLD))
        self._right[len(known) :, -1] = torch.finfo().max / 4
        self._padded_groups = pad(groups, (0, -len(known) % FOLD), value=-1)
        self._fewest = len(known) - int(groups.bincount().max())

    def nearest(self, queries: Tensor, count: int, avoid: Tensor | None = None) -> Tensor:
        """(queries, count) indices. `avoid` gives a group for each query."""
        count, found = min(count, self._fewest), []
        for rows in torch.arange(len(queries)).split(max(1, BLOCK // len(self._right))):
            squared = _left(queries[rows]) @ self._right.T
            if avoid is not None:
                squared.masked_fill_(avoid[rows, None] == self._padded_groups, torch.inf)
            found.append(_smallest(squared, count))
        return torch.cat(found)

    def informative(
        self, queries: Tensor, count: int, among: int, noise: float, avoid: Tensor | None = None
    ) -> Tensor:
        """`count` of the `among` nearest, each the one that most lowers the query's variance given the rest.

        Nearest samples mostly repeat each other, so this does as well as three times as many of them.
        It is conditional selection (Huan et al., 2023), by a partial Cholesky factorisation.
        """
        nearest = self.nearest(queries, among, avoid)
        offsets = embedding(nearest, self.known).sub_(queries[:, None])
        squared = torch.linalg.vector_norm(offsets, dim=-1).square()
        # The added one stands for the unknown mean.
        covariance = matern(squared) + 1
        variance = torch.full_like(covariance, 2 + noise)
        factor = offsets.new_empty(len(queries), min(count, nearest.shape[1]), nearest.shape[1])
        each, picks = torch.arange(len(queries)), []
        for step in range(factor.shape[1]):
            pick = (covariance.square() / variance).max(dim=1).indices
            lengths = (squared + squared[each, pick, None])[:, None]
            column = matern(lengths.baddbmm_(offsets[each, pick, None], offsets.mT, alpha=-2)).add_(1)
            column.baddbmm_(factor[each, None, :step, pick], factor[:, :step], alpha=-1)
            scale = variance[each, pick, None].rsqrt()
            column = torch.mul(column[:, 0], scale, out=factor[:, step])
            covariance.addcmul_(column, covariance[each, pick, None] * scale, value=-1)
            variance.addcmul_(column, column, value=-1).clamp_(min=noise / 2)
            variance[each, pick] = torch.inf  # so that it is not picked again
            picks.append(pick)
        return nearest.gather(1, torch.stack(picks, dim=1))


class Kriging:
    """Many small GPs, from each query's neighbours' `offsets` from it: (queries, neighbours, features)."""

    def __init__(self, offsets: Tensor, noise: float | Tensor) -> None:
        identity = self._identity = torch.eye(offsets.shape[1], device=offsets.device)
        kernel = (
            matern(squared_distances(offsets, offsets).double()) * (1 - identity) + (1 + noise) * identity
        )
        self._factor = torch.linalg.cholesky(kernel)
        cross = matern(offsets.square().sum(-1).double())
        solved, self._level = torch.cholesky_solve(torch.stack([cross, cross**0], -1), self._factor).unbind(
            -1
        )
        multiplier = (1 - solved.sum(1)) / self._level.sum(1)
        weights = solved + multiplier[:, None] * self._level
        self.weights = weights.float()
        self.variance = (1 + noise - (weights * cross).sum(1) + multiplier).clamp(min=1e-9).float()

    def amplitude(self, values: Tensor) -> Tensor:
        """The signal's size around each query, from `values` shaped (queries, neighbours, outputs)."""
        centring = self._identity - (self._level / self._level.sum(1, keepdim=True))[:, None]
        whitening = torch.linalg.solve_triangular(self._factor, centring, upper=False).float()
        return (whitening @ values).abs_().mean(dim=(1, 2))


def _left(points: Tensor) -> Tensor:
    squared = points.square().sum(-1, keepdim=True)
    return torch.cat([points, squared, torch.ones_like(squared)], dim=-1)


def _right(points: Tensor) -> Tensor:
    squared = points.square().sum(-1, keepdim=True)
    return torch.cat([-2 * points, torch.ones_like(squared), squared], dim=-1)


def _smallest(values: Tensor, count: int) -> Tensor:
    """The same as topk, which is slow on long rows: the smallest values lie in the smallest folds."""
    width = values.shape[1] // FOLD
    if width < 4 * count:
        return values.topk(count, largest=False, sorted=False).indices
    folds = values.view(-1, FOLD, width).amin(dim=1).topk(count, largest=False, sorted=False).indices
    members = (folds[:, :, None] + width * torch.arange(FOLD, device=values.device)).flatten(1)
    return members.gather(1, values.gather(1, members).topk(count, largest=False, sorted=False).indices)
