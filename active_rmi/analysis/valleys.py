"""What the searches for an optimum and for an observation's parameters share."""

import numpy as np
from scipy.spatial import KDTree


def valleys(points: np.ndarray, costs: np.ndarray, count: int) -> np.ndarray:
    """The indices of the `count` lowest points that have no lower one among their nearest neighbours."""
    neighbours = min(2 * points.shape[1] + 3, len(points))
    nearest = KDTree(points).query(points, range(1, neighbours + 1))[1]
    rank = costs.argsort(kind="stable").argsort()
    floors = np.flatnonzero(rank <= rank[nearest].min(axis=1))
    return floors[rank[floors].argsort()][:count]
