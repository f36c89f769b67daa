import itertools
import subprocess
import sys

import numpy as np
import pytest
from scipy.interpolate import PchipInterpolator

from active_rmi import load_config
from active_rmi.simulators.hydro.materials import COPPER
from active_rmi.simulators.impact import FIELDS, Settings, initial_state
from active_rmi.simulators.impact.geometry import free_face, impact_side
from active_rmi.simulators.impact.jets import jet_length
from active_rmi.simulators.impact.verification import (
    BOUNDS,
    TYPICAL,
    energy_drift,
    final_jet_length,
    output_drifts,
    ripple_height,
    run,
    sensitivity,
    start,
)

SMALL = {"cells": 64, "rows": 32, "columns": 16, "frames": 6}
CORNERS = [dict(zip(BOUNDS, corner, strict=True)) for corner in itertools.product(*BOUNDS.values())]


def test_default_output():
    result = run()
    np.testing.assert_allclose(result["t"], np.arange(51) * 0.14)
    np.testing.assert_allclose(result["x"], -1.25 + (np.arange(64) + 0.5) * 4.5 / 64)
    np.testing.assert_allclose(result["y"], (np.arange(128) + 0.5) * 9 / 128)
    assert all(result[name].shape == (51, 128, 64) and result[name].dtype == np.float32 for name in FIELDS)
    empty = result["density"] == 0
    assert result["density"].min() == 0
    assert not result["velocity_x"][empty].any() and not result["velocity_y"][empty].any()


@pytest.mark.parametrize(
    ("params", "options"),
    [
        *((corner, {}) for corner in CORNERS),
        (TYPICAL, SMALL),
        ({"b": 0.25, "q": 10, "s": 1, "impact_speed": 0.25}, {"window_right": 3.75}),
    ],
)
def test_output_conserves_mass_and_momentum(params, options):
    drifts = output_drifts(run(params, **options))
    assert drifts["mass"] < 1e-6
    assert drifts["x_momentum"] < 1e-5


def test_energy_is_conserved():
    assert energy_drift() < 1e-4


def test_jet_length_converges():
    coarse, default, fine = (final_jet_length(cells) for cells in (128, 256, 512))
    assert abs(fine - default) < abs(default - coarse) / 2
    assert default == pytest.approx(fine, rel=0.1)


def test_strength_stops_a_ripple_that_grows_without_it():
    solid, fluid = ripple_height(0.005, strength=True), ripple_height(0.005, strength=False)
    assert solid[7] <= solid[5]
    assert fluid[7] > 1.5 * fluid[5]
    assert fluid[7] > 5 * solid[7]


def test_small_ripples_in_a_fluid_grow_in_proportion_to_their_height():
    small, double = (ripple_height(amplitude, strength=False)[-1] for amplitude in (0.005, 0.01))
    assert double == pytest.approx(2 * small, rel=0.1)


@pytest.mark.parametrize("name", list(BOUNDS))
def test_output_changes_in_proportion_to_a_small_step(name):
    changes = sensitivity(name, [1e-3, 1e-4])
    assert changes["density"][0] == pytest.approx(10 * changes["density"][1], rel=0.2)
    for field in ("velocity_x", "velocity_y"):  # these jump, cell by cell, at the edge of the material
        assert changes[field][0] > 5 * changes[field][1]


@pytest.mark.parametrize(
    ("viscosity", "left", "right"),
    [(0.1, 0.3, 0.7), (0.3, -0.4, 0.05)],
    ids=["target", "impactor when damped"],
)
def test_shocked_copper_has_no_ripple(viscosity, left, right):
    flat = {"b": 0, "free_face_amplitude": 0, "target_thickness": 1, "end_time": 1.5}
    result = run(
        TYPICAL | flat, cells=512, rows=8, columns=512, frames=2, copper={"linear_viscosity": viscosity}
    )
    plateau = result["density"][-1][:, (result["x"] > left) & (result["x"] < right)]
    np.testing.assert_allclose(plateau, 10.946, rtol=3e-3)
    assert result["density"].max() < 1.025 * 10.946  # the overshoot just behind the shock


def test_walls_are_mirrors():
    """With two periods across the target, the middle of it is a plane of symmetry, as a wall is."""
    result = run({"b": 0.25, "q": 6, "s": 0}, **SMALL | {"cells": 128})
    density, momentum = result["density"], result["density"] * result["velocity_y"]
    assert np.abs(momentum).max() > 0.05
    np.testing.assert_allclose(density[:, :16], density[:, 16:], atol=5e-3)
    np.testing.assert_allclose(momentum[:, :16], -momentum[:, 15::-1], atol=2e-4)


def test_a_fine_mesh_survives_the_collapse_of_the_deepest_groove():
    result = run({"b": 0.25, "q": 5, "s": 0, "impact_speed": 0.25}, cells=1024, frames=2, end_time=0.7)
    assert output_drifts(result)["mass"] < 1e-6


def test_threads_give_the_serial_result():
    serial, *threaded = (next(start(threads=threads).frames([3.0])) for threads in (1, 2, 3))
    assert all(np.array_equal(serial, nodes) for nodes in threaded)


def test_the_number_of_frames_does_not_change_the_run():
    few, many = (run(**SMALL | {"frames": frames})["density"][-1] for frames in (2, 30))
    assert np.array_equal(few, many)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"cells": 50, "rows": 37, "columns": 90},
        {
            "groove_shape": "triangle",
            "target_thickness": 0.7,
            "free_face_waves": 6.5,
            "lucite": {"density": 2},
        },
    ],
)
def test_initial_state_is_the_first_frame(options):
    first = run(end_time=0.01, frames=2, **options)["density"][0]
    np.testing.assert_allclose(initial_state(TYPICAL, **options)["density"], first, atol=1e-3)


@pytest.mark.parametrize("shape", ["cosine", "triangle"])
def test_initial_mass_is_that_of_the_geometry(shape):
    y = (np.arange(90_000) + 0.5) * 1e-4
    groove = impact_side(y, **TYPICAL, shape=shape)
    assert groove.max() == pytest.approx(TYPICAL["b"], rel=1e-3)
    exact = 9 * np.mean(8.93 * (1 + free_face(y, 0.5, 0.1, 10) - groove) + 1.185 * groove)
    density = initial_state(TYPICAL, groove_shape=shape)["density"]
    assert density.mean(dtype=float) * 9 * 4.5 == pytest.approx(exact, rel=1e-5)


def test_jet_length_of_the_initial_face_is_twice_its_amplitude():
    result = run(end_time=0.01, frames=2)
    assert jet_length(result["density"][0], result["x"], skin=1.0) == pytest.approx(0.2, rel=0.03)


def test_initial_state_does_not_import_numba():
    program = (
        "import sys; from active_rmi.simulators.impact import initial_state;"
        f"initial_state({TYPICAL}); assert 'numba' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize(
    ("name", "value"), [("impact_speed", 0.1), ("yield_strength", 0.005), ("tensile_limit", 0)]
)
def test_a_parameter_overrides_its_option(name, value):
    as_parameter = run(TYPICAL | {name: value}, **SMALL, **{name: 0.001})["density"]
    assert np.array_equal(as_parameter, run(**SMALL, **{name: value})["density"])
    assert np.abs(as_parameter - run(**SMALL)["density"]).max() > 0.1


def test_one_material_constant_can_be_changed_alone():
    assert Settings(copper={"gruneisen": 1.5}).materials()[0] == COPPER.changed(gruneisen=1.5)


@pytest.mark.parametrize(
    ("params", "options", "message"),
    [
        ({"b": 0.2, "q": 10}, {}, "Missing parameter s"),
        (TYPICAL | {"depth": 1}, {}, "Unknown parameter depth"),
        (TYPICAL | {"q": float("nan")}, {}, "q must be finite"),
        (TYPICAL | {"b": 0.45}, {}, "b is 0.45"),
        (TYPICAL | {"impact_speed": 2000}, {}, "impact_speed"),
        (TYPICAL | {"yield_strength": 0.05}, {}, "max_yield_strength"),
        (TYPICAL, {"cells": 3}, "cells"),
        (TYPICAL, {"cels": 64}, "cels"),
        (TYPICAL, {"groove_shape": "square"}, "groove_shape"),
        (TYPICAL, {"free_face_amplitude": 0.5}, "free_face_amplitude"),
        (TYPICAL, {"copper": {"density": -1}}, "copper.density"),
        (TYPICAL, {"lucite": {"colour": 1}}, "lucite.colour"),
    ],
)
@pytest.mark.parametrize("function", [run, initial_state])
def test_bad_input_is_named(function, params, options, message):
    with pytest.raises(ValueError, match=message):
        function(params, **options)


@pytest.mark.parametrize(
    "knots", [(0.25, -0.25, 0.25, -0.25), (-0.25, -0.25, -0.25, -0.25), (0, 0.1, -0.2, 0.25)]
)
def test_the_spline_face_passes_through_its_knots_and_stays_in_the_window(knots):
    config = load_config("impact-spline")
    result = run(dict(zip(config.space.names, knots, strict=True)), **config.simulator.options, cells=128)
    thickness = result["density"][0].sum(axis=1) * np.diff(result["x"])[0] / COPPER.density - 1.5
    np.testing.assert_allclose(np.interp([3, 6], result["y"], thickness), knots[1:3], atol=0.002)
    np.testing.assert_allclose(thickness, PchipInterpolator([0, 3, 6, 9], knots)(result["y"]), atol=0.01)
    assert result["t"][-1] == 15 and output_drifts(result)["mass"] < 1e-4
