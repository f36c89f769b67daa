"""Run by a Python that has the real Conduit: writes one problem in each of its file styles."""

import sys
from pathlib import Path

import conduit
import conduit.blueprint.mesh
import conduit.relay.io
import conduit.relay.io.blueprint
import numpy as np

STYLES = {
    "default": {},
    "root_only": {"file_style": "root_only"},
    "grouped": {"number_of_files": 2, "mesh_name": "hydro"},
    "plain": None,
}


def add_domain(mesh, x, y, time, cycle, ghost_columns=0):
    domain = mesh.append()
    if np.allclose(np.diff(x), x[1] - x[0]):
        domain["coordsets/c/type"] = domain["topologies/t/type"] = "uniform"
        for index, axis, faces in (("i", "x", x), ("j", "y", y)):
            domain[f"coordsets/c/dims/{index}"] = len(faces)
            domain[f"coordsets/c/origin/{axis}"] = faces[0]
            domain[f"coordsets/c/spacing/d{axis}"] = faces[1] - faces[0]
    else:
        domain["coordsets/c/type"] = domain["topologies/t/type"] = "rectilinear"
        domain["coordsets/c/values/x"], domain["coordsets/c/values/y"] = x, y
    domain["topologies/t/coordset"] = "c"
    domain["state/time"], domain["state/cycle"] = time, cycle
    domain["state/domain_id"] = mesh.number_of_children() - 1
    centre_x, centre_y = np.meshgrid((x[1:] + x[:-1]) / 2, (y[1:] + y[:-1]) / 2)
    ghosts = np.zeros(centre_x.shape, np.int32)
    ghosts[:, :ghost_columns] = 1
    domain["fields/rho/values"] = np.where(ghosts, np.nan, 1 + centre_x + 10 * centre_y + time).ravel()
    domain["fields/ascent_ghosts/values"] = ghosts.ravel()
    vertex_x, vertex_y = np.meshgrid(x, y)
    domain["fields/velocity/values/u"], domain["fields/velocity/values/v"] = (
        vertex_x.ravel(),
        -vertex_y.ravel(),
    )
    for name, association in (("rho", "element"), ("ascent_ghosts", "element"), ("velocity", "vertex")):
        domain[f"fields/{name}/association"], domain[f"fields/{name}/topology"] = association, "t"


for style, settings in STYLES.items():
    Path(sys.argv[1], style).mkdir()
    for cycle, time in ((0, 0.0), (9, 0.4), (100, 1.05)):
        mesh, options = conduit.Node(), conduit.Node()
        add_domain(mesh, np.linspace(0, 1, 5), np.linspace(0, 1, 5), time, cycle)
        add_domain(mesh, np.array([1, 1.1, 1.5, 2]), np.linspace(0, 0.5, 3), time, cycle)
        add_domain(mesh, np.linspace(0.5, 2, 4), np.linspace(0.5, 1, 3), time, cycle, ghost_columns=1)
        assert conduit.blueprint.mesh.verify(mesh, conduit.Node())
        if settings is None:
            conduit.relay.io.save(mesh, f"{sys.argv[1]}/{style}/dump_{cycle}.hdf5")
            continue
        for key, value in settings.items():
            options[key] = value
        conduit.relay.io.blueprint.save_mesh(mesh, f"{sys.argv[1]}/{style}/dump", "hdf5", options)

PLANE, SOLID = ("uniform", "quads", "tris", "polygons"), ("rectilinear", "structured", "hexs", "tets")
for kind in (*PLANE, *SOLID):
    Path(sys.argv[1], kind).mkdir()
    mesh = conduit.Node()
    conduit.blueprint.mesh.examples.basic(kind, 4, 3, 3 * (kind in SOLID), mesh)
    mesh["state/time"] = 0.5
    conduit.relay.io.blueprint.save_mesh(mesh, f"{sys.argv[1]}/{kind}/dump", "hdf5")

Path(sys.argv[1], "body").mkdir()
mesh, inside = conduit.Node(), np.tile([0.0, 0.0, 1.0, 1.0], 3)
conduit.blueprint.mesh.examples.basic("uniform", 4, 3, 0, mesh)
mesh["state/time"] = 0.5
mesh["fields/density/values"], mesh["fields/velocity/values/u"] = 8.9 * inside, 0.2 * inside
for name in ("density", "velocity"):
    mesh[f"fields/{name}/association"], mesh[f"fields/{name}/topology"] = "vertex", "mesh"
conduit.relay.io.blueprint.save_mesh(mesh, f"{sys.argv[1]}/body/dump", "hdf5")
