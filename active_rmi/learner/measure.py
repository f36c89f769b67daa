"""The error of Jekel et al. (2022): each field's mean absolute difference over its range, averaged.

Cells count by their weights. Those that hold no value, or never change, set no range.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

# A field whose range is below this share of its size varies only by rounding.
SINGLE_ROUNDING, DOUBLE_ROUNDING = 1e-6, 1e-11
ALIKE = 1e-6  # of the range: runs that differ by less in a cell do not vary there
INTERFACE_JUMP = 0.1  # of the range, between a cell's neighbours


@dataclass(frozen=True, eq=False)
class Extremes:
    """Each field's least and greatest value in the cells that change, from frame to frame or run to run."""

    reference: np.ndarray  # (fields, cells): any one frame, which holds the value of each unchanging cell
    changing: np.ndarray  # (fields, cells)
    low: np.ndarray  # (fields,), and infinite while nothing has changed
    high: np.ndarray
    rounding: np.ndarray  # (fields,): by the precision that the simulator gave
    holes_move: np.ndarray  # (fields,): some cell has a value only at times, or only in some runs

    @classmethod
    def of(cls, reference: np.ndarray) -> Self:
        each = np.ones(len(reference))
        unchanged = np.zeros(reference.shape, bool)
        return cls(reference, unchanged, np.inf * each, -np.inf * each, SINGLE_ROUNDING * each, each < 0)

    @property
    def ranges(self) -> np.ndarray:
        """Zero for a constant field."""
        spans = self.high - self.low
        return np.where(spans > self.rounding * np.maximum(np.abs(self.low), np.abs(self.high)), spans, 0.0)

    def including(self, values: np.ndarray, present: np.ndarray | bool = True) -> Self:
        """With some more frames, (frames, fields, cells), of which only the `present` fields count."""
        low, high, reference = np.fmin.reduce(values), np.fmax.reduce(values), self.reference
        present, empty = np.reshape(present, (-1, 1)), np.isnan(values).any(axis=0)
        same = np.where(np.isnan(reference), np.isnan(low), (low == reference) & (high == reference) & ~empty)
        changing = self.changing | (~same & present)
        with np.errstate(over="ignore"):
            double = (np.abs(high.astype(np.float32) - high) > 0).any(axis=1)
        lowest = np.fmin.reduce(np.fmin(low, reference), axis=1, where=changing, initial=np.inf)
        highest = np.fmax.reduce(np.fmax(high, reference), axis=1, where=changing, initial=-np.inf)
        return type(self)(
            reference,
            changing,
            np.minimum(self.low, lowest),
            np.maximum(self.high, highest),
            np.where(double, DOUBLE_ROUNDING, self.rounding),
            self.holes_move | (changing & ((empty & present) | np.isnan(reference))).any(axis=1),
        )


def cell_sums(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """From (frames, fields, cells) to (2, frames, fields): weighted sums that skip NaN, and their weights."""
    weights = weights.astype(values.dtype)
    sums = np.einsum("tfc,c->tf", values, weights)  # `@` would set BLAS threads spinning
    if not np.isnan(sums).any():
        return np.array([sums, np.ones_like(sums)], dtype=float)
    held = ~np.isnan(values)
    return np.array(
        [np.einsum("tfc,c->tf", part, weights) for part in (np.where(held, values, 0), held)], float
    )


def field_means(sums: np.ndarray, frame_weights: np.ndarray | float = 1.0) -> np.ndarray:
    """(fields,), from `cell_sums`. NaN for a field that holds no value."""
    total, weight = (sums * np.reshape(frame_weights, (-1, 1))).sum(axis=1)
    return total / np.where(weight > 0, weight, np.nan)


def relative_error(differences: np.ndarray, ranges: np.ndarray) -> float:
    """From each field's mean absolute difference. Constant and absent fields are left out."""
    counted = (ranges > 0) & ~np.isnan(differences)
    return float(np.mean(differences[counted] / ranges[counted])) if counted.any() else 0.0
