"""A measured copper plate impact: calibrating from few and from all of Los Alamos's runs, and our solver.

    COPPER_FLYER=runs.npz python -m benchmarks.flyer measured.txt

Both files come from github.com/lanl/impala, data/Cu/Cu-Flyer (BSD-3). The first is as for benchmarks.trust.
The second is the free surface's velocity in m/s against the time in µs, digitised there from Thomas et al.,
J. Dyn. Behav. Mater. 2:365, for a 1.78 mm flyer on 4 mm of annealed copper at 308 m/s.
"""

import os
import sys
import time
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from active_rmi import load_config
from active_rmi.analysis.invert.measurements import Measurements, read_observations
from active_rmi.analysis.invert.posterior import Posterior
from active_rmi.analysis.invert.problem import Problem
from active_rmi.analysis.invert.summary import Inversion, summarise
from active_rmi.data.arrays import read_arrays
from active_rmi.data.sample import Sample
from active_rmi.simulators.hydro.materials import COPPER
from active_rmi.simulators.hydro.verification import free_surface_velocity
from benchmarks.campaigns import learner_of
from benchmarks.results import RESULTS, save

FEW, CELLS_PER_CM = 128, (1000, 2000, 4000)
FLYER, TARGET, SPEED = 0.178, 0.4, 0.0308  # cm and cm/µs
PRECURSOR_ARRIVES, SHOCK_ARRIVES, PLATEAU = 3, 150, (1.05, 1.45)  # m/s, m/s and µs


def calibrated(measured: Path, count: int | None) -> tuple[Inversion, float]:
    runs = np.load(os.environ["COPPER_FLYER"])
    names, points, times = runs["names"].tolist(), runs["parameters"], runs["t"]
    config = load_config(
        {"parameters": {n: {"low": p.min(), "high": p.max()} for n, p in zip(names, points.T, strict=True)}}
    )
    some = np.random.default_rng(0).permutation(len(points))[
        :count
    ]  # they are sorted from the centre outwards
    samples = [
        Sample.of(
            dict(zip(names, point.tolist(), strict=True)), read_arrays({"t": times, "velocity": velocity})
        )
        for point, velocity in zip(points[some], runs["velocity"][some], strict=True)
    ]
    learner = learner_of(config, samples)
    model, _, began = learner.model(), learner.assess(), time.monotonic()
    measurements = Measurements(
        read_observations(measured, model.data.layout, (), None, None, None), {}, {}, {}
    )
    return summarise(Posterior(Problem(model, config.space, measurements))), time.monotonic() - began


def features(t: np.ndarray, velocity: np.ndarray) -> dict[str, float]:
    """The precursor's height is taken midway between its arrival and the shock's."""
    first, shock = (
        float(np.interp(v, np.maximum.accumulate(velocity), t)) for v in (PRECURSOR_ARRIVES, SHOCK_ARRIVES)
    )
    return {
        "precursor_arrival": first,
        "precursor_height": float(np.interp((first + shock) / 2, t, velocity)),
        "shock_arrival": shock,
        "plateau": float(np.interp(np.linspace(*PLATEAU), t, velocity).mean()),
    }


def main(measured: Path) -> None:
    t, velocity = np.loadtxt(measured).T
    record, figure = {"measured": features(t, velocity)}, Figure(figsize=(11, 3.8), layout="constrained")
    curves, ranges = figure.subplots(1, 2)
    curves.plot(t, velocity, "k.", label="Measured")
    for shift, count in ((-0.15, FEW), (0.15, None)):
        result, seconds = calibrated(measured, count)
        problem, label = result.posterior.problem, f"{len(result.posterior.problem.model.data):,} runs"
        times, fitted = (
            problem.observations[0].times,
            problem.observed - result.posterior.valleys[0].fit.residual,
        )
        ends = np.quantile(result.posterior.draws, [0.05, 0.5, 0.95], axis=0)
        (line,) = curves.plot(times, fitted, label=f"Calibrated, from {label}")
        ranges.errorbar(
            np.arange(ends.shape[1]) + shift,
            ends[1],
            np.abs(ends[::2] - ends[1]),
            fmt="o",
            color=line.get_color(),
        )
        names = ("ranges", "unconstrained", "explained", "converged", "noise", "model_error", "discrepancy")
        record[label] = {name: getattr(result, name) for name in names} | {
            "model": problem.model.surrogate.name,
            "residual": result.answers[0].residual,
            "positions": ends.tolist(),
            "seconds": seconds,
        }
    for cells in CELLS_PER_CM:
        ours = 1e4 * free_surface_velocity(
            COPPER, FLYER, TARGET, SPEED, times := np.linspace(0.7, t[-1], 841), cells
        )
        record[f"solver, {cells} cells per cm"] = features(times, ours)
    curves.plot(times, ours, "--", label="Our solver, not calibrated")
    curves.set(xlabel="t (µs)", ylabel="free surface's velocity (m/s)", xlim=(0.78, 1.2))
    curves.legend(frameon=False)
    ranges.set(ylabel="90% range, between the bounds", ylim=(0, 1))
    ranges.set_xticks(range(len(result.ranges)), list(result.ranges), rotation=45)
    figure.savefig(RESULTS / "flyer.png", dpi=90)
    save("flyer", record)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
