"""Frames on unstructured meshes, which may come in pieces and may move, as one history."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from active_rmi.data.output import Output
from active_rmi.errors import OutputError

COINCIDENT = 1e-9  # of the mesh's size


@dataclass(frozen=True, eq=False)
class Piece:
    """One frame on a mesh, or on a part of one. A field is (n,) or (n, components)."""

    points: np.ndarray  # (points, 1 to 3)
    cells: np.ndarray | None  # (cells, corners), in VTK's order
    on_points: dict[str, np.ndarray]
    on_cells: dict[str, np.ndarray]

    @classmethod
    def joined(cls, pieces: Sequence[Self]) -> Self:
        first = pieces[0]
        if len(pieces) == 1:
            return first
        if (
            len({(p.cells is not None and p.cells.shape[1], *p.on_points, 0, *p.on_cells) for p in pieces})
            > 1
        ):
            raise OutputError("the pieces of its mesh differ in their fields, or in their kind of cell")
        starts = np.cumsum([0, *(len(piece.points) for piece in pieces)])
        cells = [
            piece.cells + start
            for piece, start in zip(pieces, starts, strict=False)
            if piece.cells is not None
        ]
        return cls(
            np.concatenate([piece.points for piece in pieces]),
            np.concatenate(cells) if cells else None,
            {name: np.concatenate([piece.on_points[name] for piece in pieces]) for name in first.on_points},
            {name: np.concatenate([piece.on_cells[name] for piece in pieces]) for name in first.on_cells},
        )

    def without(self, ghosts: np.ndarray) -> Self:
        """Less the cells that `ghosts` marks, and the points that only they use."""
        if self.cells is None or not ghosts.any():
            return self
        used, cells = np.unique(self.cells[~ghosts], return_inverse=True)
        return type(self)(
            self.points[used],
            cells.reshape(-1, self.cells.shape[1]),
            {name: values[used] for name, values in self.on_points.items()},
            {name: values[~ghosts] for name, values in self.on_cells.items()},
        )

    def is_on_mesh_of(self, other: "Piece") -> bool:
        return np.array_equal(self.points, other.points) and np.array_equal(self.cells, other.cells)  # type: ignore[arg-type]


def history(
    times: Sequence[float] | None, frames: list[Piece], output: Output, *, in_pieces: bool
) -> dict[str, np.ndarray]:
    """What a reader returns. A mesh that moves, or any for which `output` gives a grid, is averaged onto one.

    Args:
        times: Of the frames, or None for one steady frame.
        frames: In the order in which they were written.
        output: The config's table.
        in_pieces: Whether the same point may be listed more than once.
    """
    dimensions = max(1 + int(np.flatnonzero([True, *np.ptp(f.points[:, 1:], axis=0)]).max()) for f in frames)
    frames = [replace(frame, points=frame.points[:, :dimensions]) for frame in frames]
    if len({(*frame.on_points, 0, *frame.on_cells) for frame in frames}) > 1:
        raise OutputError("its frames differ in their fields: list those that all have in output.fields")
    if output.x or not all(frame.is_on_mesh_of(frames[0]) for frame in frames[1:]):
        from active_rmi.simulators.readers.remap import remapped

        arrays, fields = remapped(frames, output)
    else:
        arrays, fields = _on_one_mesh(frames, in_pieces)
    if times is None:
        return arrays | {name: values[0] for name, values in fields.items()}
    return {"t": np.array(times)} | arrays | fields


def is_density(name: str) -> bool:
    return name.lower() == "density"


def is_per_mass(name: str) -> bool:
    return bool(re.fullmatch(r"velocity(_[xyz])?|specific[_ ].*", name.lower()))


def _on_one_mesh(frames: list[Piece], in_pieces: bool) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """Where fields lie on both points and cells, those on points are averaged over each cell."""
    points, cells = frames[0].points, frames[0].cells
    on_points = {name: np.stack([frame.on_points[name] for frame in frames]) for name in frames[0].on_points}
    on_cells = {name: np.stack([frame.on_cells[name] for frame in frames]) for name in frames[0].on_cells}
    if on_cells and cells is not None:
        on_cells |= {
            name: sum(v[:, corner] for corner in cells.T) / cells.shape[1] for name, v in on_points.items()
        }
        on_points = {}
    if in_pieces:
        kept, places = _distinct(points)
        # Points in one place with differing values are the two sides of a jump.
        if all(_agree(values, values[:, kept[places]]) for values in on_points.values()):
            points, cells = points[kept], None if cells is None else places[cells]
            on_points = {name: values[:, kept] for name, values in on_points.items()}
    if (
        on_cells and cells is not None and len(cells) == len(points)
    ):  # or the fields would pass for the points'
        points = np.vstack([points, points[-1]])
    return {"points": points} | ({} if cells is None else {"cells": cells}), on_points | on_cells


def _agree(values: np.ndarray, others: np.ndarray) -> bool:
    return np.allclose(values, others, 0, 1e-6 * np.ptp(np.nan_to_num(values)), equal_nan=True)


def _distinct(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The indices of the first point in each place, in their order, and each point's place among those."""
    steps = np.rint((points - points.min(axis=0)) / (COINCIDENT * (np.ptp(points, axis=0).max() or 1.0)))
    _, first, places = np.unique(steps.astype(np.int64), axis=0, return_index=True, return_inverse=True)
    return np.sort(first), first.argsort().argsort()[places]
