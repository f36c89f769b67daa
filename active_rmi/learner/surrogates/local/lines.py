"""The runs seen as lines: the cells that share one coordinate of a grid."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from active_rmi.data.threads import in_threads
from active_rmi.learner.dataset import Dataset
from active_rmi.learner.selection import FrameCache, Selection
from active_rmi.learner.surrogates.local import compiled
from active_rmi.learner.surrogates.local.table import Table

SAMPLED_LINES = 256  # of each run: on finer grids, a query's nearest lines would all lie side by side


class Lines:
    """Along `y` they are rows, and along `x` columns. In one dimension they are cells, and in three planes.

    Attributes:
        count: How many a run has.
        sampled: Those that serve as samples. All are predicted, but only these are held in memory.
        subsampled: The indices of those that the dataset's subsample touches.
    """

    def __init__(self, data: Dataset, axis: str) -> None:
        self.data, self.axis = data, axis
        domain, thinned = data.layout.domain, data.subsample_layout.domain
        self._index = list(domain.axes).index(axis)
        self.count = len(domain.axes[axis])
        spacing = max(1, self.count // SAMPLED_LINES)
        self.sampled = np.arange(spacing // 2, self.count, spacing)
        self._cells, self._subsample_cells = (
            self._split(np.arange(d.size), d.shape) for d in (domain, thinned)
        )
        kept = np.arange(domain.size) if data.subsample.cells is None else data.subsample.cells
        self.subsampled = np.flatnonzero(np.isin(domain.axes[axis], thinned.axes[axis]))
        self._positions = np.isin(self._cells[self.subsampled[0]], kept)

    def of(self, values: np.ndarray) -> np.ndarray:
        """From (..., cells) to (lines, ..., width)."""
        return self._split(values, self.data.layout.domain.shape)

    @cached_property
    def subsample(self) -> Tensor:
        """(runs, lines, frames, channels, width): the sampled lines, as the subsample thins them."""
        data, frames = self.data, self.data.subsample.frames
        cells = self._cells[self.sampled][:, self._positions]
        lines = np.empty(
            (len(data), len(cells), len(frames), data.encoding.channels, cells.shape[1]), np.float32
        )
        own, wanted = list(data.subsample_layout.domain.shape), Selection(frames, np.sort(cells, axis=None))
        own[self._index] = len(cells)
        held = data.table(data.subsample) if np.array_equal(self.subsampled, self.sampled) else None

        def fill(first: int, last: int) -> None:
            for run in range(first, last):
                lines[run] = self._split(data.encoded(run, wanted) if held is None else held[run], tuple(own))

        in_threads(fill, len(data), lines.nbytes)
        return torch.from_numpy(lines)

    @cached_property
    def position_weights(self) -> Tensor:
        """(width,): the share of a line that each of the subsample's positions stands for."""
        weights = self.data.subsample_layout.domain.weights[self._subsample_cells[0]]
        return torch.from_numpy(weights / weights.sum()).float()

    def table(self, selection: Selection) -> Table:
        """Every run's sampled lines, at the subsample or at whole frames."""
        if selection == self.data.subsample:
            return self._subsample_table
        table, places = self._frames.get(selection.frames, self._load)
        return table.at(places)

    def frame_bytes(self) -> np.ndarray:
        """Each frame's part of a table, with room for the copies that predicting from it makes."""
        cells = len(self.data) * len(self.sampled) * self._support.sum(axis=1) + 4 * self._cells.size
        return 4 * self.data.encoding.channels * cells

    def _split(self, values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        block = values.reshape(*values.shape[:-1], *shape)
        lines = np.moveaxis(block, values.ndim - 1 + self._index, 0)
        return lines.reshape(len(lines), *values.shape[:-1], -1)

    @cached_property
    def _subsample_table(self) -> Table:
        stored = self.subsample.flatten(2).flatten(0, 1).numpy()
        return Table.of(stored, np.ones(self.subsample.shape[2:], bool), self._subsample_cells)

    @cached_property
    def _frames(self) -> FrameCache[Table]:
        return FrameCache(self.frame_bytes())

    @cached_property
    def _support(self) -> np.ndarray:
        """(frames, width): the positions along a line at which some run is not zero."""
        data = self.data
        inside = np.ones((len(data.all_frames), self._cells.shape[1]), bool)
        for axis, index in enumerate(np.unravel_index(self._cells[0], data.layout.domain.shape)):
            if axis != self._index and data.encoding.keeps_zero:
                start, stop = data.statistics.support[:, axis].T
                inside &= (start[:, None] <= index) & (index < stop[:, None])
        return inside

    def _load(self, frames: np.ndarray) -> Table:
        data = self.data
        kept = self._support[frames][:, None].repeat(data.encoding.channels, axis=1)
        stored = np.empty((len(data), len(self.sampled), int(kept.sum())), np.float32)
        table = Table.of(stored.reshape(len(data) * len(self.sampled), stored.shape[2]), kept, self._cells)
        size, starts = kept.shape[1] * self._cells.size, table.starts[self.sampled]

        def fill(first: int, last: int) -> None:
            for run in range(first, last):
                done = 0
                for some in data.batches(frames):
                    start, stop = table.places.searchsorted(
                        size * np.array([done, done + len(some)], np.uint64)
                    )
                    values, places = data.encoded(run, Selection(some)).ravel(), table.places[start:stop]
                    compiled.gather(values, places - size * done, starts, stored[run, :, start:stop])
                    done += len(some)

        in_threads(fill, len(data), stored.nbytes)
        return table
