"""A cycle of a high-order Lagrangian code, made with PyMFEM and laid out as MFEM writes Blueprint."""

import numpy as np
import pytest

SHAPES = {"tri": "TRIANGLE", "quad": "QUADRILATERAL", "tet": "TETRAHEDRON", "hex": "HEXAHEDRON"}


def write_cycle(folder, shape, time):
    """Returns its mass and its momentum along x, as MFEM integrates them."""
    mfem = pytest.importorskip("mfem.ser")
    dimensions = 2 if shape in ("tri", "quad") else 3
    mesh = mfem.Mesh(*[3] * dimensions, SHAPES[shape])
    mesh.SetCurvature(3, False, dimensions, mfem.Ordering.byNODES)
    nodes = mesh.GetNodes().GetDataArray().reshape(dimensions, -1)
    nodes += 0.1 * time * np.sin(3 * nodes[::-1] + 1) + 0.2 * time * nodes
    bases = mfem.L2_FECollection(1, dimensions, mfem.BasisType.Positive), mfem.H1_FECollection(3, dimensions)
    spaces = [mfem.FiniteElementSpace(mesh, basis) for basis in bases]
    density, velocity = map(mfem.GridFunction, spaces)
    density.GetDataArray()[:] = 1 + np.random.default_rng(0).random(density.Size())
    velocity.GetDataArray()[:] = nodes[1] - 2 * nodes[0]
    totals = np.zeros(2)
    for element in range(mesh.GetNE()):
        rule, mapping = (
            mfem.IntRules.Get(mesh.GetElementBaseGeometry(0), 6),
            mesh.GetElementTransformation(element),
        )
        for point in map(rule.IntPoint, range(rule.GetNPoints())):
            mapping.SetIntPoint(point)
            mass = point.weight * mapping.Weight() * density.GetValue(element, point)
            totals += mass, mass * velocity.GetValue(element, point)

    tree = {"state/time": time, "coordsets/coords/type": "explicit"}
    main = {
        "type": "unstructured",
        "coordset": "coords",
        "grid_function": "mesh_nodes",
        "elements/shape": shape,
    }
    main["elements/connectivity"] = np.ravel([mesh.GetElementVertices(e) for e in range(mesh.GetNE())])
    tree |= {f"topologies/main/{key}": value for key, value in main.items()}
    tree["fields/density/values"] = density.GetDataArray()
    for index, axis in enumerate("xyz"[:dimensions]):
        tree[f"coordsets/coords/values/{axis}"] = np.array(mesh.GetVertexArray())[:, index]
        tree[f"fields/mesh_nodes/values/v{index}"] = nodes[index]
        tree[f"fields/velocity/values/v{index}"] = velocity.GetDataArray() * (index == 0)
    for name, basis in (("density", bases[0]), ("velocity", bases[1]), ("mesh_nodes", bases[1])):
        tree |= {f"fields/{name}/basis": basis.Name(), f"fields/{name}/topology": "main"}
    np.savez(folder / f"{time:.0f}.npz", **tree)
    return totals
