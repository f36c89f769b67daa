import numpy as np
import pytest
from scipy.optimize import brentq

from active_rmi import load_config, simulate
from active_rmi.simulators import gas
from active_rmi.simulators.gas.solver import solve

G = 1.4
# Toro's shock tubes: density, velocity and pressure on each side, and the end time.
TUBES = {
    "sod": ((1, 0, 1), (0.125, 0, 0.1), 0.2),
    "sonic": ((1, 0.75, 1), (0.125, 0, 0.1), 0.15),
    "near vacuum": ((1, -2, 0.4), (1, 2, 0.4), 0.15),
    "strong": ((1, 0, 1000), (1, 0, 0.01), 0.012),
}


def exact(left, right, speeds):
    """Density, velocity and pressure of a Riemann problem, at these values of x / t."""

    def jump(p, side):
        density, _, pressure = side
        if p > pressure:
            return (p - pressure) * np.sqrt(2 / ((G + 1) * density) / (p + (G - 1) / (G + 1) * pressure))
        return 2 * np.sqrt(G * pressure / density) / (G - 1) * ((p / pressure) ** ((G - 1) / (2 * G)) - 1)

    star = brentq(lambda p: jump(p, left) + jump(p, right) + right[1] - left[1], 1e-9, 1e5)
    contact = (left[1] + right[1] + jump(star, right) - jump(star, left)) / 2

    def half(density, u, pressure, middle, s):
        """Left of the contact. The right is its mirror image."""
        sound, ratio = np.sqrt(G * pressure / density), star / pressure
        if ratio > 1:
            behind = density * ((G + 1) * ratio + G - 1) / ((G - 1) * ratio + G + 1)
            shock = u - sound * np.sqrt(((G + 1) * ratio + G - 1) / (2 * G))
            return np.where(s < shock, [[density], [u], [pressure]], [[behind], [middle], [star]])
        share = np.clip((2 + (G - 1) * (u - s) / sound) / (G + 1), ratio ** ((G - 1) / (2 * G)), 1)
        speed = u + 2 * sound * (1 - share) / (G - 1)
        return np.array([density * share ** (2 / (G - 1)), speed, pressure * share ** (2 * G / (G - 1))])

    mirrored = half(right[0], -right[1], right[2], -contact, -speeds) * [[1], [-1], [1]]
    return np.where(speeds < contact, half(*left, contact, speeds), mirrored)


def tube_error(name, cells, axis="x"):
    left, right, time = TUBES[name]
    x, shape = (np.arange(cells) + 0.5) / cells, (cells, *[2] * "xyz".index(axis))
    names, line = (
        ("density", f"velocity_{axis}", "pressure"),
        np.where(x < 0.5, *np.array([left, right], float)[..., None]),
    )
    start = {n: np.broadcast_to(values, shape[::-1]).T for n, values in zip(names, line, strict=True)}
    run, truth = solve(start, 1 / cells, np.array([0, time]), ""), exact(left, right, (x - 0.5) / time)
    found = np.array([run[n][1].reshape(cells, -1)[:, 0] for n in names])
    return (np.abs(found - truth).mean(axis=1) / np.ptp(truth, axis=1)).max()


@pytest.mark.parametrize("name", TUBES)
def test_a_shock_tube_converges_to_the_exact_solution(name):
    fine = tube_error(name, 400)
    assert fine < 0.01 and fine < 0.45 * tube_error(name, 100)


@pytest.mark.parametrize("axis", "yz")
def test_every_axis_is_solved_alike(axis):
    assert tube_error("sod", 100, axis) == pytest.approx(tube_error("sod", 100), rel=1e-5)


def test_a_smooth_wave_converges_at_second_order():
    def error(cells):
        x, y = np.meshgrid(*[(np.arange(cells) + 0.5) / cells] * 2)

        def density(t):
            return 1 + np.exp(-80 * ((x - 0.4 - t) ** 2 + (y - 0.45 - t / 2) ** 2))

        start = {
            "density": density(0),
            "velocity_x": 1 + 0 * x,
            "velocity_y": 0.5 + 0 * x,
            "pressure": 1 + 0 * x,
        }
        return np.abs(solve(start, 1 / cells, np.array([0, 0.2]), "")["density"][1] - density(0.2)).mean()

    assert error(96) < error(48) / 3.4


@pytest.mark.parametrize("dimensions", [1, 2, 3])
def test_a_closed_box_keeps_its_mass_and_energy(dimensions):
    run = gas.simulate(
        {"pressure": 12, "x_centre": 0.3}, None, problem="blast-wave", dimensions=dimensions, cells=20
    )
    speed = sum(run[f"velocity_{axis}"].astype(float) ** 2 for axis in "xyz"[:dimensions])
    for amount in (run["density"], run["pressure"] / (G - 1) + run["density"] * speed / 2):
        totals = amount.reshape(9, -1).mean(axis=1)
        np.testing.assert_allclose(totals, totals[0], rtol=1e-6)
    assert speed.max() > 0.1


def test_with_no_bubble_the_shock_keeps_its_mach_number():
    point = {"mach": 1.5, "density_ratio": 1, "radius": 0.1, "x_centre": 0.4}
    density = gas.simulate(point, None, problem="shock-bubble", dimensions=1, cells=400)["density"]
    travelled = (density[-1] - density[0]).mean() / (density[0, 0] - 1)
    assert travelled == pytest.approx(1.5 * np.sqrt(G) * 0.4, rel=2e-3)


@pytest.mark.parametrize("preset", ["shock-bubble", "blast-wave", "shock-bubble-3d"])
def test_a_preset_runs_in_its_corners_from_its_initial_state(preset):
    config = load_config(preset)
    options = config.simulator.options | {"cells": 16}
    for corner in np.ndindex(*[2] * config.space.dimension):
        run = gas.simulate(point := config.space.from_unit(corner), None, **options)
        for name, values in gas.initial_state(point, **options).items():
            np.testing.assert_allclose(run[name][0], values, atol=1e-5)
    assert simulate(config.space.centre, preset)["density"].ndim == 1 + options.get("dimensions", 2)


@pytest.mark.slow
def test_a_shocked_bubble_is_as_pyro_has_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # pyro writes its inputs where it runs
    pyro = pytest.importorskip("pyro").Pyro("compressible")
    point = {"mach": 1.6, "density_ratio": 0.4, "radius": 0.15, "x_centre": 0.35}
    ours = gas.simulate(point, None, problem="shock-bubble")

    def fill(data, deck):
        density, u, pressure = (ours[name][0].T for name in ("density", "velocity_x", "pressure"))
        data.get_var("density").v()[:], data.get_var("x-momentum").v()[:] = density, density * u
        data.get_var("energy").v()[:] = pressure / (G - 1) + density * u**2 / 2

    ends = {
        f"mesh.{a}{side}boundary": kind for a, kind in (("x", "outflow"), ("y", "reflect")) for side in "lr"
    }
    pyro.add_problem("bubble", fill, problem_params={})
    pyro.initialize_problem("bubble", inputs_dict=ends | {"mesh.nx": 64, "mesh.ny": 64, "driver.tmax": 0.4})
    pyro.run_sim()
    theirs = np.array(pyro.sim.cc_data.get_var("density").v()).T
    assert np.abs(ours["density"][-1] - theirs).mean() < 0.01 * np.ptp(theirs)
