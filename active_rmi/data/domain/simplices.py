"""Segments, triangles and tetrahedra: splitting cells into them, their sizes, and finding points in them."""

import math

import numpy as np

# By a cell's dimensions and corners, in VTK's order: the corners of the simplices that fill it.
SPLITS = {
    (1, 2): [[0, 1]],
    (2, 3): [[0, 1, 2]],
    (2, 4): [[0, 1, 2], [0, 2, 3]],
    (3, 4): [[0, 1, 2, 3]],
    (3, 8): [[0, 1, 2, 6], [0, 2, 3, 6], [0, 3, 7, 6], [0, 7, 4, 6], [0, 4, 5, 6], [0, 5, 1, 6]],
}
BLOCK = 50_000  # simplices or points at a time
# Simplices tried for each point, nearest first: a few for all, and more for those that are still not found.
# Beside a much finer region, or in a thin layer, hundreds can be nearer than the one that holds the point.
CANDIDATES = (4, 64, 1024)
MOST_TRIES = 4_000_000  # in the last round: if more are left than that allows, they lie outside
MARGIN = 0.5  # of a simplex's own size: two meshes cut the corners of a curved boundary differently


def sizes(points: np.ndarray, simplices: np.ndarray) -> np.ndarray:
    """Each one's length, area or volume, in any number of dimensions around it."""

    def of(block: np.ndarray) -> np.ndarray:
        edges = points[block[:, 1:]] - points[block[:, :1]]
        return np.sqrt(np.abs(np.linalg.det(edges @ edges.mT))) / math.factorial(edges.shape[1])

    return np.concatenate([of(simplices[start : start + BLOCK]) for start in range(0, len(simplices), BLOCK)])


def locate(points: np.ndarray, simplices: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each wanted point, the simplex that holds it, and its barycentric coordinates there.

    A point just outside the mesh is moved onto it. One that is far outside gets NaN.
    """
    from scipy.spatial import KDTree

    tree = KDTree(sum(points[corner] for corner in simplices.T) / simplices.shape[1])
    found, shares = np.zeros(len(wanted), int), np.full((len(wanted), simplices.shape[1]), -np.inf)
    for count in CANDIDATES:
        missing, step = np.flatnonzero(shares.min(axis=1) < -1e-9), BLOCK * CANDIDATES[0] // count
        if count == CANDIDATES[-1] and len(missing) * count > MOST_TRIES:
            break
        for some in (missing[start : start + step] for start in range(0, len(missing), step)):
            near = tree.query(wanted[some], range(1, min(count, len(simplices)) + 1))[1]
            options = _barycentric(points[simplices[near]], wanted[some, None])
            best = np.arange(len(some)), options.min(axis=2).argmax(axis=1)
            found[some], shares[some] = near[best], options[best]
    inside = np.where(shares > 1e-9, shares, 0)  # so that a point takes no NaN from a hole beside it
    inside[shares.min(axis=1) < -MARGIN] = np.nan
    return found, inside / inside.sum(axis=1, keepdims=True)


def _barycentric(corners: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """By least squares, which also serves a surface in three dimensions."""
    edges = corners[..., 1:, :] - corners[..., :1, :]
    gram, offset = edges @ edges.mT, (wanted - corners[..., 0, :])[..., None]
    ridge = 1e-14 * gram.max(axis=(-2, -1), keepdims=True) + np.finfo(float).tiny  # for collapsed ones
    solved = np.linalg.solve(gram + ridge * np.eye(gram.shape[-1]), edges @ offset)
    shares = np.concatenate([1 - solved.sum(axis=-2), solved[..., 0]], axis=-1)
    missed = np.linalg.norm(edges.mT @ solved - offset, axis=(-2, -1))
    # A solid that has collapsed, as in a cloud with four points in a plane, holds nothing beside itself.
    reach = MARGIN if edges.shape[-2] < edges.shape[-1] else 1e-6
    is_off = missed > reach * np.sqrt(gram.max(axis=(-2, -1)))
    return np.where(is_off[..., None], -np.inf, shares)
