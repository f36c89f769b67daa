"""Checks each surrogate on a GPU against the CPU, and times it. It needs neither Ray nor Kornia.

    python -m benchmarks.gpu

A model that was fitted on the CPU must predict the same on the GPU, and one fitted on the GPU must be about
as accurate. It exits 1 if any is not. Training on several GPUs and the generator's penalty are left out.
"""

import sys
import traceback
from pathlib import Path

import numpy as np
import torch

from active_rmi import load_config
from active_rmi.config import LearnerSettings, Physics
from active_rmi.data.arrays import read_arrays
from active_rmi.data.sample import Sample
from active_rmi.learner import Learner
from active_rmi.learner.device import allow_gpu, has_gpu
from active_rmi.learner.scoring import measure
from active_rmi.simulators import gas
from benchmarks.results import save
from benchmarks.timing import median_seconds, seconds

GENERATOR = {"steps": 200, "widest": 32}
CASES = {  # a surrogate, its options, and how far rounding may move a prediction, as a share of the range
    "pod-gp": ("pod-gp", {}, 1e-5),
    "local-gp": ("local-gp", {}, 1e-3),
    "neural-field": ("neural-field", {"steps": 1500}, 1e-5),
    "neural-field, with a law": ("neural-field", {"steps": 500, "penalty": 0.2}, 1e-5),
    "generator": ("generator", GENERATOR | {"mixed_precision": False, "batched": False}, 1e-3),
    "generator, mixed and batched": ("generator", GENERATOR, 3e-3),
    "generator, compiled": ("generator", GENERATOR | {"compile": True}, 3e-3),
}
RUNS, NEW_RUNS, HELD_OUT = 32, 4, 8
WORSE = 1.5  # two trainings differ by chance, but by less than this
CONFIG = load_config("shock-bubble")
PHYSICS = Physics(
    laws={"mass": {"density": "rho", "flux_x": "rho * velocity_x", "flux_y": "rho * velocity_y"}}
)


def _unnamed(arrays: dict) -> dict:
    """With no field called density, no indicator applies, and so Kornia is not loaded."""
    return {"rho" if name == "density" else name: values for name, values in arrays.items()}


def simulated(count: int, seed: int, **options: object) -> list[Sample]:
    points = map(CONFIG.space.from_unit, CONFIG.space.sobol(count, seed))
    return [
        Sample.of(p, read_arrays(_unnamed(gas.simulate(p, Path(), **CONFIG.simulator.options | options))))
        for p in points
    ]


def learner_of(surrogate: str, table: dict, runs: list[Sample]) -> Learner:
    def start(params: dict) -> dict:
        return _unnamed(
            gas.initial_state(params, **CONFIG.simulator.options, cells=len(runs[0].layout.arrays["x"]))
        )

    learner = Learner(
        CONFIG.space, LearnerSettings(surrogate=surrogate, **{surrogate: table}), PHYSICS, start
    )
    learner.tell(runs[0].layout, runs)
    return learner


def compared(surrogate: str, table: dict, tolerance: float, runs: list[Sample], tests: list[Sample]) -> dict:
    points, record, learners = [test.params for test in tests], {}, {}
    for device in ("cpu", "gpu"):
        allow_gpu(device == "gpu")
        own = table | {"compile": False} if device == "cpu" and "compile" in table else table
        learner = learners[device] = learner_of(surrogate, own, runs[:-NEW_RUNS])
        first = seconds(learner.model)
        learner.tell(runs[0].layout, runs)
        record[device] = {"first_fit_seconds": first, "refit_seconds": seconds(learner.model)}
        model = learner.model()
        record[device]["error"] = float(measure(model.data, model.means(points), tests).by_run.mean())
        learner.ask(2)
    moved = learner_of(surrogate, table, runs)
    moved.context = learners["cpu"].context  # with its weights
    moved.adopt(learners["cpu"].state)
    pairs = zip(moved.model().means(points), learners["cpu"].model().means(points), strict=True)
    apart = float(np.mean([np.abs(a - b).mean(axis=(0, 2)) / moved.model().data.ranges for a, b in pairs]))
    return record | {
        "apart": apart,
        "passed": apart < tolerance and record["gpu"]["error"] < WORSE * record["cpu"]["error"],
    }


def large_frame_seconds(cells: int = 1024) -> float:
    """Of the neural field, whose weights do not affect its time. It includes the copy to the host."""
    model = learner_of(
        "neural-field", {"steps": 2}, simulated(3, 0, cells=cells, frames=2, end_time=1e-4)
    ).model()
    return median_seconds(lambda: model.fields(CONFIG.space.centre, [1e-4]))


def main() -> int:
    if not has_gpu():
        sys.exit("There is no GPU that torch can use.")
    runs, tests, record = simulated(RUNS, 0), simulated(HELD_OUT, 1), {}
    for name, case in CASES.items():
        try:
            record[name] = compared(*case, runs, tests)
        except Exception:  # one path that breaks must not hide the others
            record[name] = {"passed": False, "error": traceback.format_exc()}
        print(name, record[name], flush=True)
    passed = all(row["passed"] for row in record.values())
    allow_gpu(True)
    print("a frame of 1024 × 1024, in seconds:", frame := large_frame_seconds())
    save("gpu", record | {"device": torch.cuda.get_device_name(), "large_frame_seconds": frame})
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
