"""One domain of a Blueprint mesh that has explicit coordinates: structured, unstructured or high-order."""

from collections.abc import Mapping
from functools import lru_cache

import h5py
import numpy as np

from active_rmi.errors import OutputError
from active_rmi.simulators.readers.conduit_nodes import field_values, number, text
from active_rmi.simulators.readers.high_order import DIMENSIONS, Refinement, order
from active_rmi.simulators.readers.meshes import Piece

CORNERS = {"line": 2, "tri": 3, "quad": 4, "tet": 4, "hex": 8}
UNIT_CELL = [(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0), (0, 0, 1), (1, 0, 1), (1, 1, 1), (0, 1, 1)]


def piece(domain: h5py.Group, topology: h5py.Group, sources: Mapping[str, str], ghosts: str) -> Piece:
    """`sources` maps our names to the file's."""
    coordinates = domain["coordsets"][text(topology["coordset"])]["values"]
    if "r" in coordinates:
        raise OutputError("the mesh is cylindrical or spherical, but only Cartesian ones can be read")
    points = np.column_stack([coordinates[axis][:] for axis in "xyz" if axis in coordinates]).astype(float)
    shape, cells = _cells(topology)
    if cells.min() < 0 or cells.max() >= len(points):
        raise OutputError("the mesh's connectivity names points that it does not have")
    fields = {name: domain["fields"][source.partition("/")[0]] for name, source in sources.items()}
    bases = {name: text(field["basis"]) for name, field in fields.items() if "basis" in field}
    values = {name: field_values(domain, source) for name, source in sources.items()}
    at_vertices = {
        name for name in fields.keys() - bases.keys() if text(fields[name]["association"]) == "vertex"
    }
    for name in fields.keys() - bases.keys():
        if len(values[name]) != (count := len(points if name in at_vertices else cells)):
            raise OutputError(f"{sources[name]} has {len(values[name])} values, where the mesh has {count}")
    marks = field_values(domain, ghosts) != 0 if f"fields/{ghosts}" in domain else np.zeros(len(cells), bool)
    marks = marks if len(marks) == len(cells) else marks[cells].all(axis=1)
    if not bases and "grid_function" not in topology:
        on_points = {name: values.pop(name) for name in sources if name in at_vertices}
        return Piece(points, cells, on_points, values).without(marks)

    basis, nodes = "Linear", list(points.T)
    if "grid_function" in topology:
        name = text(topology["grid_function"])
        field = domain["fields"][name]
        parts = sorted(field["values"]) if isinstance(field["values"], h5py.Group) else [""]
        basis, nodes = text(field["basis"]), [field_values(domain, f"{name}/{part}") for part in parts]
    bases |= dict.fromkeys(at_vertices, "Linear")
    highest = max(map(order, [basis, *bases.values()]))
    fine = _refinement(
        shape, cells.tobytes(), len(points), highest + 1 if DIMENSIONS[shape] == 3 else 2 * highest
    )
    sampled = {n: fine.at_centres(bases[n], v) if n in bases else v[fine.owners] for n, v in values.items()}
    places = np.column_stack([fine.at_corners(basis, axis) for axis in nodes])
    return Piece(places, fine.cells, {}, sampled).without(marks[fine.owners])


@lru_cache(maxsize=64)  # a Lagrangian mesh keeps its elements from cycle to cycle
def _refinement(shape: str, cells: bytes, vertices: int, parts: int) -> Refinement:
    return Refinement(shape, np.frombuffer(cells, np.int64).reshape(-1, CORNERS[shape]), vertices, parts)


def _cells(topology: h5py.Group) -> tuple[str, np.ndarray]:
    if text(topology["type"]) == "structured":
        counts = [int(count) for axis in "ijk" if (count := number(topology, f"elements/dims/{axis}", 0))]
        indices = np.arange(np.prod(np.add(counts, 1))).reshape(np.add(counts, 1)[::-1]).T
        corners = (
            indices[tuple(slice(s, s + n) for s, n in zip(step, counts, strict=False))]
            for step in UNIT_CELL[: 2 ** len(counts)]
        )
        return ("line", "quad", "hex")[len(counts) - 1], np.column_stack(
            [corner.T.ravel() for corner in corners]
        )
    shape = text(topology["elements/shape"]) if "elements/shape" in topology else text(topology["type"])
    if shape not in CORNERS:
        raise OutputError(f"the mesh's elements are {shape}, but must all be one of {', '.join(CORNERS)}")
    return shape, topology["elements/connectivity"][:].astype(np.int64).reshape(-1, CORNERS[shape])
