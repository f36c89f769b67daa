"""What surrogates predict, and how that becomes physical: no negative density, no velocity in empty space.

Velocity jumps to zero at the edge of a vacuum, and a weighted sum of runs would smear the jump. So where
runs hold a vacuum there is one more channel than there are fields, for "is there material here?". The edge
is put where that crosses one half, and velocity is that of the material alone.
"""

from collections.abc import Mapping
from typing import get_args

import torch
from torch import Tensor

from active_rmi.config.schema import Role
from active_rmi.errors import InputError

FAINTEST = 1e-3  # the least density of a cell that is predicted to hold material, as a share of the largest
NEGATIVE = (
    1e-3  # a field that a simulator takes further below zero than this is a perturbation, not a density
)


class Channels:
    """Arrays are (lines, frames, channels, width)."""

    def __init__(self, names: tuple[str, ...], roles: Mapping[Role, str], first_run: Tensor) -> None:
        for role, name in roles.items():
            if name not in names:
                raise InputError(
                    f"physics.roles.{role}: there is no field {name!r}, only {', '.join(names)}."
                )
        self.roles = {role: role for role in get_args(Role) if role in names} | dict(roles.items())
        index = {role: names.index(name) for role, name in self.roles.items()}
        self._fields, self._density = len(names), index.pop("density", None)
        self._velocities = list(index.values())
        self._vacuum = False
        if self._density is not None:
            density = first_run[:, :, self._density]
            self._faintest = FAINTEST * float(density.max())
            if density.min() < -NEGATIVE * density.max():
                self._density = None
            else:
                self._vacuum = bool(self._velocities and (density <= 0).any())
        self.count = len(names) + self._vacuum

    def encode(self, fields: Tensor) -> Tensor:
        return torch.cat([fields, self.holds_material(fields)[:, :, None]], dim=2) if self._vacuum else fields

    def fields(self, channels: Tensor) -> Tensor:
        """The fields as they are, with nothing clipped."""
        return channels[:, :, : self._fields]

    def decode(self, channels: Tensor) -> Tensor:
        if self._density is None:
            return channels
        fields = self.fields(channels).clone()
        density = fields[:, :, self._density]
        if self._vacuum:
            share = channels[:, :, -1]
            material = (share > 0.5).float()
            density.clamp_(min=self._faintest).mul_(material)
            material /= share.clamp(min=0.5)
        else:
            material = (density.clamp_(min=0) > 0).float()
        for velocity in self._velocities:
            fields[:, :, velocity] *= material
        return fields

    def holds_material(self, fields: Tensor) -> Tensor:
        """(lines, frames, width). Without a density, every cell counts."""
        if self._density is None:
            return torch.ones_like(fields[:, :, 0], dtype=torch.bool)
        return fields[:, :, self._density] > 0
