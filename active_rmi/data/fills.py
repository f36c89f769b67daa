"""Fill values, such as 1e30 or -9999, which codes write where a cell has no value."""

import numpy as np

CONVENTIONAL = np.array([-999, -9999, -99999, 1e20, -1e20, 1e30, -1e30, 1e35, -1e35, 9.969209968386869e36])
MARGIN = 100  # one counts as a fill only if it is so many times larger than every other value


def find_fill(values: np.ndarray) -> float:
    """One field's fill value, or NaN."""
    sizes = np.nan_to_num(np.abs(values))
    for fill in CONVENTIONAL[_matches(values.flat[sizes.argmax()], CONVENTIONAL)]:
        if 0 < MARGIN * float(sizes[~_matches(values, fill)].max(initial=0)) < abs(fill):
            return float(fill)
    return np.nan


def without_fills(values: np.ndarray, fills: np.ndarray | float) -> np.ndarray:
    """With NaN in their place. `fills` broadcasts against `values`, and is NaN for a field that has none."""
    return values if np.isnan(fills).all() else np.where(_matches(values, fills), np.nan, values)


def _matches(values: np.ndarray, fill: np.ndarray | float) -> np.ndarray:
    return np.abs(values - fill) <= 1e-6 * np.abs(fill)  # it may have passed through float32
