"""The neural field in live campaigns on the plane gas presets, beside POD + GP and EZyRB on Sobol designs.

    python -m benchmarks.gas [SEEDS]

Measurements are kept in .cache/gas/ so that it resumes: delete that folder after a change.
"""

import sys
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from active_rmi import Campaign, load_config
from active_rmi.config import override
from active_rmi.data.arrays import read_arrays
from active_rmi.data.sample import Sample
from active_rmi.io.atomic import read_json, write_json
from active_rmi.learner.scoring import evaluate, measure
from active_rmi.simulators import gas
from active_rmi.workflows.learners import new_learner
from benchmarks.ezyrb_peer import ezyrb_errors
from benchmarks.results import RESULTS, save
from benchmarks.runs import CACHE, design

FOLDER = CACHE / "gas"
PRESETS, BUDGETS, PEER_SIZES, HELD_OUT = ("shock-bubble", "blast-wave"), (16, 32), (16, 32, 256, 1024), 128


@cache
def simulated(preset: str, name: str, count: int) -> list[Sample]:
    """A run takes less time than storing it would."""
    config = load_config(preset)
    points = map(config.space.from_unit, design(config, name, count))
    return [Sample.of(p, read_arrays(gas.simulate(p, Path(), **config.simulator.options))) for p in points]


def fitted(preset: str, surrogate: str, size: int):
    learner = new_learner(override(load_config(preset), learner={"surrogate": surrogate}))
    runs = simulated(preset, "pool", PEER_SIZES[-1])[:size]
    learner.tell(runs[0].layout, runs)
    return learner.model()


def mean_error(model, tests: list[Sample]) -> float:
    return float(measure(model.data, model.means([test.params for test in tests]), tests).by_run.mean())


def peers(preset: str, size: int) -> dict:
    model, tests = fitted(preset, "pod-gp", size), simulated(preset, "held-out", HELD_OUT)
    errors = ezyrb_errors(model.data, tests, model.surrogate.gp.hyper)
    record = {"pod-gp": mean_error(model, tests), "ezyrb": min(errors.values())}
    return record | ({"auto": mean_error(fitted(preset, "auto", size), tests)} if size in BUDGETS else {})


def live(preset: str, strategy: str, seed: int, budget: int) -> dict:
    """Each budget carries on from the one before."""
    campaign, began = (
        Campaign(FOLDER / f"{preset}-{strategy}-{seed}", preset, strategy=strategy, seed=seed),
        time.time(),
    )
    assessment = campaign.run(budget, executor="local").status.assessment
    seconds, scores = time.time() - began, evaluate(campaign.model(), simulated(preset, "held-out", HELD_OUT))
    return {name: getattr(scores, name) for name in ("mean_error", "worst_error", "coverage")} | {
        "correlation": scores.correlations["estimated_error"],
        "estimate": assessment.space_error,
        "seconds": seconds,
    }


def measured(work: Callable[..., dict], *terms: object) -> dict:
    file = FOLDER / f"{'-'.join(map(str, terms))}.json"
    if not file.exists():
        write_json(file, work(*terms))
        print(*terms, read_json(file), flush=True)
    return read_json(file)


def picture() -> None:
    """A late frame of the held-out run at which POD + GP has its median error."""
    tests, models = simulated(PRESETS[0], "held-out", HELD_OUT), partial(fitted, PRESETS[0], size=BUDGETS[0])
    pod, neural = models("pod-gp"), models("neural-field")
    errors = measure(pod.data, pod.means([test.params for test in tests]), tests).by_run
    run = tests[np.argsort(errors)[len(tests) // 2]]
    shown = {
        "Simulated": pod.data.fields(run),
        f"POD + GP, from {BUDGETS[0]} runs": pod.fields(run.params),
        "The neural field, from the same runs": neural.fields(run.params),
    }
    figure, truth = Figure(figsize=(10.5, 3.5), layout="constrained"), shown["Simulated"]["density"][-2]
    for panel, (title, fields) in zip(figure.subplots(1, 3), shown.items(), strict=True):
        image = panel.imshow(
            fields["density"][-2], "magma", vmin=truth.min(), vmax=truth.max(), origin="lower"
        )
        panel.set(title=title, xticks=[], yticks=[])
    figure.colorbar(image, ax=figure.axes, label="density", shrink=0.85)
    figure.savefig(RESULTS / "gas.png", dpi=80)


def main(seeds: int = 5) -> None:
    FOLDER.mkdir(exist_ok=True)
    record: dict = {}
    for seed in range(seeds):
        for preset in PRESETS:
            for strategy in ("hybrid", "sobol"):
                for budget in BUDGETS:
                    record.setdefault(f"{preset} {strategy} {budget}", []).append(
                        measured(live, preset, strategy, seed, budget)
                    )
    record |= {
        f"{preset} peers {size}": measured(peers, preset, size) for preset in PRESETS for size in PEER_SIZES
    }
    save("gas", record)
    picture()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
