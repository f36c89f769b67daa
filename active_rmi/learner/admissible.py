"""Makes a prediction physical: no negative density, and no velocity in empty space."""

from typing import get_args

import torch
from torch import Tensor

from active_rmi.config.schema import Physics, Role
from active_rmi.errors import InputError
from active_rmi.learner.dataset import Dataset


class Admissible:
    def __init__(self, data: Dataset, physics: Physics) -> None:
        names = data.layout.names
        for role, name in physics.roles.items():
            if name not in names:
                raise InputError(
                    f"physics.roles.{role}: there is no field {name!r}, only {', '.join(names)}."
                )
        self.roles = {role: role for role in get_args(Role) if role in names} | dict(physics.roles.items())
        index = {role: names.index(name) for role, name in self.roles.items()}
        self._density = index.pop("density", None)
        self._velocities = list(index.values())
        # A field of that name which the simulator itself takes below zero is a perturbation, not a density.
        if self._density is not None and data.low[self._density] < -1e-3 * data.ranges[self._density]:
            self._density = None

    def __call__(self, lines: Tensor) -> Tensor:
        if self._density is None:
            return lines
        lines = lines.clone()
        material = lines[:, :, self._density].clamp_(min=0) > 0
        for velocity in self._velocities:
            lines[:, :, velocity] *= material
        return lines

    def holds_material(self, lines: Tensor) -> Tensor:
        """(lines, frames, width). Without a density, every cell counts."""
        if self._density is None:
            return torch.ones_like(lines[:, :, 0], dtype=torch.bool)
        return lines[:, :, self._density] > 0
