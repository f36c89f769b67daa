"""Live campaigns where shocks move: by default, on Sobol points and without physics, beside the peers.

    python -m benchmarks.gas [SEEDS]

It takes one core, and several copies share the work. Measurements are kept in .cache/campaigns/ so that it
resumes: delete that folder after a change.
"""

import sys
from functools import cache, partial

import numpy as np
from matplotlib.figure import Figure

from active_rmi.data.sample import Sample
from active_rmi.learner.scoring import measure
from benchmarks.campaigns import cached, in_rounds, learner_of
from benchmarks.ezyrb_peer import ezyrb_errors
from benchmarks.results import RESULTS, save
from benchmarks.runs import design
from benchmarks.trust.problems import problem
from benchmarks.trust.trials import STOPS, campaign

PRESETS, MESH, MESH_SEEDS = ("shock-bubble", "blast-wave"), "quadrants", 2
BUDGETS, PEER_SIZES, FNO_TUNING_SECONDS = (16, 32), (16, 32, 256, 1024), 15
WAYS = {
    "default": {},
    "sobol": {"strategy": "sobol"},
    "no-physics": {"strategy": "benchmarks.ablation:no_physics", "neural-field": {"penalty": 0}},
}


@cache
def pool(name: str, which: str = "pool", count: int = PEER_SIZES[-1]) -> list[Sample]:
    case = problem(name)
    return [case.simulate(case.config.space.from_unit(row)) for row in design(case.config, which, count)]


def fitted(name: str, surrogate: str, runs: list[Sample]):
    return learner_of(problem(name).config, runs, surrogate=surrogate).model()


def errors(model, tests: list[Sample]) -> np.ndarray:
    return measure(model.data, model.means([test.params for test in tests]), tests).by_run


def live(name: str, way: str, seed: int) -> dict:
    case, record = problem(name), {}
    learner = learner_of(case.config, seed=seed, **WAYS[way])
    for runs, seconds in in_rounds(
        learner, case.config, case.simulate, STOPS[: STOPS.index(BUDGETS[-1]) + 1]
    ):
        if len(runs) in BUDGETS:
            found = errors(learner.model(), case.runs)
            record[len(runs)] = {"mean_error": found.mean(), "worst_error": found.max(), "seconds": seconds}
    return record


def peers(name: str, size: int) -> dict:
    model, tests = fitted(name, "pod-gp", pool(name)[:size]), problem(name).runs
    return {
        "pod-gp": errors(model, tests).mean(),
        "ezyrb": min(ezyrb_errors(model.data, tests, model.surrogate.gp.hyper).values()),
    }


def fno(name: str) -> dict:
    """On the first seed's runs, for as long as that whole campaign took."""
    from benchmarks.fno_peer import SETTINGS, fno_error

    case, ours = problem(name), cached(campaign, name, 0)
    tuning = (
        fitted(name, "pod-gp", pool(name, "tuning-pool", BUDGETS[0])).data,
        pool(name, "tuning-held-out", 16),
    )
    best = min(SETTINGS, key=lambda settings: fno_error(*tuning, FNO_TUNING_SECONDS, *settings))
    record = {"settings": best}
    for size in BUDGETS:
        data, own = (
            fitted(name, "pod-gp", list(map(case.simulate, ours["points"][:size]))).data,
            ours[str(size)],
        )
        record[size] = {
            "fno": fno_error(data, case.runs, own["seconds"], *best),
            "ours": own["mean_error"],
            "seconds": own["seconds"],
        }
    return record


def picture() -> None:
    """A late frame of the held-out run at which POD + GP has its median error."""
    tests, models = (
        problem(PRESETS[0]).runs,
        partial(fitted, PRESETS[0], runs=pool(PRESETS[0], count=BUDGETS[0])),
    )
    pod, ours = models("pod-gp"), models("auto")
    run = tests[np.argsort(errors(pod, tests))[len(tests) // 2]]
    shown = {
        "Simulated": pod.data.fields(run),
        f"POD + GP, from {BUDGETS[0]} runs": pod.fields(run.params),
        "Ours, from the same runs": ours.fields(run.params),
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
    record: dict = {}
    for name, way, seed in ((n, w, s) for s in range(seeds) for n in (*PRESETS, MESH) for w in WAYS):
        if name != MESH or seed < MESH_SEEDS:
            # The suite of benchmarks.trust has these very campaigns.
            found = (
                cached(campaign, name, seed)
                if way == "default" and name != MESH
                else cached(live, name, way, seed)
            )
            for size in BUDGETS if found else ():
                for key in ("mean_error", "worst_error", "seconds"):
                    record.setdefault(f"{name} {way} {size}", {}).setdefault(key, []).append(
                        found[str(size)][key]
                    )
    for name in (*PRESETS, MESH):
        record |= {f"{name} peers {size}": cached(peers, name, size) for size in PEER_SIZES}
    record |= {f"{name} fno": cached(fno, name) for name in PRESETS}
    save("gas", record)
    picture()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
