"""Trains an ensemble on the mean absolute error, which is the error that users are told."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from active_rmi.learner.device import has_bfloat16
from active_rmi.learner.surrogates.neural.coordinates import Inputs
from active_rmi.learner.surrogates.neural.examples import Examples
from active_rmi.learner.surrogates.neural.network import Ensemble
from active_rmi.learner.surrogates.neural.soap import Soap

BATCH, START_SHARE = 2048, 0.125
LEARNING_RATE, WARM_UP_STEPS = 3e-2, 40
# Misses below this share of the range count by their square, which shrinks to nothing as training ends.
# Under the absolute error alone, a field that is zero in most cells is often never learned.
HUBER_WIDTH = 0.03
DRAWN_STEPS = 32  # batches are drawn for so many at a time


@dataclass(frozen=True)
class Trainer:
    """A channel is `gain` × output + `shift`, and `gain` is zero for one that is constant."""

    inputs: Inputs
    gain: Tensor
    shift: Tensor
    starts: Examples | None
    rng: np.random.Generator

    @torch.enable_grad()
    def train(self, start: Ensemble, runs: Examples, steps: int) -> Ensemble:
        """Each member has batches of its own. The learning rate rises briefly, and then falls to zero."""
        ensemble = start.to(self.gain.device)
        optimisers = [Soap(layer.requires_grad_()) for layer in ensemble]
        batch = min(BATCH, runs.frames.numel())
        of_starts = round(START_SHARE * batch) if self.starts else 0
        precision = torch.bfloat16 if has_bfloat16(self.gain.device) else torch.float32
        for step in range(steps):
            if step % DRAWN_STEPS == 0:
                shape = DRAWN_STEPS, len(ensemble.first)
                parts = [self._drawn(runs, (*shape, batch - of_starts))]
                parts += [self._drawn(self.starts, (*shape, of_starts))] if self.starts else []
                batches = zip(*(torch.cat(part, dim=2) for part in zip(*parts, strict=True)), strict=True)
            inputs, targets = next(batches)
            outputs, left = ensemble(inputs, precision), 1 - step / steps
            misses = (outputs.detach() - targets).nan_to_num_(0, 0, 0)  # NaN is where there is no target
            slope = misses.div_(HUBER_WIDTH * left**2).clamp_(-1, 1) / batch
            rate = LEARNING_RATE * min((step + 1) / WARM_UP_STEPS, 1) * left
            for optimiser, gradient in zip(
                optimisers, torch.autograd.grad(outputs, ensemble, slope), strict=True
            ):
                optimiser.step(gradient, rate)
        if not all(layer.isfinite().all() for layer in ensemble):
            raise ArithmeticError("the neural field's training diverged")
        return ensemble.to(self.gain.device)

    def _drawn(self, examples: Examples, shape: tuple[int, ...]) -> tuple[Tensor, Tensor]:
        index = torch.from_numpy(self.rng.integers(examples.frames.numel(), size=shape)).to(self.gain.device)
        frames, cells, values = (
            a.flatten(0, 1)[index] for a in (examples.frames, examples.cells, examples.values)
        )
        inputs = self.inputs(examples.points[index // examples.frames.shape[1]], frames, cells)
        return inputs, (values[..., : len(self.gain)] - self.shift) / self.gain
