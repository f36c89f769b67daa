"""Some frames of every run, held in memory as lines, and weighted sums of those."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from active_rmi.learner import compiled
from active_rmi.learner.jit import by_rows


@dataclass(frozen=True)
class Table:
    """A line's index counts through the runs, and then through their mirror images.

    Cells that are zero in every run may be left out.
    """

    stored: np.ndarray  # (runs × lines, kept values)
    shape: tuple[int, ...]  # of a line: (frames, channels, width)
    places: np.ndarray  # for each value in `spans`, its rising index in a line
    spans: np.ndarray  # (start, stop) of each stretch of `stored`'s columns that is in use

    @classmethod
    def of(cls, stored: np.ndarray, kept: np.ndarray) -> Self:
        """`kept` is shaped like a line, and says which of its values are stored."""
        places = np.flatnonzero(kept).astype(np.uint32)
        return cls(stored, kept.shape, places, np.array([[0, len(places)]]))

    def at(self, frames: np.ndarray) -> "Table":
        """The frames at these rising positions, with nothing copied."""
        if len(frames) == self.shape[0]:
            return self
        size = self.shape[1] * self.shape[2]
        spans = self.places.searchsorted((size * np.column_stack([frames, frames + 1])).astype(np.uint32))
        places = [self.places[a:b] % size + size * new for new, (a, b) in enumerate(spans)]
        return Table(self.stored, (len(frames), *self.shape[1:]), np.concatenate(places), spans)

    def blend(self, chosen: Tensor, weights: Tensor, parity: Tensor | None = None) -> Tensor:
        """A weighted sum for each row of `chosen`. `parity` is each channel's sign in a mirror image."""
        return self._apply(compiled.blend, chosen, weights, parity)

    def spread(self, chosen: Tensor, centre: Tensor, parity: Tensor | None = None) -> Tensor:
        """The mean distance of the chosen lines from `centre`, cell by cell."""
        return self._apply(compiled.spread, chosen, centre.flatten(1), parity)

    def _apply(self, loop: Callable, chosen: Tensor, by_line: Tensor, parity: Tensor | None) -> Tensor:
        out = np.empty((len(chosen), np.prod(self.shape)), np.float32)
        by_channel = np.ones(self.shape[1], np.float32) if parity is None else parity.numpy()
        signs = by_channel[self.places // self.shape[2] % self.shape[1]]
        own = [chosen.contiguous().numpy(), by_line.contiguous().numpy(), out]
        size = chosen.numel() * len(self.places) / 4  # sums go far quicker than most work on as many bytes
        by_rows(loop, [self.stored, self.spans, self.places, signs], own, size)
        return torch.from_numpy(out).view(-1, *self.shape)
