"""The published generator as it is first written: torch's own layers, in float32, one field after another."""

import torch
from torch import nn

from active_rmi.learner.surrogates.generator.network import Network


class PlainGenerators(nn.Module):
    def __init__(self, generators: list[nn.Module], low: torch.Tensor, span: torch.Tensor) -> None:
        super().__init__()
        self.generators = nn.ModuleList(generators)
        self.register_buffer("low", low.clone())
        self.register_buffer("span", span.clone())

    @classmethod
    def like(cls, network: Network) -> "PlainGenerators":
        """With the same weights, for a grid whose sides are powers of two."""
        generators = []
        for generator in network.generators:
            first = generator.first.detach().permute(3, 2, 0, 1)
            layers = [
                _holding(nn.ConvTranspose2d(*first.shape[:2], first.shape[2:], bias=False), weight=first)
            ]
            for stage in generator.stages:
                norm = nn.BatchNorm2d(len(stage.gain))
                doubling = nn.ConvTranspose2d(*stage.kernel.shape[:2], 4, 2, 1, bias=False)
                layers += [_holding(norm, weight=stage.gain, bias=stage.bias), nn.ReLU(inplace=True)]
                layers.append(_holding(doubling, weight=stage.kernel))
            generators.append(nn.Sequential(*layers, nn.Tanh()))
        return cls(generators, network.low, network.span)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        cell = nn.functional.pad(inputs, (0, 1), value=1)[:, :, None, None]
        return self.low + self.span * (torch.cat([each(cell) for each in self.generators], dim=1) + 1) / 2


def _holding(layer: nn.Module, **weights: torch.Tensor) -> nn.Module:
    for name, values in weights.items():
        setattr(layer, name, nn.Parameter(values.detach().clone(memory_format=torch.contiguous_format)))
    return layer
