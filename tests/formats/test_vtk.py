"""Files that VTK's own writers, MFEM and others wrote, as readers and through `import`."""

import shutil
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import pyvista

from active_rmi import Campaign, InputError, OutputError, load_config
from active_rmi.data.arrays import read_arrays
from active_rmi.data.output import Output
from active_rmi.simulators.readers import by_name
from active_rmi.workflows.exchange.entries import read_output

CONFIG = load_config({"parameters": {"a": {"low": 0, "high": 9}}})


def read(path):
    return read_arrays(read_output(path, CONFIG))


def exact(places, time=0.0):
    places = np.asarray(places, float)
    return 1 + time + places @ [1.0, 10.0, 100.0][: places.shape[1]]


def plate(kind="quads", time=0.0, at="points"):
    mesh = pyvista.ImageData(dimensions=(6, 4, 1), spacing=(0.25, 0.5, 1), origin=(1, 0, 0))
    mesh = {
        "image": lambda: mesh,
        "rectilinear": mesh.cast_to_rectilinear_grid,
        "structured": mesh.cast_to_structured_grid,
        "quads": mesh.cast_to_unstructured_grid,
        "triangles": mesh.triangulate,
        "surface": lambda: mesh.extract_surface(algorithm=None),
    }[kind]()
    data, places = (
        (mesh.point_data, mesh.points) if at == "points" else (mesh.cell_data, mesh.cell_centers().points)
    )
    data["u"], data["v"] = exact(places, time), np.array(places, float)
    return mesh


def listing(file, entries):
    rows = "".join(f'<DataSet timestep="{t}" part="{part}" file="{name}"/>' for t, part, name in entries)
    file.write_text(f'<VTKFile type="Collection" version="0.1"><Collection>{rows}</Collection></VTKFile>')
    return file


def assert_exact(fields, size, name="u"):
    layout = fields.layout
    assert layout.domain.size == size
    for time, values in zip(layout.t, fields.flat[:, layout.names.index(name)], strict=True):
        np.testing.assert_allclose(values, exact(layout.domain.coordinates, time), rtol=1e-6)


@pytest.mark.parametrize("at", ["points", "cells"])
@pytest.mark.parametrize(
    ("kind", "suffix"),
    [
        ("image", "vti"),
        ("image", "vtk"),
        ("rectilinear", "vtr"),
        ("structured", "vts"),
        ("quads", "vtu"),
        ("triangles", "vtk"),
        ("surface", "vtp"),
    ],
)
def test_each_form_puts_each_value_in_its_place(tmp_path, kind, suffix, at):
    plate(kind, at=at).save(file := tmp_path / f"run.{suffix}")
    fields = read(file)
    assert fields.layout.steady and bool(fields.layout.domain.axes) == (kind in ("image", "rectilinear"))
    assert_exact(fields, 24 if at == "points" else 30 if kind == "triangles" else 15)
    np.testing.assert_allclose(fields["v"].reshape(-1, 3)[:, :2], fields.layout.domain.coordinates, rtol=1e-6)


def test_a_series_takes_its_times_from_a_list_or_the_files_or_their_numbers(tmp_path):
    for step in (2, 9, 10):
        plate(time=step).save(tmp_path / f"run7_{step}.vtu")
    assert read(tmp_path).layout.t.tolist() == [2, 9, 10]
    assert_exact(read(tmp_path), 24)
    for step in (2, 9, 10):
        mesh = plate(time=step / 4)
        mesh.field_data["TimeValue"] = [step / 4]
        mesh.save(tmp_path / f"run7_{step}.vtu")
    assert_exact(read(tmp_path), 24)
    plate().save(tmp_path / "mesh.vtu")
    with pytest.raises(OutputError, match="not one numbered series"):
        read(tmp_path)
    listing(tmp_path / "all.pvd", [(0.5, 0, "run7_2.vtu"), (2.5, 0, "run7_10.vtu")])
    assert read(tmp_path).layout.t.tolist() == [0.5, 2.5]


@pytest.mark.parametrize("at", ["points", "cells"])
def test_pieces_from_several_ranks_join_without_their_ghosts(tmp_path, at):
    for time in (0, 1):
        whole = plate(time=time, at=at)
        column = np.arange(15) % 5
        for rank, (held, ghosts) in enumerate([(column <= 3, column == 3), (column >= 2, column == 2)]):
            part = whole.copy()
            part.cell_data["vtkGhostType"] = ghosts.astype(np.uint8)
            if at == "cells":
                part.cell_data["u"][ghosts] = -999
            part.extract_cells(held).save(tmp_path / f"{time}_{rank}.vtu")
    file = listing(tmp_path / "run.pvd", [(t, r, f"{t}_{r}.vtu") for t in (0, 1) for r in (0, 1)])
    assert_exact(fields := read(file), 24 if at == "points" else 15)
    assert len(fields["points"]) == 24 and fields.layout.whole_names == ["u", "v"]


def test_a_grid_loses_its_layer_of_ghosts_and_mixed_data_goes_to_the_cells(tmp_path):
    grid = plate("image", at="cells")
    grid.cell_data["vtkGhostType"] = (np.arange(15) % 5 == 0).astype(np.uint8)
    grid.point_data["w"] = exact(grid.points)
    grid.save(tmp_path / "run.vti")
    assert_exact(read(tmp_path), 12)
    assert_exact(read(tmp_path), 12, "w")


def test_mixed_and_quadratic_cells_keep_their_area_and_boundary_edges_are_dropped(tmp_path):
    points = np.pad(
        [(0, 0), (1, 0), (1, 1), (0, 1), (2, 0), (1.5, 0), (1.5, 0.5), (1, 0.5)], [(0, 0), (0, 1)]
    )
    mesh = pyvista.UnstructuredGrid([4, 0, 1, 2, 3, 6, 1, 4, 2, 5, 6, 7, 2, 0, 1], [9, 22, 3], points)
    mesh.cell_data["u"] = [3.0, 6.0, 99.0]
    mesh.save(tmp_path / "run.vtu")
    fields = read(tmp_path)
    assert fields["u"] @ fields.layout.domain.weights == pytest.approx((3 + 6 / 2) / 1.5)


@pytest.fixture
def foreign(tmp_path):
    """See foreign/make.py."""
    shutil.unpack_archive(Path(__file__).with_name("foreign") / "files.zip", tmp_path / "foreign")
    return tmp_path / "foreign"


def test_meshios_xdmf_is_read_and_a_change_to_its_heavy_data_is_noticed(foreign, tmp_path):
    assert read(foreign / "run.xdmf").layout.t.tolist() == [0, 0.5]
    assert_exact(read(foreign / "run.xdmf"), 9)
    (table := foreign / "runs.csv").write_text("a,folder\n1,run.xdmf\n")
    (campaign := Campaign(tmp_path / "c", CONFIG)).import_runs(table)
    with h5py.File(foreign / "run.h5", "a") as heavy:
        heavy["data3"][0] = 7
    assert len(campaign.import_runs(table).replaced) == 1


def test_xdmf_with_a_series_for_each_field(foreign):
    text = (foreign / "run.xdmf").read_text()
    series = text[text.index('<Grid Name="Time') : text.index('<Grid Name="mesh"')]
    other = series.replace('Name="u"', 'Name="w"').replace("meshio", "w")
    (foreign / "run.xdmf").write_text(text.replace(series, series + other))
    assert_exact(read(foreign / "run.xdmf"), 9)
    assert_exact(read(foreign / "run.xdmf"), 9, "w")


def test_exodus_with_two_blocks_keeps_its_displacement_as_a_field(foreign):
    assert_exact(fields := read(foreign / "run.e"), 9)
    assert fields.layout.t.tolist() == [0, 0.5] and len(fields["cells"]) == 4
    np.testing.assert_allclose(fields["disp"][..., 1], 3 * fields["u"])


def test_a_case_that_openfoam_solved_is_read_and_left_as_it_was(foreign):
    before, fields = sorted(foreign.rglob("*")), read(foreign / "case")
    np.testing.assert_allclose(fields["T"][-1], 1 + fields.layout.domain.coordinates[:, 0], rtol=1e-5)
    assert fields.layout.t.tolist() == [100, 200] and sorted(foreign.rglob("*")) == before


@pytest.mark.slow
@pytest.mark.parametrize("high_order", [False, True])
def test_mfems_own_collection(tmp_path, high_order):
    mfem = pytest.importorskip("mfem.ser")
    mesh = mfem.Mesh(3, 2, "QUADRILATERAL")
    space = mfem.FiniteElementSpace(mesh, basis := mfem.H1_FECollection(2, 2))
    field, collection = mfem.GridFunction(space), mfem.ParaViewDataCollection("run", mesh)

    nodes = mfem.GridFunction(pairs := mfem.FiniteElementSpace(mesh, basis, 2))
    mesh.GetNodes(nodes)
    collection.SetPrefixPath(str(tmp_path))
    collection.SetLevelsOfDetail(basis.GetOrder())
    collection.SetHighOrderOutput(high_order)
    collection.RegisterField("u", field)
    for cycle in (0, 1):
        field.GetDataArray()[:] = exact(nodes.GetDataArray().reshape(pairs.GetVDim(), -1).T, cycle / 4)
        collection.SetCycle(cycle)
        collection.SetTime(cycle / 4)
        collection.Save()
    assert_exact(fields := read(tmp_path), 35)
    assert fields.layout.names == ("u",) and fields.layout.t.tolist() == [0, 0.25]


@pytest.mark.parametrize("dimensions", [1, 2, 3])
@pytest.mark.parametrize("given", [False, True])
def test_a_lagrangian_mesh_comes_onto_a_grid_with_its_mass_and_momentum(tmp_path, dimensions, given):
    rng, totals = np.random.default_rng(0), []
    mesh = pyvista.ImageData(dimensions=[5] * dimensions + [1] * (3 - dimensions)).cast_to_unstructured_grid()
    mesh = mesh.triangulate() if dimensions > 1 else mesh
    for step in (0, 1):
        mesh.points[:, :dimensions] += step * (0.7 + 0.3 * rng.random((mesh.n_points, dimensions)))
        size = np.abs(mesh.compute_cell_sizes()[("Length", "Area", "Volume")[dimensions - 1]])
        mesh.cell_data["Density"], mesh.point_data["Velocity"] = (
            1 + rng.random(mesh.n_cells),
            rng.random((mesh.n_points, 3)),
        )
        masses, corners = size * mesh["Density"], mesh.cell_connectivity.reshape(mesh.n_cells, -1)
        totals.append([masses.sum(), *masses @ mesh["Velocity"][corners].mean(axis=1)])
        mesh.save(tmp_path / f"{step}.vtu")
    grid = {
        key: value
        for axis, count in list(zip("xyz", ("columns", "rows", "layers"), strict=True))[:dimensions]
        for key, value in ((axis, (-1, 6)), (count, 9))
    }
    fields = read_arrays(by_name.read(tmp_path, Output(**grid if given else {})))
    volume = np.prod([np.diff(axis)[0] for axis in fields.layout.domain.axes.values()])
    density, velocity = fields["Density"].reshape(2, -1), fields["Velocity"].reshape(2, -1, 3)
    found = volume * np.column_stack([density.sum(axis=1), np.einsum("tc,tck->tk", density, velocity)])
    np.testing.assert_allclose(found, totals, rtol=1e-5)
    assert density.max() <= 2 and velocity.min() >= 0 and velocity.max() <= 1


def test_what_cannot_be_read_is_named_for_what_it_is(tmp_path, monkeypatch):
    plate().save(whole := tmp_path / "whole.vtu")
    (tmp_path / "cut.vtu").write_bytes(whole.read_bytes()[:700])
    (tmp_path / "run.silo").write_bytes(b"x")
    listing(tmp_path / "gap.pvd", [(0, 0, "whole.vtu"), (1, 0, "gone.vtu")])
    for name, message in [
        ("cut.vtu", "cut.vtu is damaged"),
        ("run.silo", "is Silo. VTK, "),
        ("gap.pvd", "gone.vtu"),
    ]:
        with pytest.raises(OutputError, match=message):
            read(tmp_path / name)
    with pytest.raises(InputError, match="one run's output"):
        Campaign(tmp_path / "c", CONFIG).import_runs(whole)
    monkeypatch.setitem(sys.modules, "active_rmi.simulators.readers.vtk", None)
    monkeypatch.delattr("active_rmi.simulators.readers.vtk")
    with pytest.raises(OutputError, match=r'needs the vtk extra.*"\.\[vtk\]"'):
        read(whole)


def test_runs_that_workers_read_are_imported_in_order_and_a_corrected_frame_is_noticed(tmp_path, monkeypatch):
    monkeypatch.setattr("active_rmi.workflows.exchange.entries.FEWEST_FOR_WORKERS", 0)
    monkeypatch.setattr("active_rmi.workflows.exchange.entries.available_cores", lambda: 2)
    for a in range(6):
        plate(time=a).save(tmp_path / f"{a}.vtu")
        listing(tmp_path / f"{a}.pvd", [(0, 0, f"{a}.vtu")])
    (tmp_path / "4.vtu").unlink()
    (table := tmp_path / "runs.csv").write_text("a,folder\n" + "".join(f"{a},{a}.pvd\n" for a in range(6)))
    imported = (campaign := Campaign(tmp_path / "c", CONFIG)).import_runs(table)
    assert [run.params["a"] for run in imported.added] == [0, 1, 2, 3, 5] and len(imported.rejected) == 1
    np.testing.assert_allclose(campaign.predict({"a": 5})["u"], plate(time=5)["u"])
    plate(time=7).save(tmp_path / "1.vtu")
    assert len(campaign.import_runs(table).replaced) == 1
