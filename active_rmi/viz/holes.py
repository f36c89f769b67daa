"""A fill value, such as 1e30, is drawn as a hole. So here it becomes NaN, which sets no scale."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from active_rmi.data.fields import Fields
from active_rmi.data.sample import FILL_MARGIN, FILL_VALUES, Sample

if TYPE_CHECKING:
    from active_rmi.learner.dataset import Dataset


def without_fills(values: np.ndarray, fills: np.ndarray | float) -> np.ndarray:
    """`fills` broadcasts against `values`, and is NaN for a field that has none."""
    if np.isnan(fills).all():
        return values
    return np.where(np.abs(values - fills) <= 1e-6 * np.abs(fills), np.nan, values)


def find_fill(values: np.ndarray) -> float:
    """One field's fill value or NaN, where there is no campaign to say."""
    ends = np.array([np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)])
    for fill in FILL_VALUES:
        if np.isclose(ends, fill, rtol=1e-6).any():
            others = np.fmax.reduce(np.abs(without_fills(values, fill)), axis=None)
            if FILL_MARGIN * float(others) < abs(fill):
                return float(fill)
    return np.nan


def simulated(data: "Dataset", sample: Sample, times: Sequence[float]) -> Fields:
    """A run as `Dataset.fields` gives it, but at any times, and with NaN for fill values."""
    domain = sample.layout.domain if data.layout.moving else data.layout.domain
    layout = replace(data.layout, t=np.array(times), domain=domain)
    return Fields(layout, sample.on(layout, data.statistics.fills))
