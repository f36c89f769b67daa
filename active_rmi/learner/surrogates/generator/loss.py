"""The study's loss: range-normalised L1, plus λc · mean |∂ρ/∂t + ∇·(ρu)| in the problem's own units."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from active_rmi.data.fields import Layout
from active_rmi.errors import InputError
from active_rmi.learner.divergence import Divergence
from active_rmi.learner.surrogates.generator.network import Network


class Continuity(torch.nn.Module):
    def __init__(self, layout: Layout, roles: Mapping[str, str]) -> None:
        super().__init__()
        needed = ["density", "velocity_x"] + ["velocity_y"] * (layout.y is not None)
        if not (set(needed) <= set(roles) and Divergence.suits(layout) and len(layout.t) > 1):
            raise InputError(
                f"learner.generator.penalty needs the fields {', '.join(needed)}, at two times or more and "
                "on three cells or more each way. Name them in physics.roles, or set the penalty to 0."
            )
        self._density, *self._velocities = (layout.names.index(roles[role]) for role in needed)
        self._input_per_time = 2 / float(np.ptp(layout.t))
        self.divergence = Divergence(layout)

    def forward(self, network: Network, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The fields, and each frame's mean violation."""
        fields, rate = network.with_rate(inputs, self._density)
        velocities = torch.stack([fields[:, index] for index in self._velocities], dim=1)
        residual = rate * self._input_per_time + self.divergence(fields[:, self._density, None] * velocities)
        return fields, self.divergence.inner(residual).abs().mean(dim=(1, 2))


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
