"""Finds the pixels inside triangles, or inside a plane's cut through tetrahedra, row by row."""

import numpy as np

SLACK = 1e-7  # so that a pixel on an edge between two simplices is not missed by both


def rasterize(corners: np.ndarray, columns: int, rows: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each pixel of each simplex: its flat index, the simplex, and its barycentric coordinates there.

    Args:
        corners: (simplices, 3, 2) or (simplices, 4, 3). Pixels lie at whole x and y, and at z = 0.
        columns: Of pixels.
        rows: Of pixels.
    """
    low = np.ceil(corners.min(axis=1)[:, :2] - SLACK).clip(min=0)
    high = np.floor(corners.max(axis=1)[:, :2] + SLACK).clip(max=[columns - 1, rows - 1])
    kept = np.flatnonzero((low <= high).all(axis=1))
    edges = corners[kept, 1:] - corners[kept, :1]
    solid = np.abs(np.linalg.det(edges)) > 1e-10 * np.linalg.norm(edges, axis=2).prod(axis=1)
    kept, inverse = kept[solid], np.linalg.inv(edges[solid])
    # Barycentric coordinates are linear in x and y, and none is negative inside.
    gradients = np.concatenate([-inverse.sum(axis=2, keepdims=True), inverse], axis=2)
    at_origin = -np.einsum("sd,sdc->sc", corners[kept, 0], gradients)
    at_origin[:, 0] += 1
    simplex, row = _ranges(low[kept, 1], high[kept, 1])
    start, slope = at_origin[simplex] + row[:, None] * gradients[simplex, 1], gradients[simplex, 0]
    with np.errstate(divide="ignore", invalid="ignore"):
        reach = (start + SLACK) / np.abs(slope)
    first = np.ceil(-reach.min(axis=1, where=slope >= 0, initial=np.inf)).clip(0, columns)
    last = np.floor(reach.min(axis=1, where=slope < 0, initial=columns - 1))
    line, column = _ranges(first, last)
    return row[line] * columns + column, kept[simplex[line]], start[line] + column[:, None] * slope[line]


def _ranges(first: np.ndarray, last: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every whole number from each `first` to its `last`, after the index of that pair."""
    counts = np.fmax(last - first + 1, 0).astype(int)
    pair = np.arange(len(counts)).repeat(counts)
    return pair, first[pair].astype(int) + np.arange(len(pair)) - (counts.cumsum() - counts)[pair]
