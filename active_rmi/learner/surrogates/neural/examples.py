"""The values that a training will use, drawn in one pass over the runs. So no run is ever held whole."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from active_rmi.learner.dataset import Dataset
from active_rmi.learner.selection import Selection
from active_rmi.learner.surrogates.neural.coordinates import Inputs, Outputs
from active_rmi.learner.surrogates.neural.network import Ensemble

MOST_BYTES, TESTED_VALUES = 4e8, 30_000
START_POINTS, START_CELLS, START_VALUES = 256, 1024, 2e7
FAITHFUL_START = 0.01  # of the range: an initial state that is farther from the first frames is not used


@dataclass(frozen=True)
class Examples:
    """As many for each point. They are drawn by their weight in the error, so all count alike."""

    points: Tensor  # (points, dimension)
    frames: Tensor  # (points, examples)
    cells: Tensor  # the same
    values: Tensor  # (points, examples, outputs), and NaN where there is none
    used: Tensor  # the indices of the points that count

    @classmethod
    def of(cls, data: Dataset, outputs: Outputs, *arrays: np.ndarray) -> Self:
        """From points, frames, cells and the channels there, which are overwritten."""
        points, frames, cells, channels = map(torch.from_numpy, arrays)
        channels[data.encoding.is_pinned(arrays[2])] = np.nan
        gain, shift = outputs.to_channels(data.encoding)
        values = channels[..., : len(gain)].sub_(shift).div_(gain.where(gain > 0, np.nan))
        return cls(points, frames, cells, values, torch.arange(len(points)))

    def to(self, device: torch.device) -> Self:
        return type(self)(*(getattr(self, field.name).to(device) for field in fields(self)))

    def only(self, points: Sequence[int]) -> Self:
        return replace(self, used=torch.tensor(points).to(self.used.device))

    @property
    def size(self) -> int:
        return len(self.used) * self.frames.shape[1]

    def batch(self, inputs: Inputs, indices: np.ndarray) -> tuple[Tensor, Tensor]:
        """The network's inputs and its targets, for `indices` of any shape that are below `size`."""
        index = torch.from_numpy(indices).to(self.used.device)
        where = self.used[index // self.frames.shape[1]], index % self.frames.shape[1]
        return inputs(self.points[where[0]], self.frames[where], self.cells[where]), self.values[where]

    def error(self, inputs: Inputs, ensemble: Ensemble) -> float:
        """Of the members' mean, as a share of the ranges."""
        rows, targets = self.batch(inputs, np.arange(0, self.size, 1 + self.size // TESTED_VALUES))
        return float((ensemble.predict(rows).mean(dim=0) - targets).abs().nanmean().nan_to_num())


def from_runs(data: Dataset, outputs: Outputs, most: int, rng: np.random.Generator) -> Examples:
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
    return Examples.of(data, outputs, data.points, frames, cells, values)


def from_subsample(data: Dataset, outputs: Outputs, most: int, rng: np.random.Generator) -> Examples:
    """The same from what the GPs hold already, so that no run is read."""
    subsample, shape = data.subsample, (len(data), 1 + most // len(data))
    frames = rng.choice(len(subsample.frames), shape, p=data.frame_weights)
    cells = rng.choice(data.subsample_layout.domain.size, shape, p=data.subsample_layout.domain.weights)
    values = data.table(subsample)[np.arange(len(data))[:, None], frames, :, cells]
    cells = cells if subsample.cells is None else subsample.cells[cells]
    return Examples.of(data, outputs, data.points, subsample.frames[frames], cells, values)


def from_initial_states(data: Dataset, outputs: Outputs, rng: np.random.Generator) -> Examples | None:
    """First frames at points that nobody has simulated, which cost nothing. None if there are none to use."""
    if not data.initial_state:
        return None
    first = Selection(data.all_frames[:1], data.subsample.cells)
    misses = [
        np.abs(_start(data, data.points[run], first.cells) - data.encoded(run, first)[0])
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
    values[..., ~known] = np.nan
    return Examples.of(data, outputs, points, 0 * cells, cells, values)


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
