"""Every strategy against Sobol, over ten seeds. Each part resumes.

python -m benchmarks.strategies [default] [all] [live] [burgers]
"""

import shutil
import sys
from dataclasses import asdict

import numpy as np

from active_rmi import Campaign, compare, load_config
from active_rmi.analysis.compare import Comparison
from active_rmi.analysis.compare.outputs import FILES, table
from active_rmi.analysis.compare.statistics import geometric, runs_to_reach
from active_rmi.simulators import burgers as burgers_solver
from benchmarks.results import RESULTS, save
from benchmarks.runs import CACHE, runs

SEEDS = 10
ABLATION = "benchmarks.ablation:no_physics"
OTHERS = ["random", "lhs", "variance", "ivr", "physics", "lcmd", "sbal"]


def impact(name: str, folder: str, strategies: list[str], budget: int, replay: bool = True) -> Comparison:
    comparison = compare(
        CACHE / "comparisons" / folder,
        strategies=strategies,
        budget=budget,
        seeds=SEEDS,
        round_size=8,
        pool=runs("impact", "pool", 1024)[0].folder if replay else None,
        held_out=runs("impact", "held-out-64", 64)[0].folder,
        report=lambda task, done, total: print(f"\r{task}: {done}/{total}", end="", flush=True),
    )
    print(f"\n{table(comparison)}")
    for kind, suffix in (("table", "txt"), ("plot", "png")):
        shutil.copy(CACHE / "comparisons" / folder / FILES[kind], RESULTS / f"strategies-{name}.{suffix}")
    return comparison


def errors(comparison: Comparison, name: str, measure: str) -> list[float]:
    return [interval.value for interval in comparison.entries[name][measure].error]


def publish(name: str, comparison: Comparison, **targets: object) -> None:
    record = asdict(comparison)
    save(f"strategies-{name}", targets | record.pop("entries") | record)
    print(targets)


def default() -> None:
    result = impact("default", "pool", ["hybrid", ABLATION], 72)
    level = errors(result, "sobol", "worst")[-1]
    needed = runs_to_reach(result.budgets, errors(result, "hybrid", "worst"), level)
    ratios = {
        measure: np.log(np.divide(*(result.entries[name][measure].by_seed for name in ("hybrid", ABLATION))))[
            :, 1:
        ]
        for measure in ("mean", "worst")
    }
    physics = {
        m: [asdict(i) for i in geometric(logs.mean(axis=1, keepdims=True))] for m, logs in ratios.items()
    }
    publish("default", result, runs_to_reach_sobols_worst_error_at_72=needed, hybrid_over_ablation=physics)


def every_strategy() -> None:
    result = impact("all", "pool", ["hybrid", ABLATION, *OTHERS], 48)  # so the Latin hypercube is whole at 48
    needed = runs_to_reach(
        result.budgets, errors(result, "hybrid", "mean"), errors(result, "lhs", "mean")[-1]
    )
    publish("all", result, runs_to_reach_lhs_mean_error_at_48=needed)


def live() -> None:
    publish("live", impact("live", "live", ["hybrid"], 32, replay=False))


def burgers() -> None:
    """gLaSDI's measure: the largest relative L2 error over time, and over a 21 × 21 grid of parameters."""
    config = load_config("burgers")
    models = []
    for seed in range(SEEDS):
        campaign = Campaign(CACHE / "burgers" / str(seed), config, seed=seed)
        campaign.run(10, executor="local", sync=True)
        models.append(campaign.model())
    worst = np.zeros(SEEDS)
    for row in np.ndindex(21, 21):
        point = config.space.from_unit(np.divide(row, 20))
        truth = burgers_solver.simulate(point, CACHE)["u"]
        misses = np.array([next(model.means([point]))[:, 0] for model in models]) - np.float32(truth)
        worst = np.maximum(
            worst, (np.linalg.norm(misses, axis=2) / np.linalg.norm(truth, axis=1)).max(axis=1)
        )
    record = {"worst_relative_error": worst.tolist(), "models": [model.surrogate.name for model in models]}
    save("strategies-burgers", record)
    print(record)


if __name__ == "__main__":
    parts = {"default": default, "all": every_strategy, "live": live, "burgers": burgers}
    for part in sys.argv[1:] or parts:
        parts[part]()
