"""The divergence of a flux on a domain whose cells lie in rows, by Kornia's filters."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from active_rmi.data.domain import Domain


class Divergence(torch.nn.Module):
    def __init__(self, domain: Domain) -> None:
        super().__init__()
        self.shape = domain.shape
        for index, axis in enumerate(reversed(domain.axes.values())):
            per_cell = torch.from_numpy(1 / np.gradient(axis)).float().view(-1, *[1] * index)
            self.register_buffer(f"per_cell_{index}", per_cell, persistent=False)

    @staticmethod
    def suits(domain: Domain) -> bool:
        return min(map(len, domain.axes.values()), default=0) >= 3

    def forward(self, flux: Tensor) -> Tensor:
        """From (frames, components along x, y and z, *shape) to (frames, *shape), for the `inner` cells."""
        parts = [_Sobel.apply(flux[:, axis], axis) * per_cell for axis, per_cell in enumerate(self.buffers())]
        return sum(parts[1:], parts[0])

    def inner(self, values: Tensor) -> Tensor:
        """Without the border cells, where Kornia's padding halves the derivative."""
        for axis, length in enumerate(self.shape, start=-len(self.shape)):
            values = values.narrow(axis, 1, length - 2)
        return values


def _derivative(values: Tensor, axis: int) -> Tensor:
    from kornia.filters import spatial_gradient, spatial_gradient3d  # only flows on grids need it

    if values.ndim == 4:  # Kornia has central differences there, and no Sobel filter
        return spatial_gradient3d(values[:, None])[:, 0, axis]
    return spatial_gradient(values.reshape(len(values), 1, -1, values.shape[-1]))[:, 0, axis].view(
        values.shape
    )


class _Sobel(torch.autograd.Function):
    """The derivative per cell along x (0), y (1) or z (2), for use on inner cells.

    There its adjoint is its own negative, which is ten times quicker than the convolution's backward pass.
    """

    @staticmethod
    def forward(ctx: Any, values: Tensor, axis: int) -> Tensor:
        ctx.axis = axis
        return _derivative(values, axis)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return -_derivative(gradient, ctx.axis), None
