"""What surrogates predict, and how that becomes physical: no negative density, no velocity in empty space.

Velocity jumps to zero at the edge of a vacuum, and a weighted sum of runs would smear the jump. So where
runs hold a vacuum there is one more channel than there are fields, for "is there material here?". The edge
is put where that crosses one half, and velocity is that of the material alone.
"""

from collections.abc import Mapping, Sequence
from typing import Any, get_args

import numpy as np
import torch
from numpy import float32 as f32
from torch import Tensor

from active_rmi.config.schema import Role
from active_rmi.errors import InputError
from active_rmi.learner.jit import by_rows, jit

# A cell predicted to hold material has at least the lesser of these densities:
FAINTEST, FAINT_SHARE = 1e-3, 0.05  # a share of the largest, and a quantile of the material's
NEGATIVE = (
    1e-3  # a field that a simulator takes further below zero than this is a perturbation, not a density
)


def find_conventions(names: tuple[str, ...], given: Mapping[Role, str], run: np.ndarray) -> dict[str, Any]:
    """The keywords of `Channels`, from the simulator's own output, which predictions are held against."""
    index = {role: names.index(name) for role, name in _roles(names, given).items()}
    density, velocities = index.pop("density", None), list(index.values())
    if density is None or run[:, density].min() < -NEGATIVE * run[:, density].max():
        return {}
    empty = run[:, density] <= 0
    if any(run[:, velocity][empty].any() for velocity in velocities):
        return {"density": density}
    if not velocities or empty.all() or not empty.any():
        return {"density": density, "velocities": velocities}
    material = run[:, density][~empty]
    faint = np.partition(material, rank := int(FAINT_SHARE * len(material)))[rank]
    return {
        "density": density,
        "velocities": velocities,
        "faintest": float(min(faint, FAINTEST * material.max())),
    }


def _roles(names: tuple[str, ...], given: Mapping[Role, str]) -> dict[str, str]:
    for role, name in given.items():
        if name not in names:
            raise InputError(f"physics.roles.{role}: there is no field {name!r}, only {', '.join(names)}.")
    return {role: role for role in get_args(Role) if role in names} | dict(given.items())


class Channels:
    """Arrays are (lines, frames, channels, width). `faintest` is given where runs hold a vacuum."""

    def __init__(
        self,
        names: tuple[str, ...],
        roles: Mapping[Role, str],
        density: int | None = None,
        velocities: Sequence[int] = (),
        faintest: float | None = None,
    ) -> None:
        self.roles = _roles(names, roles)
        self._fields, self._density, self._faintest = len(names), density, faintest
        self._moving = np.isin(range(len(names)), velocities)
        self.count = len(names) + (faintest is not None)

    def encode(self, fields: Tensor, *, exact: bool = True) -> Tensor:
        """In fields that are not `exact`, the faintest density is taken for a vacuum."""
        if self._faintest is None:
            return fields
        material = fields[:, :, self._density] > (0 if exact else self._faintest)
        return torch.cat([fields, material[:, :, None]], dim=2)

    def fields(self, channels: Tensor) -> Tensor:
        """The fields as they are, with nothing clipped."""
        return channels[:, :, : self._fields]

    def decode(self, channels: Tensor, out: Tensor | None = None) -> Tensor:
        out = torch.empty(self.fields(channels).shape) if out is None else out
        if self._density is None:
            return out.copy_(channels)
        shared = [self._density, self._moving, self._faintest or 0.0]
        by_rows(decode, shared, [channels.contiguous().numpy(), out.numpy()], out.numel() * 2)
        return out

    def holds_material(self, fields: Tensor) -> Tensor:
        """(lines, frames, width). Without a density, every cell counts."""
        if self._density is None:
            return torch.ones_like(fields[:, :, 0], dtype=torch.bool)
        return fields[:, :, self._density] > 0


@jit
def decode(density: int, moving: np.ndarray, faintest: float, channels: np.ndarray, out: np.ndarray) -> None:
    """See `Channels`. A last channel beyond the fields is the share of material."""
    lines, frames, fields, width = out.shape
    scale = np.empty(width, f32)
    for frame in range(frames):
        for line in range(lines):
            own = channels[line, frame]
            for i in range(width):
                if len(own) > fields:
                    scale[i] = f32(1) / own[fields, i] if own[fields, i] > 0.5 else f32(0)
                else:
                    scale[i] = own[density, i] > 0
            for field in range(fields):
                into = out[line, frame, field]
                if field == density:
                    for i in range(width):
                        into[i] = max(own[field, i], f32(faintest)) if scale[i] else f32(0)
                else:
                    for i in range(width):
                        into[i] = own[field, i] * (scale[i] if moving[field] else f32(1))
