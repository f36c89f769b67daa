"""Simulators and quantities whose answers are known. Campaigns load them as a user's own file."""

from pathlib import Path

import numpy as np
from scipy.stats import qmc

from active_rmi import Campaign
from active_rmi.data.quantity import reads

T, X = np.linspace(0, 1, 11), np.linspace(0, 1, 60)
BUMP = {"a": {"low": 1.0, "high": 2.0}, "c": {"low": -1.0, "high": 1.0}}
FILE = Path(__file__)


def bump(params, workdir=None, t=T, x=X, crash_above=np.inf):
    """A rising bump whose place tells c² but not the sign of c, and a ramp that tells c."""
    if params["a"] > crash_above:
        raise ArithmeticError("too high")
    shape = np.exp(-(((x - 0.35 - 0.3 * params["c"] ** 2) / 0.25) ** 2))
    u = params["a"] * shape + np.outer(t, x)
    return {"t": t, "x": x, "u": u, "ramp": np.outer(1 + 0 * t, params["c"] * x + params["a"])}


def stairs(params, workdir=None):
    """Its first two cells are the parameters, one an integer and one on a log scale."""
    row = params["n"] * np.cos(np.pi * X / 2) + np.log10(params["rate"]) * np.sin(np.pi * X / 2)
    return {"t": T[:1], "x": X, "u": row[None]}


def ishigami(params, workdir=None):
    first, second, third = params.values()
    value = np.sin(first) + 7 * np.sin(second) ** 2 + 0.1 * third**4 * np.sin(first)
    return {"t": T[:1], "x": X[:2], "u": np.full((1, 2), value)}


@reads(frames=[-1])
def tilt(fields):
    """c"""
    (ramp,) = fields["ramp"]
    return ramp[-1] - ramp[0]


def bowl(fields):
    """Least, at 1, where a = 1.7 and c = -0.3."""
    ramp = fields["ramp"][0]
    return 1 + (ramp[0] - 1.7) ** 2 + (ramp[-1] - ramp[0] + 0.3) ** 2


def first_cell(fields):
    return fields["u"][0, 0]


def config(function="bump", parameters=BUMP, **options):
    return {
        "parameters": parameters,
        "simulator": {"function": f"{FILE}:{function}", "options": options},
        "execution": {"executor": "local", "workers": 1},
        "quantities": {"bowl": {"function": f"{FILE}:bowl", "units": "cm"}, "tilt": f"{FILE}:tilt"},
    }


def told(folder, simulate, count, settings, seed=0):
    """A campaign of runs that were made in this process."""
    campaign = Campaign(folder, settings)
    space = campaign.config.space
    rows = space.snap(qmc.Halton(space.dimension, rng=seed).random(count))
    for params in map(space.from_unit, rows):
        campaign.tell(params, simulate(params))
    campaign.fit()
    return campaign


GAINS = {"soft": 1.0, "stiff": 3.0, "mixed": -1.0}
STUDY = {
    "eos": {"choices": list(GAINS)},
    "gamma": {"value": 1.4},
    "a": {"low": 0, "high": 1},
    "b": {"low": 0, "high": 1, "distribution": {"name": "norm", "loc": 0.4, "scale": 0.1}},
}


def study(params, workdir=None):
    """It refuses what its constraint rules out. The first two cells are a and b."""
    if params["a"] + params["b"] > 1.1 + 1e-12:
        raise ArithmeticError("too thick")
    u = (
        params["gamma"]
        * GAINS[params["eos"]]
        * np.sin(2 * params["a"] + params["b"] * T[::2, None] + 3 * X[::5])
    )
    u[:, :2] = params["a"], params["b"]
    return {"t": T[::2], "x": X[::5], "u": u}


def study_start(params):
    return {"u": study(params)["u"][0]}


def thin(params):
    return params["a"] + params["b"] <= 1.1


def probe(params, workdir=None):
    """A trace, linear in both parameters."""
    return {"t": X, "speed": params["a"] * X + params["c"] * np.cos(4 * X)}
