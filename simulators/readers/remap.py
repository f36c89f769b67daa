"""Averages a mesh onto a fixed grid by exact overlaps, so that mass and momentum are conserved."""

import math

import numba
import numpy as np

from active_rmi.data.domain import Mesh
from active_rmi.data.domain.simplices import sizes
from active_rmi.data.output import COUNT_KEYS, Output
from active_rmi.errors import OutputError
from active_rmi.simulators.readers.meshes import Piece, is_density, is_per_mass

MOST_CELLS, BLOCK = 2**26, 100_000
TOUCHED = 1e-9  # of a cell's volume, or of its side


def remapped(frames: list[Piece], output: Output) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """The grid's axes, and each field as (frames, z, y, x).

    Where there is a density, what the mesh leaves uncovered is a vacuum. Otherwise it holds no value.
    """
    edges = _edges(frames, output)
    means = [_averaged(frame, edges) for frame in frames]
    axes = {axis: (faces[1:] + faces[:-1]) / 2 for axis, faces in zip("xyz", edges, strict=False)}
    return axes, {name: np.ma.stack([frame[name] for frame in means]) for name in means[0]}


def _edges(frames: list[Piece], output: Output) -> list[np.ndarray]:
    """As `output` has them. Otherwise they hold every frame, with about as many cells as the first has."""
    first, dimensions = frames[0], frames[0].points.shape[1]
    if first.cells is None or Mesh(first.points, first.cells).cell_dimension < dimensions:
        raise OutputError(
            "a cloud of points or a surface must stay in place, and cannot be averaged onto a grid: "
            "write its displacement as a field, and leave output.x out"
        )
    extents = np.ptp(first.points, axis=0)
    spacing, edges = (extents.prod() / len(first.cells)) ** (1 / dimensions), []
    for place, axis in enumerate("xyz"[:dimensions]):
        ends = [end(frame.points[:, place]) for frame in frames for end in (np.min, np.max)]
        count = getattr(output, COUNT_KEYS[axis]) or max(2, round(extents[place] / spacing))
        edges.append(np.linspace(*(output.span(axis) or (float(min(ends)), float(max(ends)))), count + 1))
    if math.prod(map(len, edges)) > MOST_CELLS:
        raise OutputError(
            f"the grid to average it onto has more than {MOST_CELLS:,} cells: set output.columns"
        )
    return edges


def _averaged(frame: Piece, edges: list[np.ndarray]) -> dict[str, np.ndarray]:
    assert frame.cells is not None
    # In units of the grid's cells, with the axes in the order of an array's.
    places = np.column_stack(
        [(x - e[0]) / (e[1] - e[0]) for x, e in zip(frame.points.T.astype(float), edges, strict=True)][::-1]
    )
    simplices, shape = Mesh(frame.points, frame.cells).simplices, np.array([len(e) - 1 for e in edges[::-1]])
    fields = frame.on_points | frame.on_cells
    density = next(filter(is_density, fields), None)
    widths = [values[0].size for values in fields.values()]
    totals = np.zeros((shape.prod(), 1 + sum(widths)))
    for start in range(0, len(simplices), BLOCK):
        some = simplices[start : start + BLOCK]
        owners = (start + np.arange(len(some))) // (len(simplices) // len(frame.cells))
        corners = {name: values[some] for name, values in frame.on_points.items()}
        corners |= {name: values[owners[:, None] + 0 * some] for name, values in frame.on_cells.items()}
        amounts = [
            values.reshape(*some.shape, -1)
            * (corners[density][..., None] if density and is_per_mass(name) else 1)
            for name, values in corners.items()
        ]
        _deposit(np.concatenate([places[some], *amounts], axis=2), sizes(places, some), shape, totals)
    covered, *sums = np.split(totals, np.cumsum([1, *widths[:-1]]), axis=1)
    by_name, means = dict(zip(fields, sums, strict=True)), dict[str, np.ndarray]()
    for name, total in by_name.items():
        weight = 1.0 if name == density else by_name[density] if density and is_per_mass(name) else covered
        held = (covered > TOUCHED) & (weight != 0)
        mean = np.ma.array(
            np.divide(total, weight, np.zeros_like(total), where=held),
            mask=~held & (total == total) & (not density),
        )
        means[name] = mean.reshape(*shape, *fields[name].shape[1:])
    return means


@numba.njit(cache=True)
def _deposit(simplices: np.ndarray, volumes: np.ndarray, shape: np.ndarray, totals: np.ndarray) -> None:
    """Add each simplex's volume, and its integrals of linear functions, to the cells that it overlaps.

    A simplex that crosses a face of the grid is cut in two where an edge does, until none crosses.

    Args:
        simplices: (simplices, corners, position and then the functions' values).
        volumes: (simplices,)
        shape: Of the grid, whose cells are the unit squares or cubes from zero on.
        totals: (cells, 1 + functions)
    """
    corners, dimensions = simplices.shape[1], len(shape)
    stack, shares = np.empty((1024, corners, simplices.shape[2])), np.empty(1024)
    for simplex in range(len(simplices)):
        stack[0], shares[0], top = simplices[simplex], volumes[simplex], 0
        while top >= 0:
            own, cell, inside, cut = stack[top], 0, True, False
            for axis in range(dimensions):
                low, high = own[:, axis].argmin(), own[:, axis].argmax()
                first = max(math.floor(own[low, axis] + TOUCHED), -1)
                last = min(math.ceil(own[high, axis] - TOUCHED) - 1, shape[axis])
                if first >= shape[axis] or last < 0:
                    inside = False
                    break
                if first < last:
                    cut = True
                    face = (first + last + 1) // 2
                    along = (face - own[low, axis]) / (own[high, axis] - own[low, axis])
                    stack[top + 1] = own
                    for column in range(own.shape[1]):
                        between = own[low, column] + along * (own[high, column] - own[low, column])
                        own[high, column] = stack[top + 1, low, column] = between
                    shares[top + 1], shares[top] = (1 - along) * shares[top], along * shares[top]
                    break
                cell = cell * shape[axis] + first
            if inside and not cut:
                totals[cell, 0] += shares[top]
                for column in range(dimensions, own.shape[1]):
                    totals[cell, 1 + column - dimensions] += shares[top] * own[:, column].mean()
            top += 1 if cut else -1
