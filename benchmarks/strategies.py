"""Every strategy against Sobol on the impact, and the default on Burgers. Each part resumes.

python -m benchmarks.strategies [impact] [burgers]
"""

import shutil
import sys
from dataclasses import asdict

import numpy as np

from active_rmi import Campaign, compare, load_config
from active_rmi.analysis.compare.outputs import FILES, table
from active_rmi.simulators import burgers as burgers_solver
from benchmarks.results import RESULTS, save
from benchmarks.runs import CACHE, runs

SEEDS, BUDGET = 5, 40
ABLATION = "benchmarks.ablation:no_physics"
OTHERS = ["random", "lhs", "variance", "ivr", "physics", "lcmd", "sbal"]


def impact() -> None:
    folder = CACHE / "comparisons"
    comparison = compare(
        folder,
        strategies=["hybrid", ABLATION, *OTHERS],
        budget=BUDGET,
        seeds=SEEDS,
        round_size=8,
        pool=runs("impact", "pool", 1024)[0].folder,
        held_out=runs("impact", "held-out-64", 64)[0].folder,
        report=lambda task, done, total: print(f"\r{task}: {done}/{total}", end="", flush=True),
    )
    print(f"\n{table(comparison)}")
    shutil.copy(folder / FILES["plot"], RESULTS / "strategies-impact.png")
    record = asdict(comparison)
    save("strategies-impact", record.pop("entries") | record)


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
    parts = {"impact": impact, "burgers": burgers}
    for part in sys.argv[1:] or parts:
        parts[part]()
