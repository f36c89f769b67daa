"""The residual of ∂ρ/∂t + ∇·(ρu) = 0, cell by cell (Jekel et al., 2022) and in weak form."""

from functools import lru_cache

import numpy as np
import torch
from torch.nn.functional import avg_pool1d, avg_pool2d, avg_pool3d

from active_rmi.data.evidence import Evidence
from active_rmi.learner.divergence import Divergence

BOXES_ALONG_AN_AXIS = 12


def continuity(evidence: Evidence) -> float | None:
    residual = _residual(evidence)
    return None if residual is None else float(residual.abs().mean())


def weak_continuity(evidence: Evidence) -> float | None:
    """The residual is averaged over boxes first, which cancels what comes of sampling a sharp front."""
    residual = _residual(evidence)
    if residual is None:
        return None
    pool = (avg_pool1d, avg_pool2d, avg_pool3d)[residual.ndim - 2]
    box = [max(1, cells // BOXES_ALONG_AN_AXIS) for cells in residual.shape[1:]]
    return float(pool(residual[:, None], box).abs().mean())


@lru_cache(maxsize=1)
def _residual(evidence: Evidence) -> torch.Tensor | None:
    """(pairs, *shape) without the border cells, in density ranges per whole history, times cells' sizes."""
    layout, first, second = evidence.fields.layout, evidence.pairs, evidence.pairs + 1
    domain, roles = layout.domain, ["density", *(f"velocity_{axis}" for axis in reversed(layout.domain.axes))]
    if not (set(roles) <= set(evidence.roles) and len(first) and Divergence.suits(domain)):
        return None
    density, *velocities = (evidence.fields[evidence.roles[role]] for role in roles)
    # Made free of units, since the filter works in float32.
    duration, length = float(np.ptp(layout.t)), max(float(np.ptp(axis)) for axis in domain.axes.values())
    density = density / (evidence.ranges[evidence.roles["density"]] or 1.0)
    flux = np.stack([density * (velocity * (duration / length)) for velocity in velocities], axis=1)
    steps = ((layout.t[second] - layout.t[first]) / duration).reshape(-1, *[1] * len(domain.shape))
    divergence = Divergence(domain.moved(domain.positions / length))
    size = float(np.abs(flux).max()) or 1.0
    residual = divergence(torch.from_numpy((flux[first] + flux[second]) / size).float()).double() * (size / 2)
    residual += torch.from_numpy(density[second] - density[first]) / torch.from_numpy(steps)
    sizes = divergence.inner(torch.from_numpy(domain.weights.reshape(domain.shape)))
    return divergence.inner(residual) * (sizes / sizes.mean())
