"""The study's loss: range-normalised L1, plus λc · mean |∂ρ/∂t + ∇·(ρu)| in the problem's own units."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from active_rmi.data.fields import Layout
from active_rmi.errors import InputError
from active_rmi.learner.divergence import Divergence
from active_rmi.learner.encoding import Encoding
from active_rmi.learner.surrogates.generator.network import Network


class Continuity(torch.nn.Module):
    def __init__(self, layout: Layout, roles: Mapping[str, str], encoding: Encoding | None = None) -> None:
        super().__init__()
        needed = ["density", *(f"velocity_{axis}" for axis in reversed(layout.domain.axes))]
        if not (set(needed) <= set(roles) and Divergence.suits(layout.domain) and len(layout.t) > 1):
            raise InputError(
                f"learner.generator.penalty needs the fields {', '.join(needed)}, at two times or more and "
                "on three cells or more each way. Name them in physics.roles, or set the penalty to 0."
            )
        self._density, *self._velocities = (layout.names.index(roles[role]) for role in needed)
        self._input_per_time = 2 / float(np.ptp(layout.t))
        self.divergence = Divergence(layout.domain)
        self._encoding = encoding

    def forward(self, network: Network, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The fields, and each frame's mean violation."""
        fields, rate = network.with_rate(inputs, self._density)
        density, slope = self._physical(fields, self._density)
        velocities = torch.stack([self._physical(fields, index)[0] for index in self._velocities], dim=1)
        shape = self.divergence.shape
        flux = (density[:, None] * velocities).reshape(*velocities.shape[:2], *shape)
        residual = (rate * slope * self._input_per_time).reshape(-1, *shape) + self.divergence(flux)
        return fields, self.divergence.inner(residual).abs().flatten(1).mean(dim=1)

    def _physical(self, channels: Tensor, field: int) -> tuple[Tensor, Tensor | float]:
        """A field in the problem's own units, and its derivative by its channel."""
        if self._encoding is None:
            return channels[:, field], 1.0
        scale = float(self._encoding.scale[field])
        value = channels[:, field] * scale + float(self._encoding.offset[field])
        return (value.exp(), scale * value.exp()) if self._encoding.logarithmic[field] else (value, scale)


class Loss(torch.nn.Module):
    def __init__(self, network: Network, continuity: Continuity | None) -> None:
        super().__init__()
        self.network, self.continuity = network, continuity

    def forward(self, inputs: Tensor, truth: Tensor) -> Tensor:
        """The error and the violation, which is zero if there is no penalty."""
        if self.continuity is None:
            fields, violation = self.network(inputs), inputs.new_zeros(1)
        else:
            fields, violation = self.continuity(self.network, inputs)
        span = self.network.span.flatten()
        varying = span > 0
        by_field = (fields - truth).abs().mean(dim=(0, 2, 3)) * torch.where(varying, 1 / span, 0)
        return torch.stack([by_field.sum() / varying.sum().clamp(min=1), violation.mean()])
