"""Synthetic experiments on runs that the model has not seen: how often do 90% ranges hold the truth?

    python -m benchmarks.invert [tuning] [PROBLEM...]

The model has 32 runs, on a Sobol design or drawn at random. Experiments take turns at what is seen, and at
noise of 0.5% and 3% of each field's range. The parameters, the noise and the time of a single frame are all
unknown. For the flyer, set COPPER_FLYER as for benchmarks.trust.
"""

import os
import sys
import time
from dataclasses import replace

import numpy as np

from active_rmi.analysis.invert.measurements import Measurements
from active_rmi.analysis.invert.posterior import Posterior
from active_rmi.analysis.invert.problem import Problem
from active_rmi.analysis.invert.summary import summarise
from active_rmi.data.fields import Fields
from active_rmi.data.observation import observe
from active_rmi.data.sample import Sample
from benchmarks.campaigns import learner_of
from benchmarks.results import RESULTS, load, save
from benchmarks.runs import design, samples
from benchmarks.trust.problems import problem

RUNS, EXPERIMENTS, NOISES = 32, 50, (0.005, 0.03)
TUNED, REPORTED = (
    ("wave", "kink", "pitchfork", "impact"),
    ("diffusion", "hopf", "yielding", "flyer", "impact"),
)


def experiment(index: int, run: Sample, model, rng: np.random.Generator) -> tuple[Measurements, dict]:
    """A trace whole. Otherwise one frame with a third of it seen, or two at known times."""
    layout, truth = model.data.layout, dict(run.params)
    values = rng.normal(run.on(layout), NOISES[index % 2] * model.data.ranges[:, None])
    frames = rng.choice(np.arange(len(layout.t) // 5, len(layout.t)), min(2, len(layout.t)), replace=False)
    if layout.domain.shape and index // 2 % 2 and len(frames) > 1:
        count = layout.domain.size // 3
        values[..., np.roll(np.arange(layout.domain.size) >= count, rng.integers(2 * count))] = np.nan
        frames, truth["time"] = frames[:1], layout.t[frames[0]]
    frames = np.sort(frames) if layout.domain.shape else np.arange(len(layout.t))
    seen = Fields(replace(layout.at(frames), steady=len(frames) == 1), values[frames])
    observation = observe(seen.layout.arrays | seen.arrays, layout)
    return Measurements([observation], {}, {}, {}), truth


def measure(name: str, tuning: bool) -> dict:
    case, rng, prefix = problem(name, tuning), np.random.default_rng(int(tuning)), "tuning-" * tuning
    space, tests = case.config.space, case.runs[-EXPERIMENTS:]
    if name == "impact":
        runs, tests = samples(name, f"{prefix}pool", RUNS), samples(name, f"{prefix}held-out", EXPERIMENTS)
    elif case.simulate:
        runs = list(map(case.simulate, space.points(design(case.config, f"{prefix}pool", RUNS))))
    else:  # a fixed set may be sorted, as the flyer's is from its centre outwards
        runs, tests = np.split(rng.permutation(np.array(case.runs, object))[: RUNS + EXPERIMENTS], [RUNS])
    model, rows = learner_of(case.config, list(runs)).model(), []
    for index, run in enumerate(tests):
        measurements, truth = experiment(index, run, model, rng)
        began = time.monotonic()
        result = summarise(Posterior(Problem(model, space, measurements)))
        held = {key: low <= truth[key] <= high for key, (low, high) in result.ranges.items()}
        widths = [np.ptp(result.ranges[key]) / np.ptp(space.parameters[key].limits) for key in space.names]
        rows.append((held, np.median(widths), result.converged, result.explained, time.monotonic() - began))
    held, widths, converged, explained, seconds = zip(*rows, strict=True)
    return {
        "model": model.surrogate.name,
        "coverage": np.mean([value for own in held for value in own.values()]),
        "coverage_by_parameter": {key: np.mean([own[key] for own in held]) for key in space.names},
        "median_width": np.median(widths),
        "converged": np.mean(converged),
        "explained": np.mean(explained),
        "median_seconds": np.median(seconds),
        "most_seconds": max(seconds),
    }


def main(words: list[str]) -> None:
    tuning, names = "tuning" in words, [word for word in words if word != "tuning"]
    for name in names or (TUNED if tuning else REPORTED):
        if name != "flyer" or "COPPER_FLYER" in os.environ:
            print(name, found := measure(name, tuning), flush=True)
            if not tuning:
                save("invert", (load("invert") if (RESULTS / "invert.json").exists() else {}) | {name: found})


if __name__ == "__main__":
    main(sys.argv[1:])
