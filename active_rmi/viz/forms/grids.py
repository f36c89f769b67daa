"""A grid as pixels. Each shows the cell under it, and cells may be uneven, or outnumber the pixels."""

import numpy as np

from active_rmi.data.domain import Domain
from active_rmi.viz.forms.kinds import Extent, Raster, Slice


def extent(name: str, centres: np.ndarray) -> Extent:
    """To the cells' outer edges."""
    gaps = _gaps(centres)
    return Extent(name, float(centres[0] - gaps[0] / 2), float(centres[-1] + gaps[-1] / 2))


def raster(grid: Domain, x: Extent, y: Extent, cut: Slice | None, most_pixels: int) -> Raster:
    columns, rows = (_pixels(grid.axes[axis.name], axis, most_pixels) for axis in (x, y))
    places, share = {x.name: columns, y.name: rows[:, None]}, 1.0
    if cut:
        _, low, high = extent(cut.axis, grid.axes[cut.axis])
        places[cut.axis], share = np.array(cut.position), 1.0 if low <= cut.position <= high else np.nan
    indices = [((c[1:] + c[:-1]) / 2).searchsorted(places[name]) for name, c in grid.axes.items()]
    cells = np.ravel_multi_index(indices, grid.shape)[..., None]
    return Raster(x, y, cells, np.broadcast_to(share, cells.shape), cut)


def _pixels(centres: np.ndarray, axis: Extent, most: int) -> np.ndarray:
    gaps = _gaps(centres)
    return axis.centres(min(len(centres), most) if np.ptp(gaps) < 0.01 * gaps.min() else most)


def _gaps(centres: np.ndarray) -> np.ndarray:
    return np.diff(centres) if len(centres) > 1 else np.array([abs(centres[0]) or 1.0])
