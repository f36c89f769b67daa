"""Reads Conduit's Mesh Blueprint from HDF5, without Conduit: uniform and rectilinear meshes, in domains."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import h5py
import numpy as np

from active_rmi.data.output import Output
from active_rmi.errors import OutputError
from active_rmi.io.professor import SUFFIXES, in_natural_order, opened
from active_rmi.simulators.readers.patches import MASS_WEIGHTED, Patch, averaged, edges_for

AXES = ("x", "y")


def read(
    workdir: Path,
    output: Output,
    files: str | None = None,
    fields: Mapping[str, str] | None = None,
    mesh: str | None = None,
    ghosts: str = "ascent_ghosts",
) -> dict[str, np.ndarray]:
    """One frame from each file that matches `files`, averaged onto the campaign's cells.

    `fields` maps our names to the file's, with a component as "velocity/u". Cells where the
    field `ghosts` is not zero are left out.
    """
    frames: dict[float, dict[str, np.ndarray]] = {}
    edges: dict[str, np.ndarray] = {}
    for file in cycle_files(workdir, files):
        times, patches = set(), []
        for domain in _domains(file, mesh):
            times.add(_time(domain))
            patches.append(_patch(domain, _wanted(domain, output, fields or {}), ghosts))
        if len(times) != 1:
            raise OutputError(f"{file.name} must hold a Blueprint mesh at one time, but has {len(times)}")
        edges = edges or edges_for(patches, output)
        frames[times.pop()] = averaged(patches, edges)  # a restart may write a time again: the later wins
    if not frames:
        raise OutputError(f"the run left no {files or 'Blueprint .root or HDF5 files'}")
    order = sorted(frames)
    centres = {axis: (faces[1:] + faces[:-1]) / 2 for axis, faces in edges.items()}
    histories = {name: np.stack([frames[time][name] for time in order]) for name in frames[order[0]]}
    return {"t": np.array(order)} | centres | histories


def cycle_files(workdir: Path, pattern: str | None = None) -> list[Path]:
    """Root files if there are any, and otherwise the plain HDF5 files that hold a mesh."""
    if pattern or any(workdir.rglob("*.root")):
        return in_natural_order(workdir.glob(pattern or "**/*.root"))
    plain = (file for file in workdir.rglob("*") if file.suffix.lower() in SUFFIXES)
    return in_natural_order(file for file in plain if any(True for _ in _domains(file, None)))


def _domains(file: Path, mesh: str | None) -> Iterator[h5py.Group]:
    with opened(file) as root:
        if "blueprint_index" not in root:
            yield from _meshes(root)
            return
        names = list(root["blueprint_index"])
        if mesh not in names and (mesh or len(names) != 1):
            raise OutputError(f"{file.name} has the meshes {', '.join(names)}: set reader_options.mesh")
        pattern, count = _text(root["file_pattern"]), int(_number(root, "number_of_files", 1))
        parts = [pattern % index for index in range(count)] if "%" in pattern else [pattern]
        expected = int(_number(root, f"blueprint_index/{mesh or names[0]}/state/number_of_domains", 0))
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
    return _number(domain, "state/time", 0)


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
    names = output.fields or list(renamed) or list(offered)
    wanted = {name: renamed.get(name, name) for name in names}
    wanted = {name: offered.get(source, source) for name, source in wanted.items()}
    if missing := [source for source in wanted.values() if source not in offered.values()]:
        raise OutputError(
            f"the mesh has no field {missing[0]}, only {', '.join(offered.values()) or 'none'}: "
            "match the names in reader_options.fields"
        )
    return wanted


def _patch(domain: h5py.Group, wanted: Mapping[str, str], ghosts: str) -> Patch:
    sources = {name: source for name, source in wanted.items() if source != ghosts}
    topologies = {_text(domain[f"fields/{source.partition('/')[0]}/topology"]) for source in sources.values()}
    if len(topologies) != 1:
        raise OutputError("the fields must lie on one topology: choose them with output.fields")
    topology = domain["topologies"][topologies.pop()]
    if (kind := _text(topology["type"])) not in ("uniform", "rectilinear"):
        raise OutputError(f"the mesh is {kind}, but only uniform and rectilinear ones can be read")
    edges = _edges(domain["coordsets"][_text(topology["coordset"])])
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
    if _text(coordinates["type"]) == "uniform":
        counts = [int(_number(coordinates, f"dims/{index}", 1)) for index in "ijk"]
        own = _axis_names([*coordinates.get("origin", ()), *(d[1:] for d in coordinates.get("spacing", ()))])
        edges = [
            _number(coordinates, f"origin/{axis}", 0)
            + _number(coordinates, f"spacing/d{axis}", 1) * np.arange(n)
            for axis, n in zip(own, counts, strict=False)
        ]
    else:
        values = coordinates["values"]
        edges = [values[axis][:].astype(float) for axis in _axis_names(list(values)) if axis in values]
    edges = [faces for faces in edges if len(faces) > 1]
    if not 1 <= len(edges) <= len(AXES) or not all((np.diff(faces) > 0).all() for faces in edges):
        raise OutputError("the mesh must have one or two dimensions, with rising coordinates")
    return dict(zip(AXES, edges, strict=False))


def _axis_names(present: list[str]) -> tuple[str, ...]:
    if "r" in present:
        raise OutputError("the mesh is cylindrical or spherical, but only Cartesian ones can be read")
    return ("x", "y", "z")


def _values(domain: h5py.Group, source: str, shape: tuple[int, ...]) -> np.ndarray:
    name, _, component = source.partition("/")
    field = domain["fields"][name]
    values = field[f"values/{component}" if component else "values"][:]
    at_vertices = "association" in field and _text(field["association"]) == "vertex"
    stored = tuple(count + at_vertices for count in shape)
    if values.size != np.prod(stored):
        raise OutputError(
            f"{source} has {values.size} values on a mesh of {' by '.join(map(str, shape))} cells"
        )
    return values.reshape(stored).astype(float)


def _on_cells(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    for axis in range(len(shape)) if values.shape != shape else ():
        values = (np.delete(values, 0, axis) + np.delete(values, -1, axis)) / 2
    return values


def _text(dataset: h5py.Dataset) -> str:
    stored = dataset[()]  # Conduit writes an array of single characters, and older versions a string
    return (stored if isinstance(stored, bytes) else stored.tobytes()).partition(b"\0")[0].decode()


def _number(group: h5py.Group, path: str, default: float) -> float:
    return float(np.ravel(group[path][()])[0]) if path in group else default
