"""`propagate` from 32 runs of the shock and bubble, beside plain Monte Carlo with 2,000.

    python -m benchmarks.propagate [SEEDS]

The reference is 4,096 simulations at other Sobol points. Monte Carlo's error is the mean over 16 draws of
2,000 from those, with replacement. Errors are mean absolute ones, as shares of each field's range.
"""

import sys
import time

import numpy as np

from active_rmi.analysis.propagate import SAMPLES, field_statistics
from benchmarks.campaigns import in_rounds, learner_of
from benchmarks.results import save
from benchmarks.runs import CACHE
from benchmarks.trust.problems import problem
from benchmarks.trust.trials import STOPS

NAME, RUNS, REFERENCE, MONTE_CARLO, DRAWS = "shock-bubble", 32, 4096, 2000, 16


def reference() -> tuple[np.ndarray, np.ndarray]:
    """The mean and the std, (1 + DRAWS, 2, frames, fields, cells), of all runs and each draw; the ranges."""
    file, case = CACHE / "propagate.npz", problem(NAME)
    if not file.exists():
        counts = np.random.default_rng(0).multinomial(MONTE_CARLO, [1 / REFERENCE] * REFERENCE, DRAWS)
        weights = np.vstack([np.full(REFERENCE, 1 / REFERENCE), counts / MONTE_CARLO])
        space, sums, ends = case.config.space, 0, []
        for block in np.split(np.arange(REFERENCE), 32):
            runs = map(case.simulate, space.points(space.sobol(REFERENCE, 1001)[block]))
            values = np.array([run.read(np.arange(len(run.layout.t))) for run in runs], float)
            sums += np.stack([np.tensordot(weights[:, block], values**power, 1) for power in (1, 2)], axis=1)
            ends += [values.min(axis=(0, 1, 3)), values.max(axis=(0, 1, 3))]
        sums[:, 1] = np.sqrt((sums[:, 1] - sums[:, 0] ** 2).clip(0))
        np.savez(file, moments=sums, ranges=np.ptp(ends, axis=0))
    with np.load(file) as kept:
        return kept["moments"], kept["ranges"]


def main(seeds: int = 1) -> None:
    case, ((truth, *draws), ranges) = problem(NAME), reference()

    def errors(moments: np.ndarray) -> list[float]:
        return (np.abs(moments - truth).mean(axis=(1, 3)) / ranges).mean(axis=1).tolist()

    record = {"monte_carlo": np.mean(list(map(errors, draws)), axis=0).tolist(), "ours": [], "seconds": []}
    for seed in range(seeds):
        learner, space = learner_of(case.config, seed=seed), case.config.space
        list(in_rounds(learner, case.config, case.simulate, STOPS[: STOPS.index(RUNS) + 1]))
        model, began = learner.model(), time.monotonic()
        found = field_statistics(model, space.points(space.sobol(SAMPLES, 0)), model.data.layout).flat
        record["seconds"].append(time.monotonic() - began)
        record["ours"].append(errors(found.reshape(len(found), -1, *truth.shape[2:]).swapaxes(0, 1)[:2]))
        save("propagate", record)
        print(record, flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
