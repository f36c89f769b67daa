"""The three ways to predict a quantity, and their intervals, against held-out impact runs.

python -m benchmarks.quantities
"""

from statistics import fmean

from active_rmi import load_config
from active_rmi.analysis.lookup import find_quantity
from active_rmi.analysis.quantities import held_out_scores
from active_rmi.analysis.quantities.estimator import Estimator
from active_rmi.learner.model import Model
from active_rmi.workflows.learners import new_learner
from active_rmi.workflows.planner import teach
from benchmarks.results import save
from benchmarks.runs import runs, samples

SIZES, DESIGNS, HELD_OUT = (16, 32), 3, 128


def trained(size: int, design: int) -> Model:
    store, pool = runs("impact", "pool", size * (design + 1))
    learner = new_learner(store.config, threads=1)
    teach(learner, store, pool[-size:])
    return learner.model()


def main() -> None:
    tests, record = samples("impact", "held-out", HELD_OUT), {}
    for size in SIZES:
        results: dict[str, list] = {"jet_length": [], "jet_speed": []}
        for design in range(DESIGNS):
            model = trained(size, design)
            for name, rows in results.items():
                estimator = Estimator(model, find_quantity(load_config("impact"), name))
                scores = held_out_scores(estimator, tests)
                rows.append((estimator, scores | {"chosen": scores[estimator.method]}))
        for name, rows in results.items():
            record[f"{name} {size}"] = {
                "std": fmean(estimator.values.std() for estimator, _ in rows),
                "errors": {way: fmean(scores[way].mean_error for _, scores in rows) for way in rows[0][1]},
                "choices": [estimator.method for estimator, _ in rows],
                "cross_validated": fmean(e.left_out[e.method].error for e, _ in rows),
                "coverage": [scores["chosen"].coverage for _, scores in rows],
            }
        save("quantities", record)


if __name__ == "__main__":
    main()
