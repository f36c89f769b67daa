"""Averages rectangular patches of cells onto one grid, by area, so that mass and momentum are kept."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from active_rmi.data.output import COUNT_KEYS, Output
from active_rmi.data.stencil import ROUNDING
from active_rmi.errors import OutputError

MASS_WEIGHTED = ("velocity_x", "velocity_y", "velocity_z")
COVERED = 0.999  # of a cell's area


@dataclass(frozen=True, eq=False)
class Patch:
    edges: Mapping[str, np.ndarray]  # x, then y and z if there are any
    cells: Mapping[str, np.ndarray]  # each field as (z, y, x)
    real: np.ndarray  # False for ghost cells


def edges_for(patches: Sequence[Patch], output: Output) -> dict[str, np.ndarray]:
    """The cells that `output` asks for, or else those that the patches have between them."""
    edges = {}
    for axis in patches[0].edges:
        if count := getattr(output, COUNT_KEYS[axis]):
            low, high = getattr(output, axis)
            edges[axis] = np.linspace(low, high, count + 1)
        else:
            faces = np.unique(np.concatenate([_real_edges(patch, axis) for patch in patches]))
            edges[axis] = faces[np.diff(faces, prepend=-np.inf) > ROUNDING * np.ptp(faces)]
    return edges


def averaged(patches: Sequence[Patch], edges: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Velocity is weighted by mass where there is a density, and is zero where there is no mass."""
    shape = tuple(len(edges[axis]) - 1 for axis in reversed(list(edges)))
    covered, sums = np.zeros(shape), {name: np.zeros(shape) for name in patches[0].cells}
    weighted = [name for name in MASS_WEIGHTED if name in sums and "density" in sums]
    for patch in patches:
        overlaps = [_overlap(edges[axis], patch.edges[axis]) for axis in reversed(list(edges))]
        _deposit(covered, patch.real.astype(float), overlaps)
        for name, values in patch.cells.items():
            amount = values * patch.cells["density"] if name in weighted else values
            _deposit(sums[name], np.where(patch.real, amount, 0), overlaps)
    if gaps := np.count_nonzero(covered < COVERED):
        raise OutputError(
            f"the mesh does not cover {gaps} of the campaign's cells: check output.x and output.y"
        )
    means = {}
    for name, total in sums.items():
        weight = sums["density"] if name in weighted else covered
        means[name] = np.divide(total, weight, out=np.zeros(shape), where=weight != 0).astype(np.float32)
    return means


def _real_edges(patch: Patch, axis: str) -> np.ndarray:
    cells = np.unique(np.nonzero(patch.real)[-1 - "xyz".index(axis)])
    return patch.edges[axis][np.union1d(cells, cells + 1)]


def _overlap(wanted: np.ndarray, own: np.ndarray) -> tuple[slice, np.ndarray]:
    """The wanted cells that a patch reaches, and the share of each that each of its own cells covers."""
    first = max(0, int(np.searchsorted(wanted, own[0], "right")) - 1)
    near = wanted[first : np.searchsorted(wanted, own[-1]) + 1, None]
    lengths = np.minimum(near[1:], own[1:]) - np.maximum(near[:-1], own[:-1])
    return slice(first, first + len(lengths)), lengths.clip(0) / np.diff(near, axis=0)


def _deposit(total: np.ndarray, values: np.ndarray, overlaps: list[tuple[slice, np.ndarray]]) -> None:
    for _, shares in overlaps:  # each turn takes the first axis, and puts the result last
        values = np.tensordot(values, shares, (0, 1))
    total[tuple(cells for cells, _ in overlaps)] += values
