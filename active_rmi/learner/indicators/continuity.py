"""The residual of ∂ρ/∂t + ∇·(ρu) = 0, cell by cell (Jekel et al., 2022) and in weak form."""

from functools import lru_cache

import numpy as np
import torch
from torch.nn.functional import avg_pool2d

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
    box = [max(1, cells // BOXES_ALONG_AN_AXIS) for cells in residual.shape[1:]]
    return float(avg_pool2d(residual, box).abs().mean())


@lru_cache(maxsize=1)
def _residual(evidence: Evidence) -> torch.Tensor | None:
    """(pairs, ny, nx) without the border cells, in density ranges per whole history."""
    layout, first, second = evidence.fields.layout, evidence.pairs, evidence.pairs + 1
    axes = "x" if layout.y is None else "xy"
    density, velocities = evidence.role("density"), [evidence.role(f"velocity_{axis}") for axis in axes]
    if density is None or any(v is None for v in velocities) or not (len(first) and Divergence.suits(layout)):
        return None
    flux = np.stack([density * velocity for velocity in velocities], axis=1)
    steps = (layout.t[second] - layout.t[first]).astype(np.float32)[:, None, None]
    divergence = Divergence(layout)
    residual = divergence(torch.from_numpy(flux[first] + flux[second]) / 2)
    residual += torch.from_numpy((density[second] - density[first]) / steps)
    return divergence.inner(residual) * (
        np.ptp(layout.t) / (evidence.ranges[evidence.roles["density"]] or 1.0)
    )
