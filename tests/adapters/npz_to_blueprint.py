"""Run by a Python that has the real Conduit: writes each archive's tree as a Blueprint cycle."""

import sys
from pathlib import Path

import conduit
import conduit.relay.io.blueprint
import numpy as np

for file in Path(sys.argv[1]).glob("*.npz"):
    mesh = conduit.Node()
    for path, value in np.load(file).items():
        mesh[path] = value if value.ndim else value.item()
    conduit.relay.io.blueprint.save_mesh(mesh, str(file.with_suffix("")), "hdf5")
