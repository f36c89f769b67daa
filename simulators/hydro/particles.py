"""Particle storage: blocks of one material, each field a short array.

A block stays in the first-level cache through a whole step, and its fields lie at fixed offsets, so the
compiler can see that they do not overlap and vectorise the loops over them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from active_rmi.simulators.hydro.materials import Material
from active_rmi.simulators.hydro.mesh import PARTICLES_ALONG_X, PARTICLES_ALONG_Y, Mesh

LANES = 64
CACHE_LINE = 64  # bytes; blocks are padded to a whole number of them
SPLINE_VARIANCE = np.float32(0.25)  # of a particle's weights on the nodes, in cells squared
FIELDS = (
    *("x", "y"),  # in cells, from the mesh's corner
    *("u", "v"),
    # The velocity's change across a cell, plus the impulse of the stress: what the nodes are sent.
    *("affine_ux", "affine_uy", "affine_vx", "affine_vy"),
    "mass",  # over the area of a cell
    "compression",  # ρ/ρ0 − 1: in single precision, the density itself would round weak waves away
    "total_energy",  # internal and kinetic, per unit mass
    "pressure",
    *("deviator_xx", "deviator_yy", "deviator_xy"),
    "plastic_strain",
    "hardening",  # (1 + β εp)^n
)
BLOCK = np.dtype(
    [(name, np.float32, LANES) for name in FIELDS] + [("material", np.int64), ("padding", np.int64, 7)]
)

# Working space for one block: its particles' first nodes and weights, and what they read from the nodes.
SAMPLE = np.dtype(
    [("corner", np.int32, LANES)]
    + [(name, np.float32, LANES) for name in ("dx", "left", "right", "dy", "below", "above")]
    + [(name, np.float32, (LANES, 4)) for name in ("mean", "slope_x", "slope_y")]
    + [
        (name, np.float32, LANES)
        for name in ("ux", "uy", "vx", "vy", "energy", "shear_factor", "excess_stress")
    ]
)
Block = Any  # one record of BLOCK
Sample = Any  # one record of SAMPLE


@dataclass(frozen=True)
class Body:
    """Unstressed material in uniform motion along x, on a lattice with the mesh's particles per cell."""

    material: Material
    x: np.ndarray
    y: np.ndarray
    fill: np.ndarray  # (y, x): the fraction of each lattice site that the body occupies
    velocity: float = 0.0


def pack(bodies: Sequence[Body], mesh: Mesh) -> np.ndarray:
    """The blocks of all the bodies, ordered along y. A block's `material` is the index of its body."""
    blocks = np.concatenate([_pack_body(body, index, mesh) for index, body in enumerate(bodies)])
    return np.take(
        blocks, np.argsort(blocks["y"][:, 0], kind="stable"), out=aligned_zeros(len(blocks), BLOCK)
    )


def aligned_zeros(count: int, dtype: np.dtype) -> np.ndarray:
    """Records that start on a cache line, so that no vector load straddles two."""
    memory = np.zeros(count * dtype.itemsize + CACHE_LINE, np.uint8)
    return np.frombuffer(memory, dtype, count, offset=-memory.ctypes.data % CACHE_LINE)


def _pack_body(body: Body, index: int, mesh: Mesh) -> np.ndarray:
    rows, columns = np.nonzero(body.fill)
    blocks = np.zeros(-(-len(rows) // LANES), BLOCK)
    if len(rows) == 0:
        return blocks

    def lanes(values: np.ndarray, *, repeat_last: bool) -> np.ndarray:
        padding = np.full(-len(values) % LANES, values[-1] if repeat_last else 0)
        return np.concatenate([values, padding]).reshape(-1, LANES)

    # Spare lanes hold massless copies of the last particle.
    blocks["x"] = lanes((body.x[columns] - mesh.left) / mesh.spacing, repeat_last=True)
    blocks["y"] = lanes(body.y[rows] / mesh.spacing, repeat_last=True)
    mass = body.fill[rows, columns] * body.material.density / (PARTICLES_ALONG_X * PARTICLES_ALONG_Y)
    blocks["mass"] = lanes(mass, repeat_last=False)
    blocks["u"] = body.velocity
    blocks["total_energy"] = body.velocity**2 / 2
    blocks["hardening"] = 1
    blocks["material"] = index
    return blocks
