"""When single precision is enough."""

import numpy as np

RESOLVED = 1e-6  # of a field's range: rounding below this is lost in any model's error
SMALLEST, LARGEST = 1e-30, 1e30


def suits_float32(low: np.ndarray, high: np.ndarray) -> bool:
    """Whether fields that run from `low` to `high`, each (fields,), lose nothing that matters in it."""
    size, spread = np.maximum(np.abs(low), np.abs(high)), high - low
    fine = (spread == 0) | (size * np.finfo(np.float32).eps / 2 <= RESOLVED * spread)
    least = np.where(low > 0, low, size)
    return bool((fine & (size <= LARGEST) & ((least == 0) | (least >= SMALLEST))).all())


def narrowed(values: np.ndarray) -> np.ndarray:
    """(frames, fields, cells), in float32 if that suits them."""
    if values.dtype == np.float32:
        return values
    low, high = (np.nan_to_num(pick.reduce(values, axis=(0, 2))) for pick in (np.fmin, np.fmax))
    return values.astype(np.float32) if suits_float32(low, high) else values
