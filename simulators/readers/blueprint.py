"""Reads Conduit's Mesh Blueprint from HDF5, without Conduit."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from active_rmi.data.output import Output
from active_rmi.errors import OutputError
from active_rmi.io.professor import SUFFIXES, in_natural_order, opened
from active_rmi.simulators.readers.blueprint_meshes import piece
from active_rmi.simulators.readers.conduit_nodes import field_values, number, text
from active_rmi.simulators.readers.meshes import Piece, history
from active_rmi.simulators.readers.patches import MASS_WEIGHTED, Patch, averaged, edges_for

AXES = ("x", "y", "z")
GHOSTS = "ascent_ghosts"


def read(
    workdir: Path,
    output: Output,
    files: str | None = None,
    fields: Mapping[str, str] | None = None,
    mesh: str | None = None,
    ghosts: str = GHOSTS,
) -> dict[str, np.ndarray]:
    """One frame from each file that matches `files`.

    `fields` maps our names to the file's, with a component as "velocity/u". Cells where the
    field `ghosts` is not zero are left out.
    """
    if not (found := cycle_files(workdir, files)):
        raise OutputError(f"the run left no {files or 'Blueprint .root or HDF5 files'}")
    return read_files(found, output, fields or {}, mesh, ghosts)


def read_files(
    files: list[Path],
    output: Output,
    renamed: Mapping[str, str],
    mesh: str | None = None,
    ghosts: str = GHOSTS,
) -> dict[str, np.ndarray]:
    frames: dict[float, Any] = {}  # a restart may write a time again: the later wins
    edges: dict[str, np.ndarray] = {}
    for file in files:
        times, parts = set(), list[Any]()
        for domain in _domains(file, mesh):
            times.add(_time(domain))
            parts.append(_part(domain, _wanted(domain, output, renamed), ghosts))
        if len(times) != 1:
            raise OutputError(f"{file.name} must hold a Blueprint mesh at one time, but has {len(times)}")
        if len({type(part) for part in parts}) > 1:
            raise OutputError(f"{file.name} mixes rectilinear domains with others")
        if isinstance(parts[0], Piece):
            frames[times.pop()] = Piece.joined(parts)
        else:
            edges = edges or edges_for(parts, output)
            frames[times.pop()] = averaged(parts, edges)
    order = sorted(frames)
    if not edges:
        return history(order, [frames[time] for time in order], output, in_pieces=True)
    centres = {axis: (faces[1:] + faces[:-1]) / 2 for axis, faces in edges.items()}
    histories = {name: np.stack([frames[time][name] for time in order]) for name in frames[order[0]]}
    return {"t": np.array(order)} | centres | histories


def holds_a_mesh(file: Path) -> bool:
    return h5py.is_hdf5(file) and any(True for _ in _domains(file, None))


def cycle_files(workdir: Path, pattern: str | None = None) -> list[Path]:
    """Root files if there are any, and otherwise the plain HDF5 files that hold a mesh."""
    if pattern or any(workdir.rglob("*.root")):
        return in_natural_order(workdir.glob(pattern or "**/*.root"))
    plain = (file for file in workdir.rglob("*") if file.suffix.lower() in SUFFIXES)
    return in_natural_order(filter(holds_a_mesh, plain))


def _domains(file: Path, mesh: str | None) -> Iterator[h5py.Group]:
    with opened(file) as root:
        if "blueprint_index" not in root:
            yield from _meshes(root)
            return
        names = list(root["blueprint_index"])
        if mesh not in names and (mesh or len(names) != 1):
            raise OutputError(f"{file.name} has the meshes {', '.join(names)}: set reader_options.mesh")
        pattern, count = text(root["file_pattern"]), int(number(root, "number_of_files", 1))
        parts = [pattern % index for index in range(count)] if "%" in pattern else [pattern]
        expected = int(number(root, f"blueprint_index/{mesh or names[0]}/state/number_of_domains", 0))
    found = 0
    for part in parts:
        with opened(file.parent / part) as source:
            for domain in _meshes(source):
                if len(names) == 1 or domain.name.endswith(f"/{mesh}"):
                    found += 1
                    yield domain
    if found < expected:
        raise OutputError(f"{file.name} lists {expected} domains, but its files hold {found}")


def _meshes(group: h5py.Group, depth: int = 3) -> Iterator[h5py.Group]:
    if "coordsets" in group:
        yield group
        return
    for name, member in group.items() if depth else ():
        if isinstance(member, h5py.Group) and name != "blueprint_index":
            yield from _meshes(member, depth - 1)


def _time(domain: h5py.Group) -> float:
    if "state/time" not in domain:
        raise OutputError(f"{Path(domain.file.filename).name} has no state/time")
    return number(domain, "state/time", 0)


def _wanted(domain: h5py.Group, output: Output, renamed: Mapping[str, str]) -> dict[str, str]:
    """Our name for each field, and the file's. A vector's components are name_x and name_y."""
    offered: dict[str, str] = {}
    for name, field in domain.get("fields", {}).items():
        values = field.get("values")
        if isinstance(values, h5py.Group):
            parts = zip(("x", "y", "z"), sorted(values), strict=False)  # u, v, w or x, y, z
            offered |= {f"{name}_{axis}": f"{name}/{part}" for axis, part in parts}
        elif values is not None:
            offered[name] = name
    topologies = domain.get("topologies", {}).values()
    faces = {text(own["boundary_topology"]) for own in topologies if "boundary_topology" in own}
    nodes = {text(own["grid_function"]) for own in topologies if "grid_function" in own}

    def is_physical(name: str) -> bool:
        """MFEM also writes the mesh's nodes, and numbers for its elements and its boundary."""
        return not (
            name in nodes or name.endswith("_attribute") or text(domain[f"fields/{name}/topology"]) in faces
        )

    usual = [name for name, source in offered.items() if is_physical(source.partition("/")[0])]
    names = [
        part for name in output.fields or renamed or usual for part in _components(name, renamed, offered)
    ]
    wanted = {name: offered.get(source, source) for name, source in names}
    if missing := [source for source in wanted.values() if source not in offered.values()]:
        raise OutputError(
            f"the mesh has no field {missing[0]}, only {', '.join(offered.values()) or 'none'}: "
            "match the names in reader_options.fields"
        )
    return wanted


def _components(name: str, renamed: Mapping[str, str], offered: Mapping[str, str]) -> list[tuple[str, str]]:
    """A vector's name stands for all of them."""
    source = renamed.get(name, name)
    parts = [(f"{name}_{axis}", f"{source}_{axis}") for axis in AXES if f"{source}_{axis}" in offered]
    return parts if parts and source not in offered else [(name, source)]


def _part(domain: h5py.Group, wanted: Mapping[str, str], ghosts: str) -> Patch | Piece:
    sources = {name: source for name, source in wanted.items() if source != ghosts}
    topologies = {text(domain[f"fields/{source.partition('/')[0]}/topology"]) for source in sources.values()}
    if len(topologies) != 1:
        raise OutputError("the fields must lie on one topology: choose them with output.fields")
    topology = domain["topologies"][topologies.pop()]
    if text(topology["type"]) not in ("uniform", "rectilinear"):
        return piece(domain, topology, sources, ghosts)
    edges = _edges(domain["coordsets"][text(topology["coordset"])])
    shape = tuple(len(edges[axis]) - 1 for axis in reversed(edges))
    marks = _values(domain, ghosts, shape) if f"fields/{ghosts}" in domain else np.zeros(shape)
    values = {name: _values(domain, source, shape) for name, source in sources.items()}
    cells = {name: _on_cells(field, shape) for name, field in values.items()}
    for name in MASS_WEIGHTED:
        # A vertex in the void has no velocity to lend to the cell at a body's edge.
        if name in values and "density" in values and values[name].shape == values["density"].shape != shape:
            momentum, mass = _on_cells(values["density"] * values[name], shape), cells["density"]
            cells[name] = np.divide(momentum, mass, out=np.zeros(shape), where=mass != 0)
    return Patch(edges, cells, _on_cells(marks, shape) == 0)


def _edges(coordinates: h5py.Group) -> dict[str, np.ndarray]:
    if text(coordinates["type"]) == "uniform":
        counts = [int(number(coordinates, f"dims/{index}", 1)) for index in "ijk"]
        own = _axis_names([*coordinates.get("origin", ()), *(d[1:] for d in coordinates.get("spacing", ()))])
        edges = [
            number(coordinates, f"origin/{axis}", 0)
            + number(coordinates, f"spacing/d{axis}", 1) * np.arange(n)
            for axis, n in zip(own, counts, strict=False)
        ]
    else:
        values = coordinates["values"]
        edges = [values[axis][:].astype(float) for axis in _axis_names(list(values)) if axis in values]
    edges = [faces for faces in edges if len(faces) > 1]
    if not edges or not all((np.diff(faces) > 0).all() for faces in edges):
        raise OutputError("the mesh must have cells, with rising coordinates")
    return dict(zip(AXES, edges, strict=False))


def _axis_names(present: list[str]) -> tuple[str, ...]:
    if "r" in present:
        raise OutputError("the mesh is cylindrical or spherical, but only Cartesian ones can be read")
    return ("x", "y", "z")


def _values(domain: h5py.Group, source: str, shape: tuple[int, ...]) -> np.ndarray:
    field, values = domain["fields"][source.partition("/")[0]], field_values(domain, source)
    at_vertices = "association" in field and text(field["association"]) == "vertex"
    stored = tuple(count + at_vertices for count in shape)
    if values.size != np.prod(stored):
        raise OutputError(
            f"{source} has {values.size} values on a mesh of {' by '.join(map(str, shape))} cells"
        )
    return values.reshape(stored)


def _on_cells(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    for axis in range(len(shape)) if values.shape != shape else ():
        values = (np.delete(values, 0, axis) + np.delete(values, -1, axis)) / 2
    return values
