"""A mesh or a cloud as a curve or as pixels. Values at points are interpolated, and those on cells flat."""

from functools import lru_cache

import numpy as np

from active_rmi.data.domain import Mesh, simplices
from active_rmi.viz.forms.kinds import Curve, Extent, Raster, Slice
from active_rmi.viz.forms.scanlines import rasterize

PIXELS = 480  # along the longer side
FLAT = 1e-6  # a mesh thinner than this share of its size is flat, but for rounding
SEGMENT_PIXELS = 6  # the width of a segment
DISC = 0.8  # the radius of a cloud's point, as a share of the distance to the points around it
PROBED = 2000  # simplices, in choosing where to look from


def extents(mesh: Mesh) -> dict[str, Extent]:
    """Of the axes along which it is not flat."""
    axes = [Extent(n, float(c.min()), float(c.max())) for n, c in zip("xyz", mesh.points.T, strict=False)]
    size = max(high - low for _, low, high in axes)
    wide = [axis for axis in axes if axis.high - axis.low > FLAT * size]
    return {axis.name: axis for axis in wide or [Extent("x", axes[0].low - 0.5, axes[0].low + 0.5)]}


def facing_axis(surface: Mesh) -> str:
    """The axis along which most of it is seen. A near tie goes to z."""
    some = surface.simplices[:: 1 + len(surface.simplices) // PROBED]
    points = surface.points / np.ptp(surface.points, axis=0).max()
    seen = np.array([simplices.sizes(np.delete(points, axis, 1), some).sum() for axis in range(3)])
    return "xyz"[int(np.argmax(seen * [1, 1.1, 1.2]))]


def curve(mesh: Mesh, x: Extent) -> Curve:
    along = mesh.points[:, "xyz".index(x.name)]
    if mesh.cells is None:
        order = along.argsort()
        return Curve(x, along[order], order)
    order = along[mesh.cells].min(axis=1).argsort()
    cells = mesh.cells[order]
    # Each segment's left end, its right end, and that again, to be NaN if a gap follows.
    ends = np.take_along_axis(cells, along[cells].argsort(axis=1)[:, [0, -1, -1]], axis=1)
    places = along[ends]
    places[:-1, 2][places[1:, 0] > places[:-1, 1]] = np.nan
    return Curve(x, places.ravel(), order.repeat(3) if mesh.on_cells else ends.ravel())


@lru_cache(maxsize=4)  # the viewer asks again for each field, time and point
def raster(mesh: Mesh, x: Extent, y: Extent, cut: Slice | None) -> Raster:
    if mesh.cell_dimension == 1:
        x, y = _padded(x), _padded(y)
    sizes = np.array([x.high - x.low, y.high - y.low])
    counts = (PIXELS * (sizes / sizes.max()).clip(min=0.4)).round().astype(int)
    columns, rows = counts.tolist()
    # From the lower left corner, and with the height above the slice last.
    origin = {x.name: x.low, y.name: y.low} | dict([cut] if cut else [])
    points = (mesh.points[:, ["xyz".index(name) for name in origin]] - list(origin.values())) / sizes.max()
    pitch = sizes / sizes.max() / counts
    if mesh.cells is None:
        pixels, cells, shares = _discs(points, pitch, columns, rows)
    else:
        points[:, :2] = points[:, :2] / pitch - 0.5
        points[:, 2:] *= PIXELS
        pixels, cells, shares = _cells(mesh, points, columns, rows)
    all_cells = np.zeros((rows, columns, cells.shape[1]), np.intp)
    all_shares = np.full(all_cells.shape, np.nan)
    at = np.divmod(pixels, columns)
    all_cells[at], all_shares[at] = cells, shares
    return Raster(x, y, all_cells, all_shares, cut, projected=bool(cut) and mesh.cell_dimension < 3)


def _cells(mesh: Mesh, points: np.ndarray, columns: int, rows: int) -> tuple[np.ndarray, ...]:
    """The pixels that the mesh covers, with the indices and weights of each one's values."""
    assert mesh.cells is not None
    dimension, drawn = mesh.cell_dimension, np.arange(len(mesh.cells))
    if dimension == 3:
        above, below = points[:, 2] >= 0, points[:, 2] <= 0
        drawn = np.flatnonzero(above[mesh.cells].any(axis=1) & below[mesh.cells].any(axis=1))
    if dimension == 1:
        nodes, corners = _ribbons(mesh.cells, points[:, :2])
    else:
        split = simplices.SPLITS[dimension, mesh.cells.shape[1]]
        nodes = mesh.cells[drawn][:, split].reshape(-1, dimension + 1)
        corners = points[nodes, :dimension]
    pixels, found, shares = rasterize(corners, columns, rows)
    if dimension < points.shape[1] == 3:  # the highest part below the slice hides the rest
        height = (points[nodes[found], 2] * shares).sum(axis=1)
        order = np.argsort(-height)[np.count_nonzero(height > 0) :]
        seen = order[np.unique(pixels[order], return_index=True)[1]]
        pixels, found, shares = pixels[seen], found[seen], shares[seen]
    if mesh.on_cells:  # each cell has as many simplices, side by side
        return pixels, drawn[found * len(drawn) // max(len(nodes), 1), None], np.ones(1)
    return pixels, nodes[found], shares


def _ribbons(segments: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two triangles along each segment: the points whose values they take, and their corners."""
    along = points[segments[:, 1]] - points[segments[:, 0]]
    along *= SEGMENT_PIXELS / 2 / np.linalg.norm(along, axis=1, keepdims=True).clip(min=1e-9)
    ends, sides = np.array([0, 0, 1, 0, 1, 1]), np.array([-1, 1, 1, -1, 1, -1])
    # It overshoots each end by half its width, which closes the joints.
    offsets = (2 * ends - 1)[:, None] * along[:, None] + sides[:, None] * along[:, None, ::-1] * [-1, 1]
    return segments[:, ends].reshape(-1, 3), (points[segments[:, ends]] + offsets).reshape(-1, 3, 2)


def _discs(points: np.ndarray, pitch: np.ndarray, columns: int, rows: int) -> tuple[np.ndarray, ...]:
    """As `_cells`, for a cloud. Each point is a disc or a ball that meets its neighbours, so gaps stay."""
    from scipy.spatial import KDTree

    places = np.zeros((rows * columns, points.shape[1]))
    places[:, :2] = (np.indices((rows, columns)).reshape(2, -1).T[:, ::-1] + 0.5) * pitch
    tree = KDTree(points, balanced_tree=False, compact_nodes=False)
    distances, nearest = tree.query(places)
    used, inverse = np.unique(nearest, return_inverse=True)
    spacing = tree.query(points[used], [min(4 * points.shape[1] + 1, len(points))])[0][:, 0]
    pixels = np.flatnonzero(distances <= np.maximum(DISC * spacing[inverse], pitch.max()))
    return pixels, nearest[pixels, None], np.ones(1)


def _padded(axis: Extent) -> Extent:
    margin = 0.03 * (axis.high - axis.low)
    return Extent(axis.name, axis.low - margin, axis.high + margin)
