"""Time and memory: the learner as runs accumulate, and each command. Run it on an idle machine.

python -m benchmarks.speed [learner] [commands]
"""

import multiprocessing
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress

import psutil

from benchmarks.results import save
from benchmarks.runs import runs

COMMAND = [sys.executable, "-m", "active_rmi"]
BATCH = 4


def refit_and_choose(size: int) -> dict:
    """One turn of the loop: read four new runs, refit, choose four points, and assess."""
    from active_rmi.workflows.learners import new_learner
    from active_rmi.workflows.planner import teach

    store, pool = runs("impact", "pool", 1024)
    learner = new_learner(store.config)

    def turn(count: int) -> float:
        start = time.perf_counter()
        teach(learner, store, pool[:count])
        learner.ask(BATCH)
        learner.assess()
        return time.perf_counter() - start

    cold = turn(size - 2 * BATCH)
    state = learner.state
    for part in (state["surrogate"], state["surrogate"]["local"], state["surrogate"]["pod"]):
        part["tuned_on"] = 12  # as if the runs had just grown enough for retuning
    learner.restore(state)
    record = {"cold_seconds": cold, "retuning_seconds": turn(size - BATCH), "seconds": turn(size)}
    record["fit_peak_gb"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    for row in (0.3, 0.6):  # the first also reads the frames that fitting did not need
        start = time.perf_counter()
        learner.predict(store.config.space.from_unit([row] * 3))
    record["predict_seconds"] = time.perf_counter() - start
    return record | {"peak_gb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6}


def learner() -> None:
    record = {}
    for size in (32, 64, 128, 256, 512):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            record[str(size)] = process.submit(refit_and_choose, size).result()
        print(size, record[str(size)], flush=True)
    save("speed-learner", record)


def watched(command: list[str], folder: str) -> dict:
    """Wall time, and the peak of the whole process tree's memory, with shared pages counted once."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while True:
        with suppress(psutil.TimeoutExpired):
            assert process.wait(timeout=1) == 0
            return {"seconds": time.perf_counter() - start, "peak_gb": peak / 1e9}
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_full_info().pss for member in family))


def commands() -> None:
    lines = [
        "simulate b=0.2 q=7 s=1 -o run.h5",
        "loop --budget 32",
        "loop --budget 32 --executor local --dir local",
        "predict b=0.2 q=7 s=1 -o prediction.h5",
        "evaluate --held-out 16",
        "status",
        "--help",
    ]
    with tempfile.TemporaryDirectory() as folder:
        record = {line: watched([*COMMAND, *line.split()], folder) for line in lines}
        record["import torch"] = watched([sys.executable, "-c", "import torch"], folder)
    save("speed-commands", record)
    print(record)


if __name__ == "__main__":
    parts = {"learner": learner, "commands": commands}
    for part in sys.argv[1:] or parts:
        parts[part]()
