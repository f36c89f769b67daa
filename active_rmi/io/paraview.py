"""A time series that ParaView and VisIt open: a .pvd file, which lists one VTK file for each frame."""

from collections.abc import Mapping
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

import numpy as np
import pyvista

from active_rmi.data.domain import Domain, Mesh
from active_rmi.data.fields import Fields
from active_rmi.data.labelled import field_of
from active_rmi.io.atomic import publishing

# VTK's numbers, by a cell's dimensions and corners.
CELL_TYPES = {(1, 2): 3, (2, 3): 5, (2, 4): 9, (3, 4): 10, (3, 8): 12}
VERTEX = 1


def write_series(target: Path, fields: Fields, attributes: Mapping[str, float | str]) -> None:
    """The `attributes`, and each array's units as `<name>_units`, are the frames' field data."""
    layout, folder = fields.layout, target.with_name(f"{target.stem}_frames")
    dataset, suffix = _dataset(layout.domain)
    arrays = {name: values[None] if layout.steady else values for name, values in fields.arrays.items()}
    units = {f"{name}_units": layout.units.get(field_of(name, layout)) for name in (*arrays, *layout.arrays)}
    for name, value in (dict(attributes) | units).items():
        if value not in (None, ""):
            dataset.field_data[name] = [value]
    data = (
        dataset.cell_data
        if isinstance(layout.domain, Mesh) and layout.domain.on_cells
        else dataset.point_data
    )
    root = Element("VTKFile", type="Collection", version="0.1")
    listing, files = SubElement(root, "Collection"), []
    folder.mkdir(exist_ok=True)
    for frame, time in enumerate(layout.t.tolist()):
        for name, history in arrays.items():
            values = history[frame].reshape(layout.domain.size, -1)
            # ParaView warps and draws arrows only by three components.
            data[name] = np.pad(values, [(0, 0), (0, 1)]) if values.shape[1] == 2 else values
        files.append(folder / f"frame_{frame:04d}{suffix}")
        with publishing(files[-1]) as draft:
            named = draft.with_suffix(suffix)  # VTK takes the format from the name
            dataset.save(named)
            named.replace(draft)
        SubElement(listing, "DataSet", timestep=repr(time), part="0", file=f"{folder.name}/{files[-1].name}")
    indent(root)
    with publishing(target) as draft:
        ElementTree(root).write(draft, "utf-8", xml_declaration=True)
    for stale in set(folder.glob("frame_[0-9][0-9][0-9][0-9].vt[ru]")) - set(files):
        stale.unlink()


def _dataset(domain: Domain) -> tuple[pyvista.DataSet, str]:
    if not isinstance(domain, Mesh):
        return pyvista.RectilinearGrid(*(domain.axes.get(axis, np.zeros(1)) for axis in "xyz")), ".vtr"
    points = np.pad(domain.points, [(0, 0), (0, 3 - domain.dimensions)])
    if domain.cells is None:
        return pyvista.UnstructuredGrid({VERTEX: np.arange(len(points))[:, None]}, points), ".vtu"
    kind = CELL_TYPES[domain.cell_dimension, domain.cells.shape[1]]
    return pyvista.UnstructuredGrid({kind: domain.cells}, points), ".vtu"
