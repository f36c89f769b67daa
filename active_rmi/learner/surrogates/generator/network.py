"""The generator half of a DCGAN, from (parameters, time) to one frame in physical units."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.nn.functional import batch_norm, conv_transpose2d, fold, linear

FIRST_SIZE = 4  # cells along the longer side, before the first doubling
EPSILON = 1e-5
WIDE = 32  # channels for each cell


@dataclass(frozen=True)
class Blueprint:
    parameters: int
    fields: int
    rows: int
    columns: int
    widest: int
    narrowest: int
    shared: bool

    @property
    def widths(self) -> list[int]:
        """The channels going into each doubling."""
        doublings = max(1, math.ceil(math.log2(max(self.rows, self.columns) / FIRST_SIZE)))
        return [min(self.narrowest << level, self.widest) for level in reversed(range(doublings))]

    @property
    def first_size(self) -> tuple[int, int]:
        """Doubled, it covers the grid, and what is over is cropped."""
        scale = 2 ** len(self.widths)
        return math.ceil(self.rows / scale), math.ceil(self.columns / scale)


class Stage(nn.Module):
    """The weights of one batch norm, and of the doubling convolution after its ReLU."""

    mean: Tensor
    variance: Tensor

    def __init__(self, inputs: int, outputs: int, height: int) -> None:
        super().__init__()
        self.gain, self.bias = nn.Parameter(torch.ones(inputs)), nn.Parameter(torch.zeros(inputs))
        kernel = 0.02 * torch.randn(inputs, outputs, height, 4)
        self.kernel = nn.Parameter(kernel.contiguous(memory_format=torch.channels_last))
        self.register_buffer("mean", torch.zeros(inputs))
        self.register_buffer("variance", torch.ones(inputs))


class Generator(nn.Module):
    def __init__(self, blueprint: Blueprint, outputs: int) -> None:
        super().__init__()
        widths, height = blueprint.widths, 4 if blueprint.rows > 1 else 1
        # The study's inputs are far from zero, and so act as a bias. Ours are centred, and need one.
        self.first = nn.Parameter(
            0.1 * torch.randn(*blueprint.first_size, widths[0], blueprint.parameters + 2)
        )
        self.stages = nn.ModuleList(
            Stage(*pair, height) for pair in zip(widths, [*widths[1:], outputs], strict=True)
        )


class Network(nn.Module):
    """One generator for each field, or one for all. Inputs are (frames, parameters + 1), from -1 to 1.

    In training mode batch norm uses each batch's statistics. `calibrate` sets those used otherwise.
    """

    low: Tensor
    span: Tensor

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        self.blueprint = blueprint
        outputs = [blueprint.fields] if blueprint.shared else [1] * blueprint.fields
        self.generators = nn.ModuleList(Generator(blueprint, count) for count in outputs)
        self.register_buffer("low", torch.zeros(blueprint.fields, 1, 1))
        self.register_buffer("span", torch.ones(blueprint.fields, 1, 1))
        self.precision: torch.dtype | None = None  # of the convolutions, if not the weights' own
        self.batched = False  # the generators run as the groups of one convolution
        self._share_of_batch = 0.0

    def forward(self, inputs: Tensor) -> Tensor:
        """(frames, fields, ny, nx)"""
        return self._physical(torch.cat(self._outputs(list(self.generators), inputs), dim=1))

    def with_rate(self, inputs: Tensor, field: int) -> tuple[Tensor, Tensor]:
        """The fields, and one's derivative by the last input, through forward-mode differentiation."""
        others = list(self.generators)
        place, channel = (0, field) if self.blueprint.shared else (field, 0)
        own = others.pop(place)
        direction = torch.zeros_like(inputs)
        direction[:, -1] = 1
        with forward_ad.dual_level():
            value, rate = forward_ad.unpack_dual(self._run([own], forward_ad.make_dual(inputs, direction)))
        assert rate is not None
        outputs = self._outputs(others, inputs)
        outputs.insert(place, value)
        return self._physical(torch.cat(outputs, dim=1)), rate[:, channel] * self.span[field] / 2

    @torch.no_grad()
    def calibrate(self, batches: Sequence[Tensor]) -> None:
        """Average batch norm's statistics over these inputs, and leave training mode."""
        self.train()
        batched, self.batched = self.batched, False  # so that each generator's own buffers are written
        for seen, inputs in enumerate(batches, start=1):
            self._share_of_batch = 1 / seen
            self(inputs)
        self.batched, self._share_of_batch = batched, 0.0
        self.eval()

    def _physical(self, outputs: Tensor) -> Tensor:
        return torch.addcmul(self.low + self.span / 2, outputs, self.span / 2)

    def _outputs(self, generators: list[nn.Module], inputs: Tensor) -> list[Tensor]:
        if self.batched and generators:
            return list(self._run(generators, inputs).chunk(len(generators), dim=1))
        return [self._run([generator], inputs) for generator in generators]

    def _run(self, generators: list[nn.Module], inputs: Tensor) -> Tensor:
        """From -1 to 1. The first kernel sees a single cell, so it is a linear map, in full precision."""
        first = _joined(generators, "first", dim=2)
        hidden = linear(inputs, first[..., :-1].flatten(0, 2), first[..., -1].flatten())
        hidden = hidden.unflatten(1, first.shape[:3]).permute(0, 3, 1, 2).to(self.precision or inputs.dtype)
        for stages in zip(*(generator.stages for generator in generators), strict=True):
            kernel = _joined(stages, "kernel").to(hidden.dtype)
            hidden = _doubled(self._normalised(hidden, stages).relu_(), kernel, len(stages))
        return hidden[..., : self.blueprint.rows, : self.blueprint.columns].to(inputs.dtype).tanh()

    def _normalised(self, hidden: Tensor, stages: Sequence[nn.Module]) -> Tensor:
        """Batch norm, whose statistics do not move with time.

        Torch's would mix the other frames of a batch into each frame's time derivative, and gets the
        gradient of that derivative wrong.
        """
        gain, bias = _joined(stages, "gain"), _joined(stages, "bias")
        value, rate = forward_ad.unpack_dual(hidden)
        kept = not self.training or self._share_of_batch
        mean, variance = (_joined(stages, name) if kept else None for name in ("mean", "variance"))
        normal = batch_norm(value, mean, variance, gain, bias, self.training, self._share_of_batch, EPSILON)
        if rate is None:
            return normal
        if variance is None:
            variance = value.to(gain.dtype).var(dim=(0, 2, 3), correction=0)
        scale = gain * (variance + EPSILON).rsqrt()
        return forward_ad.make_dual(normal, rate * scale.to(rate.dtype)[:, None, None])


def _doubled(hidden: Tensor, kernel: Tensor, groups: int) -> Tensor:
    tall, (rows, columns) = int(kernel.shape[2] > 1), hidden.shape[2:]
    steps: dict[str, Any] = {"stride": (1 + tall, 2), "padding": (tall, 1)}

    def double(values: Tensor) -> Tensor:
        if groups > 1 or rows * columns * WIDE > len(kernel) or kernel.is_cuda:
            return conv_transpose2d(values, kernel, groups=groups, **steps)
        # With many channels on few cells, a CPU's convolution spends most of its time reordering the kernel.
        patches = values.flatten(2).mT @ kernel.permute(0, 2, 3, 1).flatten(1)
        patches = patches.unflatten(2, (-1, kernel.shape[1])).permute(0, 3, 2, 1).flatten(1, 2)
        doubled = fold(patches, ((1 + tall) * rows, 2 * columns), kernel.shape[2:], **steps)
        return doubled.contiguous(memory_format=torch.channels_last)

    # Left to itself, torch would also convolve with the kernel's own time derivative, which is zero.
    value, rate = forward_ad.unpack_dual(hidden)
    return double(value) if rate is None else forward_ad.make_dual(double(value), double(rate))


def _joined(modules: Sequence[nn.Module], name: str, dim: int = 0) -> Tensor:
    parts = [getattr(module, name) for module in modules]
    return parts[0] if len(parts) == 1 else torch.cat(parts, dim)
