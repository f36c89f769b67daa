"""The residual of a conservation law on a grid, between consecutive frames."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool1d, avg_pool2d, avg_pool3d

from active_rmi.data.evidence import Evidence
from active_rmi.learner.divergence import Divergence

BOXES_ALONG_AN_AXIS = 12


def has_residual(evidence: Evidence) -> bool:
    return len(evidence.pairs) > 0 and Divergence.suits(evidence.fields.layout.domain)


def residual(evidence: Evidence, density: np.ndarray, flux: np.ndarray) -> Tensor:
    """(pairs, *shape) without the border cells, in density per whole history, times cells' sizes.

    Args:
        evidence: For its times and grid.
        density: (frames, *shape).
        flux: (frames, components along x, y and z, *shape).
    """
    layout, first, second = evidence.fields.layout, evidence.pairs, evidence.pairs + 1
    domain = layout.domain
    # Made free of units, since the filter works in float32.
    duration, length = float(np.ptp(layout.t)), max(float(np.ptp(axis)) for axis in domain.axes.values())
    steps = ((layout.t[second] - layout.t[first]) / duration).reshape(-1, *[1] * len(domain.shape))
    divergence = Divergence(domain.moved(domain.positions / length))
    size = float(np.abs(flux).max()) or 1.0
    cells = divergence(torch.from_numpy((flux[first] + flux[second]) / size).float()).double()
    cells *= size / 2 * duration / length
    cells += torch.from_numpy(density[second] - density[first]) / torch.from_numpy(steps)
    sizes = divergence.inner(torch.from_numpy(domain.weights.reshape(domain.shape)))
    return divergence.inner(cells) * (sizes / sizes.mean())


def mean_over_boxes(cells: Tensor) -> float:
    """Within a box the differences telescope, which leaves the law's integral form."""
    pool = (avg_pool1d, avg_pool2d, avg_pool3d)[cells.ndim - 2]
    box = [max(1, count // BOXES_ALONG_AN_AXIS) for count in cells.shape[1:]]
    return float(pool(cells[:, None], box).abs().mean())
