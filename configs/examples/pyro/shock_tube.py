"""The Richtmyer-Meshkov problem for pyro: `python shock_tube.py DECK`."""

import sys
from typing import Any

import numpy as np

GAMMA, SHOCK, INTERFACE = 1.4, 0.3, 0.5
DEFAULTS = {"mach": 1.4, "density_ratio": 3.0, "amplitude": 0.1}


def gas(params: dict[str, float], columns: int, rows: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Density, x-velocity and pressure as (y, x). The light gas at rest has density and pressure 1."""
    width, mach = 2 / columns, params["mach"]
    x, y = np.meshgrid((np.arange(columns) + 0.5) * width, (np.arange(rows) + 0.5) * 0.5 / rows)
    compression = (GAMMA + 1) * mach**2 / ((GAMMA - 1) * mach**2 + 2)
    heavy = (1 + np.tanh((x - INTERFACE - params["amplitude"] * np.cos(2 * np.pi * y)) / width)) / 2
    shocked = x < SHOCK
    return (
        np.where(shocked, compression, 1 + (params["density_ratio"] - 1) * heavy),
        np.where(shocked, mach * np.sqrt(GAMMA) * (1 - 1 / compression), 0),
        np.where(shocked, 1 + 2 * GAMMA / (GAMMA + 1) * (mach**2 - 1), 1),
    )


def initial_state(params: dict[str, float], columns: int, rows: int) -> dict[str, np.ndarray]:
    return {"density": gas(params, columns, rows)[0]}


def fill(data: Any, deck: Any) -> None:
    params = {name: deck.get_param(f"tube.{name}") for name in DEFAULTS}
    density, velocity, pressure = (values.T for values in gas(params, data.grid.nx, data.grid.ny))
    data.get_var("density").v()[:] = density
    data.get_var("x-momentum").v()[:] = density * velocity
    data.get_var("energy").v()[:] = pressure / (GAMMA - 1) + density * velocity**2 / 2


if __name__ == "__main__":
    from pyro import Pyro

    pyro = Pyro("compressible")
    pyro.add_problem("tube", fill, problem_params={f"tube.{name}": v for name, v in DEFAULTS.items()})
    pyro.initialize_problem("tube", inputs_file=sys.argv[1], inputs_dict={"io.do_io": 1})
    pyro.run_sim()
