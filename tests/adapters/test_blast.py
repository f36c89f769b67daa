"""The BLAST adapter, with a real Lua and files that the real Conduit wrote. BLAST itself is not run."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import toys
from adapters.mfem_cycles import write_cycle

from active_rmi import InputError, OutputError, check, load_config, simulate
from active_rmi.data.arrays import read_arrays
from active_rmi.data.output import Output
from active_rmi.io.runfile import write_run
from active_rmi.simulation import load_initial_state
from active_rmi.simulators import blast, impact
from active_rmi.simulators.impact import geometry
from active_rmi.simulators.readers import by_name
from active_rmi.workflows.scaffold import scaffold

CONDUIT_PYTHON = Path(
    os.environ.get("CONDUIT_PYTHON", Path(__file__).parents[2] / ".cache/conduit/bin/python")
)
POINT = {"b": 0.2, "q": 7.123456789012345, "s": 1.0}
GRID = Output(fields=["density", "velocity_x", "velocity_y"], x=(0, 2), y=(0, 1), columns=4, rows=2)
needs_lua = pytest.mark.skipif(not shutil.which("lua"), reason="needs lua")


def lua(folder, params, options, script):
    for name, text in blast.Blast(Output(), options).inputs(params).items():
        (folder / name).write_text(text)
    script = f'local run = dofile("parameters.lua") {script}'
    return subprocess.check_output(["lua", "-e", script], cwd=folder).decode()


@pytest.fixture
def starter(tmp_path):
    config = scaffold("blast", tmp_path)[0]
    config.write_text(config.read_text().replace("/path/to/blast", "true"))
    return config


@needs_lua
@pytest.mark.parametrize("shape", ["cosine", "triangle"])
def test_lua_gives_the_same_interfaces_as_the_built_in_impact(tmp_path, shape):
    script = (
        'for i = 0, 90 do print(("%.17g %.17g"):format(run.impact_side(i / 10), run.free_face(i / 10))) end'
    )
    printed = lua(tmp_path, POINT | {"free_face_waves": 4.5}, {"groove_shape": shape}, script)
    y = np.arange(91) / 10
    expected = [geometry.impact_side(y, **POINT, shape=shape), geometry.free_face(y, 0.5, 0.1, 4.5)]
    np.testing.assert_allclose(np.loadtxt(printed.splitlines()).T, expected, atol=1e-13)


@needs_lua
def test_in_lua_numbers_are_exact_and_text_stays_text(tmp_path):
    text = 'µs "]] \\ \n1 os.exit(1) --'
    script = 'io.write(("%.17g "):format(run["end"]), math.type(run.zones), run.more.list[2], run.title)'
    printed = lua(
        tmp_path, {"end": 1e-19 / 3, "zones": 144}, {"title": text, "more": {"list": [1, 2]}}, script
    )
    number, rest = printed.split(" ", 1)
    assert (float(number), rest) == (1e-19 / 3, f"integer2{text}")


def test_the_initial_state_is_the_impacts_on_the_campaigns_grid(starter):
    ours, built_in = (
        load_initial_state(load_config(starter))(POINT)["density"],
        impact.initial_state(POINT)["density"],
    )
    assert ours.sum() == pytest.approx(built_in.sum(), rel=1e-3)
    assert np.abs(ours - built_in).mean() < 0.01 * built_in.max()
    starter.write_text(starter.read_text().replace("x = [-1.25, 3.25]", "x = [-0.9, -0.1]"))
    np.testing.assert_allclose(load_initial_state(load_config(starter))(POINT)["density"], 8.93)


def test_a_deck_that_ignores_the_parameters_is_refused(starter, tmp_path):
    assert "function run.free_face(y)" in check(starter).shown["parameters.lua"]
    (tmp_path / "deck.lua").write_text("b = 0.2\n")
    with pytest.raises(InputError, match=r"have the deck load parameters\.lua"):
        check(starter)


@needs_lua
def test_a_deck_runs_and_its_output_in_professors_layout_is_read(tmp_path):
    written = read_arrays(toys.wave({"a": 1, "k": 2}))
    write_run(tmp_path / "canned.h5", POINT, written, {})
    (tmp_path / "deck.lua").write_text(
        'assert(dofile("parameters.lua").a == 1.5) os.rename("canned.h5", "out.h5")'
    )
    simulator = {"adapter": "blast", "command": "lua deck.lua", "templates": "deck.lua", "files": "canned.h5"}
    config = {"parameters": {"a": {"low": 1, "high": 2}}, "simulator": simulator | {"folder": str(tmp_path)}}
    np.testing.assert_array_equal(simulate({"a": 1.5}, config).values, written.values)


def test_a_by_name_reader_does_not_guess_between_files(tmp_path):
    for name in ("first", "second"):
        np.savez(tmp_path / name, t=[len(name)])
    with pytest.raises(OutputError, match=r"both first\.npz and second\.npz"):
        by_name.read_npz(tmp_path)
    assert by_name.read_npz(tmp_path, file="s*")["t"] == 6


@pytest.fixture(scope="module")
def dumps(tmp_path_factory):
    if not CONDUIT_PYTHON.exists():
        pytest.skip("needs Conduit, which .ci/run installs")
    folder = tmp_path_factory.mktemp("blueprint")
    subprocess.run([CONDUIT_PYTHON, Path(__file__).with_name("write_blueprint.py"), folder], check=True)
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("style", ["default", "root_only", "grouped", "plain"])
def test_blueprint_domains_are_averaged_onto_the_grid(dumps, style):
    fields = read_arrays(blast.read(dumps / style, GRID, fields={"density": "rho"}), GRID)
    t, y, x = np.meshgrid([0, 0.4, 1.05], [0.25, 0.75], [0.25, 0.75, 1.25, 1.75], indexing="ij")
    np.testing.assert_allclose(fields["t"], t[:, 0, 0])
    np.testing.assert_allclose(fields["density"], 1 + x + 10 * y + t, rtol=1e-6)
    # Each of our cells holds two rows of the file's, 0.125 either side, and the upper is the heavier.
    np.testing.assert_allclose(fields["velocity_y"], -y - 10 * 0.125**2 / fields["density"], rtol=1e-6)
    np.testing.assert_allclose(fields["velocity_x"], x, atol=0.02)


@pytest.mark.slow
def test_a_body_given_at_vertices_keeps_its_speed_at_its_edge(dumps):
    arrays = blast.read(dumps / "body", Output())
    np.testing.assert_allclose(arrays["density"][0], [[0, 4.45, 8.9]] * 2, rtol=1e-6)
    np.testing.assert_allclose(arrays["velocity_x"][0], [[0, 0.2, 0.2]] * 2, rtol=1e-6)


@pytest.mark.slow
def test_with_no_grid_in_the_config_the_meshs_own_is_kept(dumps):
    arrays = blast.read(dumps / "uniform", Output())
    assert (arrays["y"].tolist(), arrays["field"].tolist()) == ([-5, 5], [[[0, 1, 2], [3, 4, 5]]])
    arrays = blast.read(dumps / "default", Output())
    assert arrays.keys() == {"t", "x", "y", "rho", "velocity_x", "velocity_y"}
    np.testing.assert_allclose(arrays["x"], [0.125, 0.375, 0.625, 0.875, 1.05, 1.3, 1.75])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("style", "output", "reason"),
    [
        ("polygons", Output(), "elements are polygonal"),
        ("default", GRID, "no field density, only .*rho"),
        ("default", Output(x=(0, 3), columns=3), "does not cover"),
    ],
)
def test_a_mesh_that_cannot_be_used_gives_its_reason(dumps, style, output, reason):
    with pytest.raises(OutputError, match=reason):
        blast.read(dumps / style, output)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "parts"),
    [("rectilinear", 1), ("structured", 1), ("hexs", 1), ("tets", 6), ("quads", 1), ("tris", 2)],
)
def test_conduits_own_examples_have_each_value_in_its_cell(dumps, kind, parts):
    fields = read_arrays(blast.read(dumps / kind, Output()))
    domain = fields.layout.domain
    boxes = ((domain.coordinates + 10) / 20 * [3, 2, 2][: domain.dimensions]).astype(int) @ [1, 3, 6][
        : domain.dimensions
    ]
    assert (fields["field"].ravel() // parts).tolist() == boxes.tolist() and len(boxes) == parts * 3 * 2 ** (
        domain.dimensions - 1
    )


@pytest.mark.slow
@pytest.mark.parametrize("shape", ["tri", "quad", "tet", "hex"])
def test_a_curved_lagrangian_mesh_from_mfem_keeps_its_values_mass_and_momentum(tmp_path, shape):
    if not CONDUIT_PYTHON.exists():
        pytest.skip("needs Conduit, which .ci/run installs")
    totals = [write_cycle(tmp_path, shape, time) for time in (0.0, 1.0)]
    subprocess.run([CONDUIT_PYTHON, Path(__file__).with_name("npz_to_blueprint.py"), tmp_path], check=True)
    last = read_arrays(blast.read(tmp_path, Output(), files="1*.root"))
    places = last.layout.domain.coordinates
    assert last.layout.names[0] == "density" and len(last.layout.names) == 1 + places.shape[1]
    np.testing.assert_allclose(last["velocity_x"][0], places[:, 1] - 2 * places[:, 0], atol=0.01)
    fixed = read_arrays(blast.read(tmp_path, Output()))
    density, velocity = (fixed[name].reshape(2, -1) for name in ("density", "velocity_x"))
    volume = np.prod([np.diff(axis)[0] for axis in fixed.layout.domain.axes.values()])
    np.testing.assert_allclose(
        volume * np.array([density, density * velocity]).sum(axis=2).T, totals, rtol=3e-3
    )


@pytest.mark.slow
def test_a_missing_domain_is_noticed(dumps, tmp_path):
    shutil.copytree(dumps / "default", tmp_path / "run")
    (tmp_path / "run/dump.cycle_000009/domain_000001.hdf5").unlink()
    with pytest.raises(OutputError, match="no file domain_000001"):
        blast.read(tmp_path / "run", Output())
