"""The impact with more parameters or more fields, as users' own simulators."""

import numpy as np

from active_rmi.simulators.impact import initial_state, simulate


def with_any_filling(params, workdir, **options):
    rest = dict(params)
    return simulate(rest, workdir, lucite={"density": rest.pop("lucite_density")}, **options)


def start_with_any_filling(params, **options):
    rest = dict(params)
    return initial_state(rest, lucite={"density": rest.pop("lucite_density")}, **options)


def with_eight_fields(params, workdir):
    output = simulate(params, workdir)
    density, u, v = (output[name] for name in ("density", "velocity_x", "velocity_y"))
    return output | {
        "momentum_x": density * u,
        "momentum_y": density * v,
        "speed": np.hypot(u, v),
        "kinetic_energy": density * (u**2 + v**2) / 2,
        "compression": np.maximum(density / 8.93 - 1, 0),
    }
