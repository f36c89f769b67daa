"""Reads VTK, XDMF, Exodus and OpenFOAM with PyVista."""

import re
from collections.abc import Iterator, Mapping
from itertools import compress
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError, parse

import numpy as np
import pyvista

from active_rmi.data.arrays import WithUnits
from active_rmi.data.output import Output
from active_rmi.errors import OutputError
from active_rmi.simulators.readers.choosing import chosen
from active_rmi.simulators.readers.meshes import Piece, history

GHOSTS, GHOST_CELLS = "vtkGhostType", 1 | 8 | 32  # VTK's bits for duplicate, refined and hidden cells
BOOKKEEPING = re.compile(
    r"vtk.*|attribute|subdomain|(proc(ess(or)?)?|rank|material|object)_?(id)?", re.IGNORECASE
)
TIMES = ("TimeValue", "TIME", "time", "Time")
# The corners of each cell that needs no splitting, by VTK's number. Pixels and voxels list theirs by rows.
CORNERS = {3: [0, 1], 5: [0, 1, 2], 8: [0, 1, 3, 2], 9: [0, 1, 2, 3], 10: [0, 1, 2, 3]}
CORNERS |= {11: [0, 1, 3, 2, 4, 5, 7, 6], 12: list(range(8))}
READERS = {".exii": ".e", ".xmf": ".xdmf", "": ".foam"}


def read(files: Mapping[Path, float | None], output: Output, renamed: Mapping[str, str]) -> WithUnits:
    """`files` are one series. Each one's number stands for its time, if it gives none."""
    times: list[Any] = []
    wanted: dict[str, str] = {}
    frames, units, in_pieces = [], {}, False
    for file, number in files.items():
        for time, blocks, split in _frames(file):
            first = blocks[0]
            if "estimated_error" in first.field_data:
                raise OutputError("it is a prediction, not a simulation")
            stated = (float(first.field_data[name][0]) for name in TIMES if name in first.field_data)
            times.append(time if time is not None else next(stated, number))
            wanted = wanted or chosen(*_offered(blocks), output, renamed)
            units = {
                n: str(first.field_data[f"{w}_units"][0])
                for n, w in (wanted | {a: a for a in "txyz"}).items()
                if f"{w}_units" in first.field_data
            }
            frames.append(blocks)
            in_pieces |= split
    if len(frames) > 1 and len(set(times)) == 1:
        raise OutputError(
            "its files are all of one time. Pieces from several ranks need a file that lists them"
        )
    known = times if len(frames) > 1 else None
    if all(_is_same_grid(blocks, frames[0][0]) for blocks in frames):
        return WithUnits(_on_grid(known, [blocks[0] for blocks in frames], wanted), units)
    pieces = [_joined(blocks, wanted) for blocks in frames]
    return WithUnits(history(known, pieces, output, in_pieces=in_pieces), units)


def _frames(file: Path) -> Iterator[tuple[float | None, list[Any], bool]]:
    """Each one's time if the file lists times, its datasets, and whether they come from several pieces."""
    suffix = file.suffix.lower()
    try:
        with pyvista.VtkErrorCatcher(send_to_logging=False) as trouble, pyvista.vtk_verbosity("off"):
            reader = pyvista.get_reader(file, force_ext=READERS.get(suffix, suffix))
            if isinstance(reader, pyvista.ExodusIIReader):
                reader.disable_displacements()  # they stay a field on the mesh at rest
            if isinstance(reader, pyvista.OpenFOAMReader):
                _prepare_openfoam(reader, file)
            listed: Any = reader.time_values if isinstance(reader, pyvista.TimeReader) else None
            for time in listed or [None]:
                if time is not None:
                    reader.set_active_time_value(time)
                data = reader.read()
                blocks = (
                    _of_xdmf(data, file) if isinstance(reader, pyvista.XdmfReader) else list(_leaves(data))
                )
                if errors := [event for event in trouble.events if event.kind == "ERROR"]:
                    raise ValueError(errors[0].alert)
                if not blocks:
                    raise ValueError("it holds no mesh")
                parts = [d.path for d in reader.active_datasets] if suffix == ".pvd" else [str(file)]
                yield (
                    time,
                    blocks,
                    len(blocks) > 1 or any(re.search(r"\.(pvt.|foam)$|Dict$", part) for part in parts),
                )
    except (OSError, ValueError, RuntimeError, KeyError, ParseError) as error:
        raise OutputError(
            f"{file.name} is damaged, or lists a file that is: {str(error).strip()[:300]}"
        ) from error


def _prepare_openfoam(reader: Any, file: Path) -> None:
    """Only the cells' own values are read. The first time is left out, since it lacks derived fields."""
    case = file.parent if file.suffix else file.parents[1]
    reader.cell_to_point_creation, reader.skip_zero_time = False, True
    if (
        not any(re.fullmatch(r"[\d.e+-]*[1-9][\d.e+-]*", entry.name) for entry in case.iterdir())
        and (case / "processor0").is_dir()
    ):
        raise ValueError("the case is decomposed: run reconstructPar")
    reader.disable_all_patch_arrays()
    reader.enable_patch_array("internalMesh")


def _of_xdmf(data: Any, file: Path) -> list[Any]:
    """Beside a series in time, a grid only lends it a mesh. FEniCS writes one series for each field."""
    timed = [grid.get("CollectionType") == "Temporal" for grid in parse(file).iterfind("Domain/Grid")]
    parts = list(compress(data, timed)) if any(timed) and len(timed) > 1 else [data]
    blocks: list[Any] = []
    for block in (leaf for part in parts for leaf in _leaves(part)):
        twins = [
            own for own in blocks if own.n_cells == block.n_cells and np.array_equal(own.points, block.points)
        ]
        for twin in twins[:1]:  # VTK repeats stale arrays of earlier series in later ones
            for own, new in ((twin.point_data, block.point_data), (twin.cell_data, block.cell_data)):
                own.update({name: new[name] for name in new if name not in own})
        blocks += [] if twins else [block]
    return blocks


def _leaves(data: Any) -> Iterator[Any]:
    if isinstance(data, pyvista.MultiBlock | pyvista.PartitionedDataSet):
        for block in data:
            yield from _leaves(block)
    elif data is not None and data.n_points:
        yield data.copy(deep=False)


def _offered(blocks: list[Any]) -> tuple[list[str], list[str]]:
    """The arrays that every block has, and those of them that look like fields."""
    arrays = [{**dict(block.cell_data.items()), **dict(block.point_data.items())} for block in blocks]
    names = [name for name in arrays[0] if all(name in own for own in arrays)]
    return names, [
        name for name in names if arrays[0][name].dtype.kind == "f" and not BOOKKEEPING.fullmatch(name)
    ]


def _ghosts(block: Any) -> np.ndarray:
    return np.asarray(block.cell_data.get(GHOSTS, np.zeros(block.n_cells, np.uint8))) & GHOST_CELLS > 0


def _axes(grid: Any) -> list[np.ndarray]:
    if isinstance(grid, pyvista.RectilinearGrid):
        return [np.asarray(axis, float) for axis in (grid.x, grid.y, grid.z)]
    ends = np.reshape(grid.extent, (3, 2))
    return [
        origin + step * np.arange(low, high + 1)
        for origin, step, (low, high) in zip(grid.origin, grid.spacing, ends, strict=True)
    ]


def _is_same_grid(blocks: list[Any], first: Any) -> bool:
    grid = blocks[0]
    upright = isinstance(grid, pyvista.RectilinearGrid) or (
        isinstance(grid, pyvista.ImageData) and np.allclose(grid.direction_matrix, np.eye(3))
    )
    return len(blocks) == 1 and upright and all(map(np.array_equal, _axes(grid), _axes(first)))


def _on_grid(times: list[Any] | None, grids: list[Any], wanted: Mapping[str, str]) -> dict[str, Any]:
    """An axis with one point is dropped, so a plane in x and z becomes one in x and y."""
    faces = [axis for axis in _axes(grids[0]) if len(axis) > 1]
    ghosts = _ghosts(grids[0]).reshape([len(axis) - 1 for axis in faces[::-1]])
    on_cells = any(name not in grids[0].point_data for name in wanted.values())
    axes = [(axis[1:] + axis[:-1]) / 2 if on_cells else axis for axis in faces]
    # Layers of ghosts are cut off. Any that are left inside are holes.
    real = [
        np.flatnonzero(~ghosts.all(axis=tuple(set(range(ghosts.ndim)) - {own}))) for own in range(ghosts.ndim)
    ]
    window = tuple(slice(kept[0], kept[-1] + 2 - on_cells) for kept in real)

    def values(grid: Any, name: str) -> np.ndarray:
        at_points = name in grid.point_data
        flat = np.asarray(_array(grid.point_data if at_points else grid.cell_data, name))
        block = flat.reshape(*(len(axis) - (not at_points) for axis in faces[::-1]), *flat.shape[1:])
        for axis in range(len(faces)) if at_points and on_cells else ():
            block = (np.delete(block, 0, axis) + np.delete(block, -1, axis)) / 2
        if on_cells and ghosts[window].any():
            block = np.ma.array(block, mask=np.broadcast_to(ghosts.T, block.T.shape).T)
        return block[window]

    fields = {ours: np.ma.stack([values(grid, name) for grid in grids]) for ours, name in wanted.items()}
    arrays = {name: axis[kept] for name, axis, kept in zip("xyz", axes, window[::-1], strict=False)}
    return arrays | ({"t": times} | fields if times else {name: frames[0] for name, frames in fields.items()})


def _array(data: Any, name: str) -> np.ndarray:
    if name not in data:
        raise OutputError(f"one of its frames has no {name}: list the fields that all have in output.fields")
    return np.asarray(data[name])


def _joined(blocks: list[Any], wanted: Mapping[str, str]) -> Piece:
    meshes = [_of_highest_dimension(block.cast_to_unstructured_grid()) for block in blocks]
    dimension = max(mesh.max_cell_dimensionality for mesh in meshes)
    meshes = [mesh for mesh in meshes if mesh.max_cell_dimensionality == dimension]
    kinds = {int(kind) for mesh in meshes for kind in mesh.distinct_cell_types}
    plain = len(kinds) == 1 and kinds <= CORNERS.keys()
    return Piece.joined(
        [_piece(mesh if plain or not dimension else mesh.triangulate(), wanted) for mesh in meshes]
    )


def _of_highest_dimension(mesh: Any) -> Any:
    """Faces and edges that mark a boundary hold no volume."""
    if mesh.min_cell_dimensionality == mesh.max_cell_dimensionality:
        return mesh
    kinds = [kind for kind in mesh.distinct_cell_types if kind.dimension == mesh.max_cell_dimensionality]
    return mesh.extract_cells_by_type(kinds)


def _piece(mesh: Any, wanted: Mapping[str, str]) -> Piece:
    corners = CORNERS.get(int(mesh.celltypes[0])) if mesh.n_cells else None
    cells = mesh.cell_connectivity.reshape(-1, len(corners))[:, corners] if corners else None
    on_points = {
        ours: _array(mesh.point_data, name) for ours, name in wanted.items() if name in mesh.point_data
    }
    on_cells = {ours: _array(mesh.cell_data, name) for ours, name in wanted.items() if ours not in on_points}
    return Piece(np.asarray(mesh.points), cells, on_points, on_cells).without(_ghosts(mesh))
