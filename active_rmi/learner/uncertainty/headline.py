"""What a share of the range does not tell. Both functions give fields of `Headline`."""

from typing import Any

import numpy as np

from active_rmi.data.fields import Layout
from active_rmi.learner.measure import field_means


def beside_guesses(error: float, of_mean: float, of_nearest: float) -> dict[str, Any]:
    """From the errors of the model, of the mean of its runs, and of the nearest run."""
    if not (of_mean and of_nearest):
        return {}
    return {"explained": float(1 - error / of_mean), "beside_nearest": float(error / of_nearest)}


def worst_frame(sums: np.ndarray, layout: Layout, ranges: np.ndarray) -> dict[str, Any]:
    """From the `cell_sums` of what was missed, (2, frames, fields), on this layout."""
    scales = np.where(ranges > 0, ranges, np.inf)
    field = int(np.nan_to_num(field_means(sums) / scales).argmax())
    profile = sums[0, :, field] / np.where(sums[1, :, field] > 0, sums[1, :, field], np.inf) / scales[field]
    return {
        "worst_field": layout.names[field],
        "worst_time": float(layout.t[profile.argmax()]) if len(layout.t) > 1 else None,
        "worst_frame_error": float(profile.max()),
    }
