"""Learning curves of the default surrogate beside POD + GP and EZyRB, on Sobol designs.

    python -m benchmarks.surrogates [impact] [impact-triangle] [impact-speed]

A seed is a block of the pool. Measurements are kept in .cache/surrogates/ so that it resumes:
delete that folder after changing a model.
"""

import sys
from dataclasses import asdict
from statistics import fmean

import numpy as np
from matplotlib.figure import Figure

from active_rmi.analysis.compare.statistics import runs_to_reach
from active_rmi.config import override
from active_rmi.io.atomic import read_json, write_json
from active_rmi.learner.dataset import Dataset
from active_rmi.learner.gp import Hyperparameters
from active_rmi.learner.scoring import evaluate, measure
from active_rmi.workflows.learners import new_learner
from active_rmi.workflows.planner import teach
from benchmarks.ezyrb_peer import ezyrb_errors
from benchmarks.results import RESULTS, save
from benchmarks.runs import CACHE, runs, samples

HELD_OUT, CALIBRATED_AT = 128, 32
# For each model, the number of seeds at each size. The pool holds only two designs of 512.
FULL = {
    "auto": {8: 3, 16: 3, 32: 3, 64: 3, 128: 1, 256: 1, 512: 1},
    "pod-gp": {8: 1, 16: 1, 32: 1, 64: 1, 128: 1, 256: 3, 512: 2},
    "ezyrb": {16: 1, 64: 1, 128: 1, 256: 3, 512: 2},
}
CHECK = {"auto": {8: 3, 16: 3, 32: 3, 64: 1}, "pod-gp": {32: 1, 256: 1, 512: 1}, "ezyrb": {256: 1, 512: 1}}
PROBLEMS = {"impact": (1024, FULL), "impact-triangle": (512, CHECK), "impact-speed": (512, CHECK)}


def measured(problem: str, model: str, size: int, seed: int) -> dict:
    file = CACHE / "surrogates" / f"{problem}-{model}-{size}-{seed}.json"
    if not file.exists():
        file.parent.mkdir(exist_ok=True)
        write_json(file, _measure(problem, model, size, seed))
        print(file.stem, read_json(file)["mean_error"], flush=True)
    return read_json(file)


def _measure(problem: str, model: str, size: int, seed: int) -> dict:
    store, pool = runs(problem, "pool", PROBLEMS[problem][0])
    tests = samples(problem, "held-out", HELD_OUT)
    training = pool[seed * size :][:size]
    if model == "ezyrb":
        data = Dataset(store.config.space, tests[0].layout, map(store.sample, training))
        errors = ezyrb_errors(
            data, tests, Hyperparameters(**measured(problem, "pod-gp", size, seed)["kernel"])
        )
        return {"mean_error": min(errors.values()), "settings": errors}  # its best, with hindsight
    learner = new_learner(override(store.config, learner={"surrogate": model, "seed": seed}), threads=1)
    teach(learner, store, training)
    fitted = learner.model()
    if size == CALIBRATED_AT:
        return asdict(evaluate(fitted, tests))
    errors = measure(fitted.data, fitted.means([test.params for test in tests]), tests).by_run
    kernel = learner.state["surrogate"].get("kernel")
    return {"mean_error": errors.mean(), "model": fitted.surrogate.name, "kernel": kernel}


def benchmark(problem: str) -> None:
    records = {
        model: {
            size: [measured(problem, model, size, seed) for seed in range(seeds)]
            for size, seeds in plan.items()
        }
        for model, plan in PROBLEMS[problem][1].items()
    }
    errors = {
        m: {size: [r["mean_error"] for r in row] for size, row in rows.items()} for m, rows in records.items()
    }
    means = {model: {size: fmean(row) for size, row in rows.items()} for model, rows in errors.items()}
    levels = {size: min(means["pod-gp"][size], means["ezyrb"][size]) for size in (256, 512)}
    needed = {
        size: runs_to_reach(list(means["auto"]), list(means["auto"].values()), e)
        for size, e in levels.items()
    }
    calibrated = records["auto"][CALIBRATED_AT]
    summary = {
        "runs_to_match_the_better_peer_at": needed,
        "coverage": [record["coverage"] for record in calibrated],
        "correlations": {
            name: [r["correlations"][name] for r in calibrated] for name in calibrated[0]["correlations"]
        },
        "pod_gp_correlations": records["pod-gp"][CALIBRATED_AT][0]["correlations"],
    }
    save(f"surrogates-{problem}", summary | errors)
    _plot(problem, means, calibrated)
    print(problem, summary, means)


def _plot(problem: str, means: dict, calibrated: list[dict]) -> None:
    figure = Figure(figsize=(10, 4.2), layout="constrained")
    curves, scatter = figure.subplots(1, 2)
    for model, row in means.items():
        curves.loglog(list(row), list(row.values()), "o-", label=model)
    sizes = sorted({size for row in means.values() for size in row})
    curves.set_xticks(sizes, sizes)
    curves.set_xticks([], minor=True)
    curves.set(xlabel="simulations", ylabel="mean error, as a share of the range", title=problem)
    curves.legend(frameon=False)
    for seed, record in enumerate(calibrated):
        pairs = np.array([(run["estimated_error"], run["error"]) for run in record["runs"]])
        label = f"seed {seed}: r = {record['correlations']['estimated_error']:.2f}"
        scatter.plot(*pairs.T, ".", markersize=4, label=label)
    scatter.axline((0, 0), slope=1, color="black", linewidth=0.7)
    scatter.set(
        xlabel="estimated error",
        ylabel="true error",
        title=f"{HELD_OUT} held-out runs, after {CALIBRATED_AT}",
    )
    scatter.legend(frameon=False)
    figure.savefig(RESULTS / f"surrogates-{problem}.png", dpi=90)


if __name__ == "__main__":
    for name in sys.argv[1:] or PROBLEMS:
        benchmark(name)
