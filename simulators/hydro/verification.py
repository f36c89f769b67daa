"""Planar impacts with exact solutions, run through the two-dimensional solver."""

from typing import NamedTuple

import numpy as np

from active_rmi.simulators.hydro.materials import COPPER, LUCITE, Material
from active_rmi.simulators.hydro.mesh import PARTICLES_ALONG_X, PARTICLES_ALONG_Y, Mesh, centres
from active_rmi.simulators.hydro.particles import Body
from active_rmi.simulators.hydro.solver import Solver

FLUID_COPPER = COPPER.changed(shear_modulus=0, yield_strength=0)
PISTON_COPPER = Material(
    density=8.93,
    sound_speed=0.394,
    hugoniot_slope=1.49,
    gruneisen=2,
    shear_modulus=0.45,
    yield_strength=0.0009,
)
ALUMINIUM = Material(
    density=2.785,
    sound_speed=0.5328,
    hugoniot_slope=1.338,
    gruneisen=2,
    shear_modulus=0.276,
    yield_strength=0.003,
)


class Comparison(NamedTuple):
    measured: float
    exact: float
    ahead: float = 0.0  # the exact value before the wave arrives

    @property
    def error(self) -> float:
        """As a fraction of the jump across the wave."""
        return abs((self.measured - self.exact) / (self.exact - self.ahead))


class PlanarImpact:
    """A 1 cm flyer strikes a 1 cm target at rest. Keeps the target's profile halfway and at the end."""

    def __init__(
        self, flyer: Material, target: Material, speed: float, duration: float, cells_per_cm: int
    ) -> None:
        solver = _plates(flyer, target, speed, cells_per_cm)
        self._profiles = []
        for time in (duration / 2, duration):
            while solver.time < time:
                solver.step()
            self._profiles.append((solver.time, _target_profile(solver, target)))

    def front_speed(self, velocity: float) -> float:
        """The speed of the foremost point at which the material moves at `velocity`."""
        (early_time, early), (late_time, late) = self._profiles
        return (_front(late, velocity) - _front(early, velocity)) / (late_time - early_time)

    def mean(self, name: str, start: float, stop: float) -> float:
        """A field's final mean between the points that left x = 0 at the speeds `start` and `stop`."""
        time, profile = self._profiles[-1]
        return float(profile[name][(profile["x"] > start * time) & (profile["x"] < stop * time)].mean())


def free_surface_velocity(
    material: Material, flyer: float, target: float, speed: float, times: np.ndarray, cells_per_cm: int
) -> np.ndarray:
    """What a velocimeter behind the target would record. `flyer` and `target` are their thicknesses."""
    solver, record = _plates(material, material, speed, cells_per_cm, (flyer, target)), []
    rear = solver.particles["x"] == solver.particles["x"][solver.particles["mass"] > 0].max()
    rear &= solver.particles["mass"] > 0
    while solver.time < times[-1]:
        solver.step()
        record.append((solver.time, solver.particles["u"][rear].mean()))
    return np.interp(times, *np.transpose(record))


def _plates(
    flyer: Material,
    target: Material,
    speed: float,
    cells_per_cm: int,
    thicknesses: tuple[float, float] = (1, 1),
) -> Solver:
    columns = round((sum(thicknesses) + 0.2) * cells_per_cm)
    mesh = Mesh(spacing=1 / cells_per_cm, left=-thicknesses[0] - 0.1, columns=columns, rows=2)
    y = centres(np.linspace(0, mesh.rows * mesh.spacing, mesh.rows * PARTICLES_ALONG_Y + 1))
    left, right = (
        centres(np.linspace(0, own, round(own * cells_per_cm) * PARTICLES_ALONG_X + 1)) for own in thicknesses
    )
    bodies = [
        Body(flyer, left - thicknesses[0], y, np.ones((len(y), len(left))), speed),
        Body(target, right, y, np.ones((len(y), len(right)))),
    ]
    return Solver(mesh, bodies)


def _target_profile(solver: Solver, material: Material) -> dict[str, np.ndarray]:
    blocks = solver.particles[solver.particles["material"] == 1]
    real = blocks["mass"] > 0
    profile = {name: blocks[name][real].astype(float) for name in ("x", "u", "compression", "pressure")}
    profile["density"] = material.density * (1 + profile["compression"])
    profile["x"] = solver.mesh.left + solver.mesh.spacing * profile["x"]
    profile["stress"] = profile["pressure"] - blocks["deviator_xx"][real]
    order = np.argsort(profile["x"])
    return {name: values[order] for name, values in profile.items()}


def _front(profile: dict[str, np.ndarray], velocity: float) -> float:
    last = np.flatnonzero(profile["u"] > velocity)[-1]
    return float(np.interp(velocity, profile["u"][[last + 1, last]], profile["x"][[last + 1, last]]))


def _impedance_match(
    target: Material, u: float, shock: float, pressure: float, density: float
) -> dict[str, Comparison]:
    run = PlanarImpact(FLUID_COPPER, target, speed=0.2, duration=1.5, cells_per_cm=200)
    plateau = (0.75 * u + 0.25 * shock, 0.25 * u + 0.75 * shock)
    return {
        "particle speed": Comparison(run.mean("u", *plateau), u),
        "shock speed": Comparison(run.front_speed(u / 2), shock),
        "pressure": Comparison(run.mean("pressure", *plateau), pressure),
        "density": Comparison(run.mean("density", *plateau), density, target.density),
    }


def copper_on_copper() -> dict[str, Comparison]:
    return _impedance_match(FLUID_COPPER, u=0.1, shock=0.5429, pressure=0.4848, density=10.946)


def copper_on_lucite() -> dict[str, Comparison]:
    return _impedance_match(LUCITE, u=0.1725, shock=0.5222, pressure=0.1067, density=1.770)


def piston() -> dict[str, Comparison]:
    """Maire et al. (2013). In a symmetric impact at 40 m/s, the interface is a piston at 20 m/s."""
    run = PlanarImpact(PISTON_COPPER, PISTON_COPPER, speed=0.004, duration=1.9, cells_per_cm=1000)
    elastic, plastic = (0.42, 0.45), (0.1, 0.3)
    return {
        "elastic wave speed": Comparison(run.front_speed(4.72e-4 / 2), 0.4722),
        "elastic particle speed": Comparison(run.mean("u", *elastic), 4.72e-4),
        "elastic density": Comparison(run.mean("density", *elastic), 8.9389, 8.93),
        "elastic stress": Comparison(run.mean("stress", *elastic), 199.03e-5),
        "plastic wave speed": Comparison(run.front_speed((4.72e-4 + 0.002) / 2), 0.3977),
        "plastic particle speed": Comparison(run.mean("u", *plastic), 0.002, 4.72e-4),
        "plastic density": Comparison(run.mean("density", *plastic), 8.9735, 8.9389),
        "plastic stress": Comparison(run.mean("stress", *plastic), 741.59e-5, 199.03e-5),
    }


def wilkins_flyer() -> dict[str, Comparison]:
    """Aluminium on aluminium at 800 m/s. The precursor carries about 35 m/s, and the shock 400."""
    run = PlanarImpact(ALUMINIUM, ALUMINIUM, speed=0.08, duration=1.4, cells_per_cm=1000)
    plateau = (0.15, 0.45)
    return {
        "precursor speed": Comparison(run.front_speed(0.00175), 0.6490),
        "shock speed": Comparison(run.front_speed(0.022), 0.59085),
        "density": Comparison(run.mean("density", *plateau), 2.9856, 2.785),
        "pressure": Comparison(run.mean("pressure", *plateau), 0.06436),
    }


CASES = {case.__name__: case for case in (copper_on_copper, copper_on_lucite, piston, wilkins_flyer)}
