"""An ensemble of residual perceptrons, stacked so that one matrix product serves every member."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import silu

OUTPUT_GAIN = 0.1  # lets the last layer share the others' learning rate
BLOCK_ROWS = {"cpu": 2048, "cuda": 2**19}  # on a CPU, activations of this many stay in its cache


class Ensemble(NamedTuple):
    """Each layer is (members, inputs + 1, outputs), with the bias as its last row."""

    first: Tensor
    hidden: Tensor  # (layers, members, width + 1, width)
    last: Tensor

    @classmethod
    def random(
        cls, members: int, inputs: int, width: int, depth: int, outputs: int, rng: np.random.Generator
    ) -> Self:
        shapes = (
            (members, inputs + 1, width),
            (depth - 1, members, width + 1, width),
            (members, width + 1, outputs),
        )
        return cls(*(torch.from_numpy(rng.uniform(-1, 1, s) / np.sqrt(s[-2] - 1)).float() for s in shapes))

    def __call__(self, inputs: Tensor, precision: torch.dtype = torch.float32) -> Tensor:
        """From (members, rows, inputs) to (members, rows, outputs). `precision` is the hidden layers'."""
        state = silu(_affine(self.first, inputs)).to(precision)
        for layer in self.hidden.to(precision):
            state = state + silu(_affine(layer, state))
        return OUTPUT_GAIN * _affine(self.last, state.float())

    @torch.no_grad()
    def predict(self, inputs: Tensor) -> Tensor:
        """From (rows, inputs), which every member gets, to (members, rows, outputs)."""
        blocks = inputs.split(BLOCK_ROWS.get(inputs.device.type, len(inputs)))
        return torch.cat([self(block.expand(len(self.first), -1, -1)) for block in blocks], dim=1)

    def members(self, which: slice) -> Self:
        return type(self)(self.first[which], self.hidden[:, which], self.last[which])

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        first, hidden, last = zip(*parts, strict=True)
        return cls(torch.cat(first), torch.cat(hidden, dim=1), torch.cat(last))

    def to(self, device: torch.device) -> Self:
        """A copy."""
        return type(self)(*(layer.detach().to(device, copy=True).contiguous() for layer in self))


def _affine(layer: Tensor, inputs: Tensor) -> Tensor:
    return torch.baddbmm(layer[:, -1:], inputs, layer[:, :-1])
