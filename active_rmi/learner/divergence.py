"""The divergence of a flux on the campaign's grid, by Kornia's Sobel filter."""

from typing import Any

import numpy as np
import torch
from kornia.filters import spatial_gradient
from torch import Tensor

from active_rmi.data.fields import Layout


class Divergence(torch.nn.Module):
    per_width: Tensor
    per_height: Tensor

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.axes = "x" if layout.y is None else "xy"
        heights = np.ones(1) if layout.y is None else np.gradient(layout.y)
        for name, spacing in (("per_width", np.gradient(layout.x)), ("per_height", heights[:, None])):
            self.register_buffer(name, torch.from_numpy(1 / spacing).float(), persistent=False)

    @staticmethod
    def suits(layout: Layout) -> bool:
        return min(len(axis) for name, axis in layout.axes.items() if name != "t") >= 3

    def forward(self, flux: Tensor) -> Tensor:
        """From (frames, axes, ny, nx) to (frames, ny, nx), which holds only for the `inner` cells."""
        along_x = _Sobel.apply(flux[:, 0], 0) * self.per_width
        return along_x if self.axes == "x" else along_x + _Sobel.apply(flux[:, 1], 1) * self.per_height

    def inner(self, values: Tensor) -> Tensor:
        """Without the border cells, where Kornia's padding halves the derivative."""
        return values[:, :, 1:-1] if self.axes == "x" else values[:, 1:-1, 1:-1]


class _Sobel(torch.autograd.Function):
    """The derivative per cell along the width (0) or the height (1), for use on inner cells.

    There its adjoint is its own negative, which is ten times quicker than the convolution's backward pass.
    """

    @staticmethod
    def forward(ctx: Any, values: Tensor, axis: int) -> Tensor:
        ctx.axis = axis
        return spatial_gradient(values[:, None])[:, 0, axis]

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return -spatial_gradient(gradient[:, None])[:, 0, ctx.axis], None
