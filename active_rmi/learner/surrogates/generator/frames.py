"""Training frames in a seeded order, from memory if they fit and otherwise streamed from their files."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from active_rmi.data.fields import Layout

HELD_BYTES = 1e9
READERS = 4  # threads, each with one batch in hand


def inputs_at(points: np.ndarray, times: np.ndarray, layout: Layout) -> Tensor:
    """The network's inputs, from rows of the unit cube and a time for each."""
    share = (times - layout.t[0]) / (np.ptp(layout.t) or 1.0)
    points = np.broadcast_to(points, (len(times), points.shape[-1]))
    return torch.from_numpy(2 * np.column_stack([points, share]) - 1).float()


@dataclass(frozen=True)
class Frames:
    """Frame i is frame i % len(t) of run i // len(t)."""

    layout: Layout
    points: np.ndarray
    readers: Sequence[Callable[[np.ndarray], np.ndarray]]

    def __len__(self) -> int:
        return len(self.points) * len(self.layout.t)

    def inputs(self, indices: np.ndarray) -> Tensor:
        runs, frames = np.divmod(indices, len(self.layout.t))
        return inputs_at(self.points[runs], self.layout.t[frames], self.layout)

    def shuffled(self, seed: int, batch: int, steps: range) -> Iterator[np.ndarray]:
        """Each step's indices. Every epoch has its own order, so any step can be resumed from."""
        order = lru_cache(2)(lambda epoch: np.random.default_rng([seed, epoch]).permutation(len(self)))
        for step in steps:
            epochs, places = np.divmod(np.arange(step * batch, (step + 1) * batch), len(self))
            yield np.concatenate([order(epoch)[places[epochs == epoch]] for epoch in np.unique(epochs)])

    def load(self, batches: Iterable[np.ndarray], device: torch.device) -> Iterator[tuple[Tensor, Tensor]]:
        """Each batch's inputs and true fields, on the device."""
        if 4 * len(self.points) * math.prod(self.layout.shape) <= HELD_BYTES:
            held = torch.empty(len(self.points), *self.layout.shape, device=device)
            for run, read in zip(held, self.readers, strict=True):
                run.copy_(torch.from_numpy(read(np.arange(len(self.layout.t)))))
            everything = self.inputs(np.arange(len(self))).to(device), held.flatten(0, 1)
            for indices in batches:
                chosen = torch.from_numpy(indices).to(device, non_blocking=True)
                yield everything[0][chosen], everything[1][chosen]
            return
        with ThreadPoolExecutor(READERS) as threads:
            reading = (threads.submit(self._read, indices) for indices in batches)
            ahead = deque(islice(reading, READERS))
            while ahead:
                inputs, truth = ahead.popleft().result()
                ahead.extend(islice(reading, 1))
                yield inputs.to(device), truth.to(device)

    def _read(self, indices: np.ndarray) -> tuple[Tensor, Tensor]:
        runs, frames = np.divmod(indices, len(self.layout.t))
        values = [self.readers[run](frame[None]) for run, frame in zip(runs, frames, strict=True)]
        return self.inputs(indices), torch.from_numpy(np.concatenate(values))
