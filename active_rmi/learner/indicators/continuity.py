"""The residual of ∂ρ/∂t + ∇·(ρu) = 0, cell by cell (Jekel et al., 2022) and in weak form."""

from functools import lru_cache

import numpy as np
import torch

from active_rmi.data.evidence import Evidence
from active_rmi.learner.indicators.residuals import has_residual, mean_over_boxes, residual


def continuity(evidence: Evidence) -> float | None:
    cells = _residual(evidence)
    return None if cells is None else float(cells.abs().mean())


def weak_continuity(evidence: Evidence) -> float | None:
    """The residual is averaged over boxes first, which cancels what comes of sampling a sharp front."""
    cells = _residual(evidence)
    return None if cells is None else mean_over_boxes(cells)


@lru_cache(maxsize=1)
def _residual(evidence: Evidence) -> torch.Tensor | None:
    axes = reversed(evidence.fields.layout.domain.axes)
    roles = ["density", *(f"velocity_{axis}" for axis in axes)]
    if not (set(roles) <= set(evidence.roles) and has_residual(evidence)):
        return None
    density, *velocities = (evidence.fields[evidence.roles[role]] for role in roles)
    density = density / (evidence.ranges[evidence.roles["density"]] or 1.0)
    return residual(evidence, density, np.stack([density * velocity for velocity in velocities], axis=1))
