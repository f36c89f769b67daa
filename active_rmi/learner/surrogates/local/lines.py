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
        self._mapped: Table | None = None  # of every frame
        self._unasked = set(data.all_frames.tolist()) if data.cache.folder else set()

    def of(self, values: np.ndarray) -> np.ndarray:
        """From (..., cells) to (lines, ..., width)."""
        return self._split(values, self.data.layout.domain.shape)

    @cached_property
    def subsample(self) -> Tensor:
        """(runs, lines, frames, channels, width): the sampled lines, as the subsample thins them."""
        return torch.from_numpy(self.data.cache.remembered(f"subsample-{self._name}", self._read_subsample))

    def _read_subsample(self) -> np.ndarray:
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
        return lines

    @cached_property
    def position_weights(self) -> Tensor:
        """(width,): the share of a line that each of the subsample's positions stands for."""
        weights = self.data.subsample_layout.domain.weights[self._subsample_cells[0]]
        return torch.from_numpy(weights / weights.sum()).float()

    def table(self, selection: Selection) -> Table:
        """Every run's sampled lines, at the subsample or at whole frames."""
        if selection == self.data.subsample:
            return self._subsample_table
        if self._mapped is None and self._is_worth_caching(selection.frames):
            self._mapped = self._cached()
        if self._mapped is not None:
            return self._mapped.at(selection.frames)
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
        blank = Table.of(np.ones(self.subsample.shape[2:], bool), self._subsample_cells)
        return blank.holding(self.subsample.flatten(2).numpy())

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

    def _is_worth_caching(self, frames: np.ndarray) -> bool:
        """True once: when most of a history has been asked for, or at once if its table is in the cache."""
        if not self._unasked:
            return False
        self._unasked -= set(frames.tolist())
        if len(self._unasked) > len(self.data.all_frames) // 2 and self.data.cache.find(self._name) is None:
            return False
        self._unasked.clear()
        return True

    @property
    def _name(self) -> str:
        return f"lines-{self._index}"

    def _cached(self) -> Table | None:
        data, frames = self.data, self.data.all_frames
        blank = self._blank(frames)
        shape = len(data), len(self.sampled), len(blank.places)
        if (stored := data.cache.find(self._name)) is None:
            stored = data.cache.written(
                self._name, shape, lambda run: self._read(run, frames, blank, np.empty(shape[1:], np.float32))
            )
        return None if stored is None else blank.holding(stored)

    def _load(self, frames: np.ndarray) -> Table:
        blank = self._blank(frames)
        stored = np.empty((len(self.data), len(self.sampled), len(blank.places)), np.float32)

        def fill(first: int, last: int) -> None:
            for run in range(first, last):
                self._read(run, frames, blank, stored[run])

        in_threads(fill, len(stored), stored.nbytes)
        return blank.holding(stored)

    def _blank(self, frames: np.ndarray) -> Table:
        return Table.of(
            self._support[frames][:, None].repeat(self.data.encoding.channels, axis=1), self._cells
        )

    def _read(self, run: int, frames: np.ndarray, table: Table, out: np.ndarray) -> np.ndarray:
        """One run's rows of a table."""
        size, starts, done = table.shape[1] * table.shape[2], table.starts[self.sampled], 0
        for some in self.data.batches(frames):
            start, stop = table.places.searchsorted(size * np.array([done, done + len(some)], np.uint64))
            values, places = self.data.encoded(run, Selection(some)).ravel(), table.places[start:stop]
            compiled.gather(values, places - size * done, starts, out[:, start:stop])
            done += len(some)
        return out
