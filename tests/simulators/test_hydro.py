import numpy as np
import pytest

from active_rmi.simulators.hydro import constitutive
from active_rmi.simulators.hydro.materials import COPPER
from active_rmi.simulators.hydro.mesh import PARTICLES_ALONG_X, PARTICLES_ALONG_Y, Deposit, Mesh, centres
from active_rmi.simulators.hydro.particles import Body
from active_rmi.simulators.hydro.solver import Solver
from active_rmi.simulators.hydro.verification import CASES, FLUID_COPPER, free_surface_velocity

MESH = Mesh(spacing=0.05, left=-2, columns=80, rows=20)


def slab(left, right, velocity=0.0, material=COPPER):
    x = centres(np.linspace(left, right, round((right - left) / MESH.spacing) * PARTICLES_ALONG_X + 1))
    y = centres(np.linspace(0, 1, MESH.rows * PARTICLES_ALONG_Y + 1))
    return Body(material, x, y, np.ones((len(y), len(x))), velocity)


@pytest.mark.parametrize(
    ("case", "tolerance"),
    [("copper_on_copper", 0.01), ("copper_on_lucite", 0.01), ("piston", 0.02), ("wilkins_flyer", 0.02)],
)
def test_planar_impacts_match_exact_values(case, tolerance):
    comparisons = CASES[case]()
    assert len(comparisons) >= 4
    assert {name: found for name, found in comparisons.items() if not found.error < tolerance} == {}


def test_a_free_body_coasts_without_stress():
    solver = Solver(MESH, [slab(-1, 0, velocity=0.2)])
    start = solver.particles["x"].copy()
    for _ in range(50):
        solver.step()
    np.testing.assert_allclose((solver.particles["x"] - start) * MESH.spacing, 0.2 * solver.time, rtol=1e-3)
    assert np.abs(solver.particles["pressure"]).max() < 1e-5


def test_tension_reaches_the_limit_and_never_passes_it():
    solver = Solver(MESH, [slab(-1, 0, velocity=-0.05), slab(0, 1, velocity=0.05)])
    least = min(solver.particles["pressure"].min() for _ in solver.frames(np.linspace(0, 2, 40)))
    assert least == pytest.approx(-COPPER.tensile_limit)


def test_an_unstable_run_raises(monkeypatch):
    monkeypatch.setattr("active_rmi.simulators.hydro.solver.COURANT", 20)
    solver = Solver(MESH, [slab(-1, 0, velocity=0.2), slab(0, 1)])
    with pytest.raises(FloatingPointError, match="unstable"):
        list(solver.frames([1000]))


@pytest.fixture
def copper():
    return constitutive.tabulate([COPPER]).view(np.recarray)[0]


def test_hardening_follows_the_power_law(copper):
    hardening, strain = 1.0, 0.0
    for _ in range(100):
        hardening *= constitutive.hardening_growth.py_func(copper, strain, 0.01)
        strain += 0.01
    assert hardening == pytest.approx((1 + 36 * strain) ** 0.45, rel=2e-3)


def test_shear_modulus_stiffens_softens_and_melts(copper):
    def factor(compression, heating, pressure):
        cold = sum(copper[f"cold_{power}"] * compression**power for power in (2, 3, 4))
        return constitutive.shear_factor.py_func(copper, compression, cold + heating * 3.83e-6, pressure)

    assert copper.cold_2 == pytest.approx(0.394**2 / 2, rel=0.1)  # e = c² μ² / 2 for small μ
    assert factor(0, 0, 0) == pytest.approx(1)
    assert factor(0.2, 500, 0.4) == pytest.approx(1 + 2.83 * 0.4 / 1.2 ** (1 / 3) - 3.77e-4 * 500, rel=1e-3)
    assert factor(0, 1491, 0) == 0


@pytest.mark.parametrize("cells", [7, 10, 20, 33, 80])
def test_deposit_is_conservative_and_flat_on_any_output_grid(cells):
    edges = np.linspace(-1, 1, 2 * cells + 1)
    solver = Solver(MESH, [slab(-0.5, 0.5, velocity=0.2)])
    density, velocity_x, _ = Deposit(MESH, edges, np.linspace(0, 1, cells + 1)).fields(solver.nodes)
    assert density.sum(dtype=float) / cells**2 == pytest.approx(COPPER.density, rel=1e-6)
    np.testing.assert_allclose(density[:, np.abs(centres(edges)) < 0.3], COPPER.density, rtol=1e-5)
    np.testing.assert_allclose(velocity_x, 0.2 * (density > 0), rtol=1e-5)
    assert not density[:, np.abs(centres(edges)) > 0.75].any()


def test_a_free_surface_leaps_to_the_flyers_speed_when_the_shock_arrives():
    arrival = 0.2 / (0.394 + 1.489 * 0.015)
    # The outermost particles take some hundred cells' transit to come up to speed, so the mesh is fine.
    before, after = free_surface_velocity(FLUID_COPPER, 0.1, 0.2, 0.03, arrival * np.array([0.97, 1.3]), 4000)
    assert (before, after) == pytest.approx((0, 0.03), abs=3e-4)
