"""The error of Jekel et al. (2022): each field's mean absolute difference over its range, averaged."""

import numpy as np
import torch
from torch import Tensor

CONSTANT = 1e-6  # a field whose range is below this share of its size is only rounding


def field_ranges(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Each field's range, and zero for a constant one."""
    spans = high.astype(float) - low
    return np.where(spans > CONSTANT * np.maximum(np.abs(low), np.abs(high)), spans, 0.0)


def relative_error(differences: np.ndarray, ranges: np.ndarray) -> float:
    """From each field's mean absolute difference. Constant fields are left out."""
    varying = ranges > 0
    return float(np.mean(differences[varying] / ranges[varying])) if varying.any() else 0.0


def local_range(values: Tensor) -> Tensor:
    """The greatest less the least of the 3 × 3 cells around each, over the last two axes."""
    ends = []
    for pick in (torch.maximum, torch.minimum):
        end = values
        for _ in range(2):
            wider = end.clone()
            pick(end[..., 1:], end[..., :-1], out=wider[..., 1:])
            pick(wider[..., :-1], end[..., 1:], out=wider[..., :-1])
            end = wider.mT
        ends.append(end)
    return ends[0] - ends[1]
