"""The residual of ∂ρ/∂t + ∇·(ρu) = 0, cell by cell (Jekel et al., 2022) and in weak form."""

from functools import lru_cache

import numpy as np
import torch
from kornia.filters import spatial_gradient
from torch.nn.functional import avg_pool2d

from active_rmi.data.evidence import Evidence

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
    axes = {name: axis for name, axis in layout.axes.items() if name != "t"}
    density, velocities = evidence.role("density"), {a: evidence.role(f"velocity_{a}") for a in axes}
    if density is None or not len(first) or min(map(len, axes.values())) < 3:
        return None
    density = density / (evidence.ranges[evidence.roles["density"]] or 1.0)
    duration = np.ptp(layout.t)
    residual = torch.from_numpy(density[second] - density[first])
    residual *= torch.from_numpy(duration / (layout.t[second] - layout.t[first]))[:, None, None]
    for name, velocity in velocities.items():
        if velocity is None:
            return None
        flux = density * velocity
        # Kornia's gradient is per cell, and its first component lies along the width.
        gradient = spatial_gradient(torch.from_numpy(flux[first] + flux[second])[:, None] / 2)[:, 0]
        per_length = torch.from_numpy(duration / np.gradient(axes[name])).float()
        residual += gradient[:, 0] * per_length if name == "x" else gradient[:, 1] * per_length[:, None]
    # Its padding halves the derivative at the border.
    return residual[:, :, 1:-1] if layout.y is None else residual[:, 1:-1, 1:-1]
