"""The solver's grid, and the conservative maps from particles to its nodes and from nodes to output cells.

Both maps are products of one matrix along x and one along y.
"""

from dataclasses import dataclass

import numpy as np

# In a cell, at the start. Jets and spall stretch along x, and particles over a cell apart show as beads.
PARTICLES_ALONG_X, PARTICLES_ALONG_Y = 3, 2


@dataclass(frozen=True)
class Mesh:
    """Square cells with a node at each centre, and mirror walls at y = 0 and y = rows × spacing."""

    spacing: float
    left: float
    columns: int
    rows: int

    @property
    def x(self) -> np.ndarray:
        return self.left + (np.arange(self.columns) + 0.5) * self.spacing

    @property
    def y(self) -> np.ndarray:
        return (np.arange(self.rows) + 0.5) * self.spacing


def centres(edges: np.ndarray) -> np.ndarray:
    return (edges[1:] + edges[:-1]) / 2


def particles_to_nodes(positions: np.ndarray, nodes: np.ndarray, spacing: float) -> np.ndarray:
    """The share (node, particle) of each particle's mass on each node: a quadratic B-spline."""
    distance = np.abs(nodes[:, None] - positions) / spacing
    return np.where(distance < 0.5, 0.75 - distance**2, 0.5 * np.maximum(1.5 - distance, 0) ** 2)


def nodes_to_cells(nodes: np.ndarray, spacing: float, edges: np.ndarray) -> np.ndarray:
    """The share (cell, node) of each node's mass in each of the even cells between `edges`.

    A node fills its own cell, which blurs least. For output finer than two nodes a cell that would show
    as steps, so the node's sides slope, until it is the tent of linear interpolation. Either way the
    shapes of all nodes add to a constant, so uniform material has no ripple.
    """
    slope_width = float(np.clip(2 - (edges[1] - edges[0]) / spacing, 0, 1))
    distance = np.clip((edges[:, None] - nodes) / spacing, -1, 1)

    def ramp(offset: np.ndarray) -> np.ndarray:
        rounding = np.maximum(slope_width / 2 - np.abs(offset), 0) ** 2 / max(2 * slope_width, 1e-12)
        return np.maximum(offset, 0) + rounding

    shares = np.diff(ramp(distance + 0.5) - ramp(distance - 0.5), axis=0)
    return np.where(shares > 1e-9, shares, 0)  # rounding must not put mass in empty cells


def with_ghosts(nodes: np.ndarray, spacing: float) -> np.ndarray:
    return np.concatenate([[nodes[0] - spacing], nodes, [nodes[-1] + spacing]])


def reflect_ghosts(shares: np.ndarray, sign: float = 1) -> np.ndarray:
    """Fold the first and last rows, which lie behind the walls, onto their mirror images."""
    inside = shares[1:-1].copy()
    inside[0] += sign * shares[0]
    inside[-1] += sign * shares[-1]
    return inside


class Deposit:
    """Turns nodal mass and momentum into density and mass-weighted velocity on an output grid."""

    def __init__(self, mesh: Mesh, x_edges: np.ndarray, y_edges: np.ndarray) -> None:
        self.mesh = mesh
        # A node's mass is in units of its cell's area, so these also convert to density.
        along_x = nodes_to_cells(mesh.x, mesh.spacing, x_edges) * mesh.spacing / np.diff(x_edges)[:, None]
        along_y = nodes_to_cells(with_ghosts(mesh.y, mesh.spacing), mesh.spacing, y_edges)
        along_y *= mesh.spacing / np.diff(y_edges)[:, None]
        seen = np.flatnonzero(along_x.any(axis=0))
        self._window = slice(seen[0], seen[-1] + 1)
        self._along_x = along_x[:, self._window].astype(np.float32)
        self._along_y = reflect_ghosts(along_y.T).T.astype(np.float32)
        self._along_y_odd = reflect_ghosts(along_y.T, sign=-1).T.astype(np.float32)

    def fields(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Density and two velocities (y, x), from nodes (y, x, [mass, x-momentum, y-momentum])."""
        planes = np.ascontiguousarray(nodes[:, self._window].transpose(2, 0, 1))
        density, momentum_x, momentum_y = (
            along_y @ plane @ self._along_x.T
            for along_y, plane in zip((self._along_y, self._along_y, self._along_y_odd), planes, strict=True)
        )
        filled = density > 0
        divisor = np.where(filled, density, 1)
        return density, filled * momentum_x / divisor, filled * momentum_y / divisor

    def lattice_weights(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Matrices Wx, Wy such that Wy @ ρ @ Wx.T is the output density of a lattice of particles ρ(y, x)."""
        mesh = self.mesh
        to_columns = particles_to_nodes(x, mesh.x[self._window], mesh.spacing)
        to_rows = reflect_ghosts(particles_to_nodes(y, with_ghosts(mesh.y, mesh.spacing), mesh.spacing))
        return self._along_x @ to_columns / PARTICLES_ALONG_X, self._along_y @ to_rows / PARTICLES_ALONG_Y
