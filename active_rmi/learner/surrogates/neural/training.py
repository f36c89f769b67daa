"""Trains an ensemble on the mean absolute error, which is the error that users are told."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, distributed

from active_rmi.learner.context import TrainingContext
from active_rmi.learner.device import best_device, has_bfloat16
from active_rmi.learner.surrogates.neural.boxes import Boxes
from active_rmi.learner.surrogates.neural.coordinates import Inputs
from active_rmi.learner.surrogates.neural.examples import Examples
from active_rmi.learner.surrogates.neural.network import Ensemble
from active_rmi.learner.surrogates.neural.soap import Soap

START_SHARE = 0.125
LEARNING_RATE, WARM_UP_STEPS = 3e-2, 40
# Misses below this share of the range count by their square, which shrinks to nothing as training ends.
# Under the absolute error alone, a field that is zero in most cells is often never learned.
HUBER_WIDTH = 0.03
DRAWN_STEPS = 32  # batches are drawn for so many at a time
BOXES, FACE_POINTS, RESIDUAL_WIDTH = 16, 4, 0.01
CPU = torch.device("cpu")

Streams = list[np.random.Generator]  # one for each member, so that it trains alike on any worker


class Size(NamedTuple):
    width: int
    depth: int
    batch: int


LARGE, SMALL = Size(96, 6, 2048), Size(32, 4, 512)


@dataclass(frozen=True)
class Trainer:
    """`penalty` is the weight of the conservation laws, at points that nobody has simulated."""

    inputs: Inputs
    runs: Examples
    batch: int
    starts: Examples | None = None
    boxes: Boxes | None = None
    penalty: float = 0.0

    def to(self, device: torch.device) -> Self:
        parts = {name: getattr(self, name) for name in ("inputs", "runs", "starts", "boxes")}
        return replace(self, **{name: part.to(device) for name, part in parts.items() if part})

    def train(self, start: Ensemble, steps: int, seed: int, first_member: int = 0) -> Ensemble:
        """On this process's device. The learning rate rises briefly, and then falls to zero."""
        device = best_device()
        ensemble, here = start.to(device), self.to(device)
        streams = [np.random.default_rng([seed, first_member + k]) for k in range(len(start.first))]
        optimisers = [Soap(layer.requires_grad_()) for layer in ensemble]
        precision = torch.bfloat16 if has_bfloat16(device) else torch.float32
        box_streams = [rng.spawn(1)[0] for rng in streams]  # a penalty then changes no batch
        for step, (inputs, targets) in zip(range(steps), here._batches(streams), strict=False):
            with torch.enable_grad():
                outputs, left = ensemble(inputs, precision), 1 - step / steps
                misses = (outputs.detach() - targets).nan_to_num_(0, 0, 0)  # NaN is where there is no target
                loss = (outputs * misses.div_(HUBER_WIDTH * left**2).clamp_(-1, 1)).sum() / inputs.shape[1]
                if self.penalty:
                    loss = loss + self.penalty * here._violation(ensemble, precision, box_streams)
            rate = LEARNING_RATE * min((step + 1) / WARM_UP_STEPS, 1) * left
            for optimiser, gradient in zip(optimisers, torch.autograd.grad(loss, ensemble), strict=True):
                optimiser.step(gradient.nan_to_num_(0, 0, 0), rate)
        if not all(layer.isfinite().all() for layer in ensemble):
            raise ArithmeticError("the neural field's training diverged")
        return ensemble.to(device)

    def train_on(
        self, workers: int, context: TrainingContext, start: Ensemble, steps: int, seed: int
    ) -> Ensemble:
        """The same, with the members spread over so many workers."""
        parts: list[Ensemble] = []
        context.share(workers, partial(self._train_share, start.to(CPU), steps, seed, parts))
        return Ensemble.joined(parts).to(best_device())

    def _train_share(self, start: Ensemble, steps: int, seed: int, parts: list[Ensemble]) -> None:
        if not distributed.is_initialized():
            parts.append(self.train(start, steps, seed))
            return
        rank, workers, members = distributed.get_rank(), distributed.get_world_size(), len(start.first)
        own = slice(rank * members // workers, (rank + 1) * members // workers)
        parts += [start] * workers
        distributed.all_gather_object(parts, self.train(start.members(own), steps, seed, own.start).to(CPU))

    def _batches(self, streams: Streams) -> Iterator[tuple[Tensor, ...]]:
        size = min(self.batch, self.runs.size)
        of_starts = round(START_SHARE * size) if self.starts else 0
        sources = [(self.runs, size - of_starts), *([(self.starts, of_starts)] if self.starts else [])]
        while True:
            parts = []
            for examples, count in sources:
                indices = [rng.integers(examples.size, size=(DRAWN_STEPS, count)) for rng in streams]
                parts.append(examples.batch(self.inputs, np.stack(indices, axis=1)))
            yield from zip(*(torch.cat(part, dim=2) for part in zip(*parts, strict=True)), strict=True)

    def _violation(self, ensemble: Ensemble, precision: torch.dtype, streams: Streams) -> Tensor:
        """Its gradient is that of the squared residual, and levels off where that is large.

        A face's few points miss its integral where a shock crosses it, and the square of that miss would
        smear every shock. So each box is sampled twice, and one residual multiplies the other.
        """
        boxes = self.boxes
        assert boxes is not None
        points = np.array([boxes.points[rng.integers(len(boxes.points), size=(BOXES, 1))] for rng in streams])
        drawn = []
        for own, rng in zip(points, streams, strict=True):
            locations = rng.integers(len(boxes.corners), size=(BOXES, 1)).repeat(2, axis=1)
            drawn.append(boxes.rows(self.inputs, own, locations, FACE_POINTS, rng))
        rows = torch.stack(drawn)
        outputs = ensemble(rows.flatten(1, -2), precision).unflatten(1, rows.shape[1:-1])
        residuals = boxes.residuals(outputs, points)
        return (residuals * (residuals.detach().flip(-1) / RESIDUAL_WIDTH).clamp(-1, 1)).sum() / (2 * BOXES)
