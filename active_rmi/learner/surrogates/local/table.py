"""Some frames of every run, held in memory as lines, and weighted sums of those."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from active_rmi.learner.jit import by_rows
from active_rmi.learner.surrogates.local import compiled


@dataclass(frozen=True)
class Table:
    """A line's index counts through the runs, and then through their mirror images.

    Sums come out as (frames, channels, cells). Cells that are zero in every run may be left out.
    """

    stored: np.ndarray  # (runs × sampled lines, kept values)
    shape: tuple[int, int, int]  # of a sum
    starts: np.ndarray  # for each line of a sum, its first cell
    places: np.ndarray  # for each value in `spans`, its rising index in a sum, from its line's first cell
    spans: np.ndarray  # (start, stop) of each stretch of `stored`'s columns that is in use

    @classmethod
    def of(cls, kept: np.ndarray, cells: np.ndarray) -> "Table":
        """An empty one. `kept`, (frames, channels, width), marks the values to store. `cells` is by line."""
        frame, channel, position = kept.nonzero()
        places = ((frame * kept.shape[1] + channel) * cells.size + cells[0, position]).astype(np.uint64)
        shape = len(kept), kept.shape[1], cells.size
        stored = np.empty((0, len(places)), np.float32)
        return cls(stored, shape, np.ascontiguousarray(cells[:, 0]), places, np.array([[0, len(places)]]))

    def holding(self, runs: np.ndarray) -> "Table":
        """`runs` is (runs, sampled lines, kept values)."""
        stored = runs.reshape(len(runs) * runs.shape[1], runs.shape[2])
        stored.flags.writeable = False  # as a mapped file is, so that each loop is compiled once
        return replace(self, stored=stored)

    def at(self, frames: np.ndarray) -> "Table":
        """The frames at these rising positions, with nothing copied."""
        if len(frames) == self.shape[0]:
            return self
        size = self.shape[1] * self.shape[2]
        spans = self.places.searchsorted((size * np.column_stack([frames, frames + 1])).astype(np.uint64))
        places = [self.places[a:b] % size + size * new for new, (a, b) in enumerate(spans)]
        return replace(self, shape=(len(frames), *self.shape[1:]), places=np.concatenate(places), spans=spans)

    def blend(self, chosen: Tensor, weights: Tensor, parity: Tensor | None = None) -> np.ndarray:
        """A weighted sum for each row of `chosen`. `parity` is each channel's sign in a mirror image."""
        return self._apply(compiled.blend, [], chosen, weights, parity)

    def spread(
        self, chosen: Tensor, centre: np.ndarray, scales: Tensor, parity: Tensor | None = None
    ) -> np.ndarray:
        """The mean distance of the chosen lines from `centre`, cell by cell, times each line's scale."""
        return self._apply(compiled.spread, [centre.ravel()], chosen, scales, parity)

    def _apply(
        self, loop: Callable, shared: list[np.ndarray], chosen: Tensor, by_line: Tensor, parity: Tensor | None
    ) -> np.ndarray:
        out = np.zeros(self.shape, np.float32)
        by_channel = np.ones(self.shape[1], np.float32) if parity is None else parity.numpy()
        signs = by_channel[self.places // self.shape[2] % self.shape[1]]
        own = [self.starts, chosen.contiguous().numpy(), by_line.contiguous().numpy()]
        size = chosen.numel() * len(self.places) / 4  # sums go far quicker than most work on as many bytes
        by_rows(loop, [self.stored, self.spans, self.places, signs, out.ravel(), *shared], own, size)
        return out
