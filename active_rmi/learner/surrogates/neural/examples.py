"""The values that a training will use, drawn in one pass over the runs. So no run is ever held whole."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import torch
from torch import Tensor

from active_rmi.learner.dataset import Dataset
from active_rmi.learner.selection import Selection

MOST_BYTES = 4e8
START_POINTS, START_CELLS, START_VALUES = 256, 1024, 2e7
FAITHFUL_START = 0.01  # of the range: an initial state that is farther from the first frames is not used


@dataclass(frozen=True)
class Examples:
    """As many for each point. They are drawn by their weight in the error, so all count alike."""

    points: Tensor  # (points, dimension)
    frames: Tensor  # (points, examples)
    cells: Tensor  # the same
    values: Tensor  # (points, examples, channels), and NaN where there is none

    def to(self, device: torch.device) -> Self:
        return type(self)(*(getattr(self, field.name).to(device) for field in fields(self)))

    def only(self, points: Sequence[int]) -> Self:
        return type(self)(*(getattr(self, field.name)[list(points)] for field in fields(self)))


def from_runs(data: Dataset, most: int, rng: np.random.Generator) -> Examples:
    """At most so many in all, and about each value twice if that is fewer."""
    channels, size = data.encoding.channels, len(data.all_frames) * data.layout.domain.size
    count = max(1, int(min(2 * size, min(most, MOST_BYTES / (8 + 4 * channels)) / len(data))))
    frames, cells = np.empty((2, len(data), count), np.int32)
    values = np.empty((len(data), count, channels), np.float32)
    for run in range(len(data)):
        frames[run], cells[run] = draw(data, count, len(data.all_frames), rng)
        for some in data.batches(data.all_frames):
            part = slice(*frames[run].searchsorted([some[0], some[-1] + 1]))
            encoded = data.encoded(run, Selection(some))
            values[run, part] = encoded[frames[run, part] - some[0], :, cells[run, part]]
    values[data.encoding.is_pinned(cells)] = np.nan
    return Examples(*map(torch.from_numpy, (data.points, frames, cells, values)))


def from_initial_states(data: Dataset, rng: np.random.Generator) -> Examples | None:
    """First frames at points that nobody has simulated, which cost nothing. None if there are none to use."""
    if not data.initial_state:
        return None
    first = data.table(data.subsample)[:, 0]
    misses = [
        np.abs(_start(data, data.points[run], data.subsample.cells) - first[run])
        for run in data.spread_runs(4)
    ]
    known = np.mean(misses, axis=(0, 2)) * data.encoding.importance < FAITHFUL_START
    known &= data.encoding.importance > 0
    if not known.any():
        return None
    size = data.layout.domain.size
    points = data.space.sobol(int(np.clip(START_VALUES // size, 16, START_POINTS)), rng)
    cells = np.array([draw(data, min(2 * size, START_CELLS), 1, rng)[1] for _ in points], np.int32)
    values = np.array([_start(data, point, own).T for point, own in zip(points, cells, strict=True)])
    values[data.encoding.is_pinned(cells) | ~known] = np.nan
    return Examples(*map(torch.from_numpy, (points, 0 * cells, cells, values)))


def draw(data: Dataset, count: int, frames: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Rising frames, and a cell in each: one from each of `count` equal shares of the history."""
    frame, share = np.divmod((np.arange(count) + rng.random(count)) * (frames / count), 1)
    cells = data.layout.domain.weights[:-1].cumsum().searchsorted(share)
    return frame.astype(int).clip(max=frames - 1), cells


def _start(data: Dataset, point: np.ndarray, cells: np.ndarray | None) -> np.ndarray:
    """(channels, cells), and NaN for a field that the initial state lacks."""
    state, names, usual = data.initial_state(point), data.layout.names, data.statistics.extremes.reference
    frame = np.array([state.get(name, usual[field]) for field, name in enumerate(names)])
    channels = data.encoding.encode(frame[None], cells)[0]
    channels[: len(names)][~np.isin(names, list(state))] = np.nan
    return channels
