"""Heat from a torch spreads through an L-shaped bracket. It stands for any code that writes VTK."""

import sys

import numpy as np
import pyvista
from scipy.sparse.linalg import factorized
from skfem import Basis, ElementTriP1, MeshTri
from skfem.models.poisson import laplace, mass

conductivity, torch_x = map(float, sys.argv[1:])
mesh, step = MeshTri.init_lshaped().refined(4), 0.05
basis = Basis(mesh, ElementTriP1())
capacity = mass.assemble(basis)
heating = capacity @ (50 * np.exp(-20 * ((mesh.p[0] - torch_x) ** 2 + (mesh.p[1] + 0.5) ** 2)))
solve = factorized((capacity + step * conductivity * laplace.assemble(basis)).tocsc())

frame = pyvista.UnstructuredGrid({pyvista.CellType.TRIANGLE: mesh.t.T}, np.pad(mesh.p.T, [(0, 0), (0, 1)]))
temperature = basis.zeros()
for index in range(11):
    frame.point_data["temperature"], frame.field_data["TimeValue"] = temperature, [index * step]
    frame.save(f"heat_{index:03d}.vtu")
    temperature = solve(capacity @ temperature + step * heating)
