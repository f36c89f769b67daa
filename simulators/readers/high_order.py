"""Samples MFEM's curved meshes and high-order fields on a finer, straight mesh. PyMFEM knows their layout."""

import re
import tempfile
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from active_rmi.errors import OutputError, needs_extra

GEOMETRIES = {"line": 1, "tri": 2, "quad": 3, "tet": 4, "hex": 5}  # MFEM's numbers
DIMENSIONS = {"line": 1, "tri": 2, "quad": 2, "tet": 3, "hex": 3}
# MFEM ends the process when it is given a name that it does not know.
SCALAR_BASIS = re.compile(r"(H1(Pos|@[GgPUuC])?|L2(_T[0-4])?)_[123]D_P\d|Linear|Quadratic|QuadraticPos|Cubic")


class Refinement:
    """Each element, cut into `parts` along each of its edges.

    Attributes:
        cells: (cells, corners), indices of the rows that `at_corners` gives.
        owners: (cells,): the element that each is a part of.
    """

    def __init__(self, shape: str, elements: np.ndarray, vertices: int, parts: int) -> None:
        self._mesh, self._shape = _topology(shape, elements, vertices), shape
        refined = _mfem().GeometryRefiner()
        pattern = refined.Refine(GEOMETRIES[shape], parts)
        corners = (pattern.RefPts.IntPoint(index) for index in range(pattern.RefPts.GetNPoints()))
        self._corners = np.array([(point.x, point.y, point.z) for point in corners])
        own = np.reshape(pattern.RefGeoms.ToList(), (-1, elements.shape[1]))
        self._centres = self._corners[own].mean(axis=1)
        self.cells = (own + len(self._corners) * np.arange(len(elements))[:, None, None]).reshape(
            -1, own.shape[1]
        )
        self.owners = np.arange(len(elements)).repeat(len(own))
        self._spaces = cache(self._space)

    def at_corners(self, basis: str, values: np.ndarray) -> np.ndarray:
        return self._sampled(basis, values, 1)

    def at_centres(self, basis: str, values: np.ndarray) -> np.ndarray:
        return self._sampled(basis, values, 2)

    def _sampled(self, basis: str, values: np.ndarray, where: int) -> np.ndarray:
        space = self._spaces(basis)
        if len(values) != space[0].max() + 1:
            raise OutputError(
                f"a field has {len(values)} values, but {basis} has {space[0].max() + 1} on this mesh"
            )
        return np.einsum("ed,pd->ep", values[space[0]], space[where]).ravel()

    def _space(self, basis: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each element's degrees of freedom, and the shape functions at the corners and at the centres."""
        mfem = _mfem()
        if not SCALAR_BASIS.fullmatch(basis) or re.search(rf"_[^{DIMENSIONS[self._shape]}]D_", basis):
            raise OutputError(f"the basis {basis} cannot be read: project the field onto H1 or L2 first")
        collection = mfem.FiniteElementCollection.New(basis)
        space = mfem.FiniteElementSpace(self._mesh, collection)
        element, point = space.GetFE(0), mfem.IntegrationPoint()
        shape = mfem.Vector(element.GetDof())

        def shapes(place: np.ndarray) -> np.ndarray:
            point.Set3(*place)
            element.CalcShape(point, shape)
            return shape.GetDataArray().copy()

        dofs = np.array([space.GetElementDofs(index) for index in range(self._mesh.GetNE())])
        return dofs, np.array(list(map(shapes, self._corners))), np.array(list(map(shapes, self._centres)))


def order(basis: str) -> int:
    return int(basis[-1]) if basis[-1].isdigit() else {"L": 1, "Q": 2}.get(basis[0], 3)


def _mfem() -> ModuleType:
    try:
        import mfem.ser
    except ImportError as error:
        raise needs_extra("mfem", "Reading a high-order mesh") from error
    return mfem.ser


def _topology(shape: str, elements: np.ndarray, vertices: int) -> Any:
    """Degrees of freedom are numbered by the elements' corners alone, which must keep their order."""
    rows = "\n".join(f"1 {GEOMETRIES[shape]} {' '.join(map(str, row))}" for row in elements.tolist())
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "topology.mesh")
        file.write_text(
            f"MFEM mesh v1.0\ndimension\n{DIMENSIONS[shape]}\nelements\n{len(elements)}\n{rows}\n"
            f"boundary\n0\nvertices\n{vertices}\n{DIMENSIONS[shape]}\n"
            + ("0 " * DIMENSIONS[shape] + "\n")
            * vertices
        )
        return _mfem().Mesh(str(file), 1, 0, False)
