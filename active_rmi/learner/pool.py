"""The points that may still be proposed, so that none is proposed twice."""

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from active_rmi.data.space import Params, Space

SAME_POINT = 1e-9
MOST_NUDGES = 2000


class CandidatePool:
    """With a `pool`, only its points may be chosen."""

    def __init__(self, space: Space, taken: np.ndarray, pool: list[Params] | None = None) -> None:
        self.space, self.taken = space, taken
        self.is_given = pool is not None
        if pool is None and space.listed is not None:
            pool = space.points(space.listed)
        self._pool = pool
        self._pool_points = space.to_unit(pool or [])
        self._open = self.are_vacant(self._pool_points)

    @property
    def exhausted(self) -> bool:
        return not self._open.any() if self._pool is not None else len(self.taken) >= self.space.size

    def are_vacant(self, points: np.ndarray) -> np.ndarray:
        if not (len(self.taken) and len(points)):
            return np.ones(len(points), dtype=bool)
        return KDTree(self.taken).query(points)[0] > SAME_POINT

    def nearest(self, points: np.ndarray) -> np.ndarray:
        """For each point, the nearest that can be simulated. Outside a pool it may be a taken one."""
        if self._pool is None:
            return self.space.snap(points)
        vacant = self._pool_points[self._open]
        return vacant[cdist(points, vacant).argmin(axis=1)]

    def settle(self, point: np.ndarray, rng: np.random.Generator) -> np.ndarray | None:
        """A vacant point at or near this one. None if constraints leave few points, and none is found."""
        settled, step = self.nearest(point[None]), 1e-2
        for _ in range(MOST_NUDGES):
            if self.are_vacant(settled)[0]:
                return settled[0]
            settled = self.nearest(np.clip(point + step * rng.normal(size=point.shape), 0, 1)[None])
            step = min(2 * step, 0.5)
        return None

    def params(self, point: np.ndarray) -> Params:
        if self._pool is None:
            return self.space.from_unit(point)
        return self._pool[int(cdist([point], self._pool_points).argmin())]  # exact, with no round trip

    def take(self, point: np.ndarray) -> None:
        self.taken = np.vstack([self.taken, point])
        self._open &= cdist([point], self._pool_points)[0] > SAME_POINT
