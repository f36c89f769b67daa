"""The suite. Each problem is either simulated where the loop asks, or is a fixed set of runs."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np

from active_rmi.config import Config, load_config
from active_rmi.data.arrays import read_arrays
from active_rmi.data.sample import Sample
from active_rmi.plugins import load
from benchmarks import quadrants, smithers
from benchmarks.runs import design, samples
from benchmarks.trust import analytic

TUNED = "wave kink jump pitchfork noisy flash twelve ignition impact shock-bubble blast-wave navier_stokes"
ANALYTIC = {"diffusion": 4, "yielding": 3, "buckling": 3, "hopf": 3, "twelve": 12}  # with their parameters
ANALYTIC |= dict.fromkeys(["wave", "kink", "jump", "pitchfork", "noisy", "flash", "instability"], 2)
HIDDEN = {"ignition": 2, "resonance": 2}  # built on a feature that a campaign may never touch
PRESETS = ("impact", "shock-bubble", "blast-wave")
NAMES = [*ANALYTIC, *HIDDEN, *smithers.SETS, "flyer", *PRESETS]
LARGE = ("flash", *PRESETS)
SLOW = ("flash", "shock-bubble", "blast-wave")  # a campaign takes minutes
HELD_OUT = {"flash": 48, "impact": 48, "shock-bubble": 128, "blast-wave": 128, "quadrants": 128}


@dataclass(frozen=True)
class Problem:
    config: Config
    runs: list[Sample]  # held out, or else the whole fixed set
    simulate: Callable[[dict], Sample] | None = None


def _bounded(names: list[str], low, high) -> Config:
    bounds = {name: {"low": a, "high": b} for name, a, b in zip(names, low, high, strict=True)}
    return load_config({"parameters": bounds})


def _fixed(params: np.ndarray, runs: list[dict]) -> Problem:
    names = [f"p{index}" for index in range(params.shape[1])]
    points = (dict(zip(names, row, strict=True)) for row in params.tolist())
    known = [Sample.of(point, read_arrays(run)) for point, run in zip(points, runs, strict=True)]
    return Problem(_bounded(names, params.min(axis=0), params.max(axis=0)), known)


def _sample(function: Callable[[dict], dict], params: dict) -> Sample:
    return Sample.of(params, read_arrays(function(params)))


@cache
def problem(name: str, tuning: bool = False) -> Problem:
    """With `tuning`, it has other held-out runs than those that are reported."""
    if name in smithers.SETS:
        return _fixed(*smithers.load(name))
    if name == "flyer":
        flyer = np.load(os.environ["COPPER_FLYER"])
        return _fixed(flyer["parameters"], [{"t": flyer["t"], "velocity": v} for v in flyer["velocity"]])
    if name == "quadrants":
        config, solve = quadrants.config(), quadrants.simulate
    elif name in PRESETS:
        config = load_config(name)
        solve = partial(
            load(config.simulator.function, "simulators"), workdir=Path(), **config.simulator.options
        )
    else:
        count = (ANALYTIC | HIDDEN)[name]
        config = _bounded([f"p{index}" for index in range(count)], [0] * count, [1] * count)
        solve = lambda params: getattr(analytic, name)(*params.values())  # noqa: E731
    simulate, held_out = partial(_sample, solve), ("tuning-" * tuning + "held-out", HELD_OUT.get(name, 256))
    if name == "impact":
        return Problem(config, samples(name, *held_out), simulate)
    return Problem(config, [simulate(config.space.from_unit(p)) for p in design(config, *held_out)], simulate)
