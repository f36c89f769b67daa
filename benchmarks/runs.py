"""The sets of simulations that benchmarks share, cached in .cache/ and never committed.

    python -m benchmarks.runs impact pool 1024

Designs and defaults were tuned on the `tuning` sets alone. Figures are reported on `pool` and `held-out`.
"""

import sys
from pathlib import Path

import numpy as np
from scipy.stats import qmc

from active_rmi.config import Config, load_config, override
from active_rmi.data.run import Run
from active_rmi.data.sample import Sample
from active_rmi.store import Store, claimed
from active_rmi.workflows.evaluation.run_cache import cached_id, open_cache, simulate_all
from active_rmi.workflows.placement import open_executor

CACHE = Path(__file__).resolve().parents[1] / ".cache"
SEEDS = {
    "pool": 1001,
    "held-out": 1002,
    "held-out-64": 1002,
    "tuning-pool": 1003,
    "tuning-held-out": 1004,
    "extra": 1005,
}


def design(config: Config, name: str, count: int) -> np.ndarray:
    """A pool is a Sobol sequence, so each aligned block of 2^k runs is itself a Sobol design."""
    if name.endswith("pool"):
        return qmc.Sobol(config.space.dimension, rng=SEEDS[name]).random(1024)[:count]
    return np.random.default_rng(SEEDS[name]).random((count, config.space.dimension))


def runs(problem: str, name: str, count: int, workers: int | None = None) -> tuple[Store, list[Run]]:
    config = override(load_config(problem), execution={"executor": "local", "workers": workers})
    points = [config.space.from_unit(row) for row in design(config, name, count)]
    cache = Store(CACHE / config.name / name)
    if not cache.exists() or {cached_id(p) for p in points} - {run.id for run in cache.runs() if run.file}:
        cache = open_cache(cache.folder, config)
        with claimed(cache.folder), open_executor(config.execution) as executor:
            simulate_all(cache, points, executor)
    return cache, [cache.run(cached_id(params)) for params in points]


def samples(problem: str, name: str, count: int) -> list[Sample]:
    store, some = runs(problem, name, count)
    return [store.sample(run) for run in some]


if __name__ == "__main__":
    runs(sys.argv[1], sys.argv[2], *map(int, sys.argv[3:]))
