"""A small run on each kind of domain, as a function of a point of the unit square."""

import numpy as np
from pages.kit import new_campaign
from scipy.stats import qmc

TIMES = np.array([0, 0.5, 1])
HEXAHEDRON = [(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0), (0, 0, 1), (1, 0, 1), (1, 1, 1), (0, 1, 1)]


def ell(dimensions=2, side=6):
    """Quadrilaterals or hexahedra on the unit square or cube, but for where x and y both exceed a half."""
    shape = (side + 1,) * dimensions
    points = np.indices(shape).reshape(dimensions, -1).T
    starts = points[(points < side).all(axis=1) & (points[:, :2] < side // 2).any(axis=1)]
    corners = starts[:, None] + np.array(HEXAHEDRON)[: 2**dimensions, :dimensions]
    used, cells = np.unique(np.ravel_multi_index(tuple(corners.T), shape).T, return_inverse=True)
    return points[used] / side, cells.reshape(len(starts), -1)


def ramp(places, point=(0, 0)):
    """Linear in space, so that interpolation is exact."""
    return (1 + point[0]) * places @ [1, 2, 4][: places.shape[-1]] + np.sin(3 * point[1])


def triangles(point):
    points, quads = ell()
    cells, velocity = np.vstack([quads[:, :3], quads[:, [0, 2, 3]]]), points * (1 + point[1])
    return {"points": points, "cells": cells, "u": ramp(points, point), "velocity": velocity}


def moving(point):
    run = triangles(point)
    return run | {"points": run["points"] * [1 + point[0], 1]}


def on_cells(point):
    points, cells = ell()
    u = ramp(points[cells].mean(axis=1), point) * (1 + TIMES[:, None])
    return {"t": TIMES, "points": points, "cells": cells, "u": u}


def solid(point):
    points, cells = ell(3)
    return {"points": points, "cells": cells, "u": ramp(points, point)}


def tube(point):
    """Open along z, so that from there it is seen edge on."""
    angle, z = np.linspace(0, 2 * np.pi, 25).repeat(2), np.tile([0, 1], 25)
    points, cells = np.c_[np.cos(angle), np.sin(angle), z], np.arange(0, 48, 2)[:, None] + [0, 1, 3, 2]
    return {"points": points, "cells": cells, "u": ramp(points, point)}


def truss(point):
    points, quads = ell(side=2)
    cells = np.vstack([quads[:, [side, (side + 1) % 4]] for side in range(4)])
    return {"points": points, "cells": cells, "u": ramp(points, point)}


def rod(point):
    points = np.array([[0.0], [1], [0.2], [0.6], [0.4]])
    return {"points": points, "cells": [[1, 3], [0, 2], [4, 2]], "u": ramp(points, point)}


def cloud(point):
    points = qmc.Halton(2, rng=0).random(800)
    points = points[points.min(axis=1) < 0.5]
    return {"points": points, "u": ramp(points, point)}


def volume(point):
    axes = {name: (np.arange(count) + 0.5) / count for name, count in zip("zyx", (5, 6, 8), strict=True)}
    u = ramp(np.stack(np.meshgrid(*axes.values(), indexing="ij")[::-1], axis=-1), point)
    return axes | {"t": TIMES, "u": np.multiply.outer(1 + TIMES, u)}


def holed(point, fill=None):
    run = volume(point)
    u = np.ma.array(run["u"][:, 0])
    u[:, 2:4, 3:5] = np.ma.masked if fill is None else fill
    return {name: run[name] for name in "txy"} | {"u": u}


def filled(point):
    return holed(point, 1e30)


def trace(point):
    t = np.linspace(0, 1, 30)
    return {"t": t, "u": np.sin((4 + 5 * point[0]) * t) + point[1]}


def numbers(point):
    return {"u": np.sin(5 * point[0]) + point[1], "drag": 101325 + 0.02 * point[0] ** 2}


SHAPES = [triangles, moving, on_cells, solid, tube, truss, rod, cloud, volume, holed, filled, trace, numbers]


def campaign_of(shape, folder):
    campaign = new_campaign(folder, output={"units": {"velocity": "m/s"}})
    for point in qmc.Halton(2, rng=0).random(6):
        campaign.tell(campaign.config.space.from_unit(point), shape(point))
    return campaign
