"""Wrote files.zip beside it, with other people's programs. It needs OpenFOAM, libexodusii and meshio."""

import ctypes
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import meshio
import numpy as np

POINTS = np.array([(x, y) for y in (0.0, 0.5, 1.0) for x in (1.0, 1.25, 2.0)])
QUADS = np.array([[0, 1, 4, 3], [1, 2, 5, 4], [3, 4, 7, 6], [4, 5, 8, 7]])
TIMES = (0.0, 0.5)
# Heat conduction between walls at T = 1 and T = 3, which settles to T = 1 + x.
CASE = {
    "system/blockMeshDict": """vertices ((0 0 0) (2 0 0) (2 1 0) (0 1 0) (0 0 1) (2 0 1) (2 1 1) (0 1 1));
        blocks (hex (0 1 2 3 4 5 6 7) (4 2 1) simpleGrading (3 1 1));
        boundary (left { type wall; faces ((0 4 7 3)); } right { type wall; faces ((1 2 6 5)); }
            sides { type wall; faces ((0 1 5 4) (3 7 6 2)); });""",
    "system/controlDict": """startFrom startTime; startTime 0; stopAt endTime; endTime 200; deltaT 10;
        writeControl timeStep; writeInterval 10; writeFormat binary;""",
    "system/fvSchemes": """ddtSchemes { default Euler; } gradSchemes { default Gauss linear; }
        divSchemes { default none; } laplacianSchemes { default Gauss linear corrected; }""",
    "system/fvSolution": "solvers { T { solver PCG; preconditioner DIC; tolerance 1e-12; } } SIMPLE { }",
    "constant/transportProperties": "DT 4;",
    "0/T": """dimensions [0 0 0 1 0 0 0]; internalField uniform 0; boundaryField {
        left { type fixedValue; value uniform 1; } right { type fixedValue; value uniform 3; }
        sides { type zeroGradient; } defaultFaces { type empty; } }""",
}


def exact(places, time):
    return 1 + time + places @ [1.0, 10.0]


def openfoam():
    for name, body in CASE.items():
        (file := Path("case", name)).parent.mkdir(parents=True, exist_ok=True)
        kind = "volScalarField" if name == "0/T" else "dictionary"
        file.write_text(
            f"FoamFile {{ version 2.0; format ascii; class {kind}; object {file.name}; }}\n{body}\n"
        )
    for program in ("blockMesh", "laplacianFoam"):
        subprocess.run([program], cwd="case", check=True)


def exodus():
    library, size = ctypes.CDLL("libexoIIv2c.so.5"), ctypes.c_int(8)
    file = library.ex_create_int(b"run.e", 8, ctypes.byref(size), ctypes.byref(size), 602)

    def put(name, *arguments):
        given = (a.ctypes if isinstance(a, np.ndarray) else a for a in arguments)
        given = (ctypes.c_int64(a) if isinstance(a, int) else a for a in given)
        assert not getattr(library, f"ex_put_{name}")(file, *given)

    put("init", b"plate", 2, 9, 4, 2, 0, 0)
    put("coord", *POINTS.T.copy(), None)
    for block, cells in enumerate(np.split(QUADS, 2), start=1):
        put("elem_block", block, b"QUAD4", 2, 4, 0)
        put("elem_conn", block, np.int32(cells + 1))
    put("var_param", b"n", 3)
    put("var_names", b"n", 3, (ctypes.c_char_p * 3)(b"u", b"disp_x", b"disp_y"))
    for step, time in enumerate(TIMES, start=1):
        put("time", step, np.array([time]))
        for index in (1, 2, 3):
            put("nodal_var", step, index, 9, index * exact(POINTS, time))
    library.ex_close(file)


def xdmf():
    with meshio.xdmf.TimeSeriesWriter("run.xdmf") as series:
        series.write_points_cells(POINTS, [("quad", QUADS)])
        for time in TIMES:
            series.write_data(time, point_data={"u": exact(POINTS, time)})


if __name__ == "__main__":
    target = Path(__file__).resolve().with_name("files")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for write in (openfoam, exodus, xdmf):
            write()
        shutil.make_archive(str(target), "zip")
