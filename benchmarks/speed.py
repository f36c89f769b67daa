"""Every command and its Python call, at the usual size and at ten times that. Run it on an idle machine.

    python -m benchmarks.speed [usual] [tenfold] [guides]

The inputs are runs of `impact-triangle`, to which nothing was tuned. A command starts a process and loads
the model. Its Python call is made in a process that has the model loaded.
"""

import contextlib
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

import active_rmi as rmi
from active_rmi.io.table import format_points
from active_rmi.simulators import impact
from active_rmi.workflows.learners import new_learner
from active_rmi.workflows.planner import teach
from active_rmi.workflows.scaffold import scaffold
from benchmarks.commands import command, linked
from benchmarks.results import save
from benchmarks.runs import CACHE, runs
from benchmarks.timing import median_seconds, seconds

PROBLEM = "impact-triangle"
POINT = {"b": 0.2, "q": 7, "s": 1}
WORDS = "b=0.2 q=7 s=1"
ANSWERS = (f"predict {WORDS} -o p.h5", f"quantities {WORDS}")  # whose first call fills the cache
BATCH = 4


def tasks(scale: int) -> Iterator[tuple[str, str, Callable[[], object]]]:
    """Each one's name, command line and call. The runs, points and frames are `scale` times as many."""
    config, size = rmi.load_config(PROBLEM), 32 * scale
    source = linked(Path("source"), runs(PROBLEM, "pool", size)[1])
    tests = runs(PROBLEM, "held-out", 8 * scale)[1]
    held_out, points = linked(Path("held-out"), tests), [run.params for run in tests]
    Path("points.csv").write_text(format_points(points, config.space))
    Path("long.toml").write_text(f"extends = '{PROBLEM}'\nsimulator.options.frames = {50 * scale + 1}")
    own = rmi.Campaign("python", config)

    yield "import", f"import {source} --config {PROBLEM}", lambda: (own.import_runs(source), own.fit())
    own.predict(config.space.centre)
    yield "status", "status", own.status
    yield "predict", f"predict {WORDS} -o p.h5", lambda: own.predict(POINT)
    yield "predict --points", "predict --points points.csv -o p", lambda: deque(own.predict_many(points), 0)
    yield (
        "predict -o .png",
        f"predict {WORDS} -o p.png",
        lambda: rmi.write_picture("q.png", own.predict(POINT)),
    )
    yield "evaluate", f"evaluate --held-out {held_out}", lambda: own.evaluate(held_out)
    yield "report", "report -o r.html", lambda: rmi.write_report(own, "s.html")
    yield "quantities", f"quantities {WORDS}", lambda: rmi.quantities(own, points=[POINT])
    yield "optimize", "optimize --confirm 0", lambda: rmi.optimize(own, confirm=0)
    seen = tests[0].file
    yield "invert", f"invert {seen} --frame 30", lambda: rmi.invert(own, seen, frame=30)
    yield "sensitivity", "sensitivity", lambda: rmi.sensitivity(own)
    yield "export", "export -o e", lambda: own.export("f")
    yield "export-model", "export-model -o m", lambda: own.export_model("n")
    yield "cancel", "cancel", own.cancel
    yield "loop, four more runs", "loop --budget 4", lambda: own.run(4)
    yield "suggest", "suggest 4", lambda: own.ask(4)
    yield "simulate", f"simulate {WORDS} --config long.toml -o s.h5", lambda: rmi.simulate(POINT, "long.toml")
    yield "check --run", "check --run --config long.toml", lambda: rmi.check("long.toml", run=True)
    if scale == 1:
        yield "init", "init function a", lambda: scaffold("function", Path("b"))
        line = f"compare --strategies hybrid --budget 12 --seeds 1 --config {PROBLEM} --pool {source}"
        terms = {"strategies": ["hybrid"], "budget": 12, "seeds": 1, "config": PROBLEM, "pool": source}
        yield "compare", f"{line} --dir c", lambda: rmi.compare("d", **terms)


def commands(scale: int) -> dict:
    """Commands work in the default folder, results/impact, or in what their config names."""
    record = {}
    for name, line, call in tasks(scale):
        words = line.split() + ["--dir", "results/impact"] * (name == "import")
        record[name] = {"command": command(*words, capped=False)["seconds"], "python": seconds(call)}
    return record


def guides() -> dict:
    """On the default problem: a whole loop, one turn of it, and the commands and calls that have an aim."""
    record = {"loop --budget 32": command("loop", "--budget", 32, capped=False)["seconds"]}
    starts = {line: ["-m", "active_rmi", *line.split()] for line in ("status", "--help", *ANSWERS)}
    for name, words in (starts | {"import torch": ["-c", "import torch"]}).items():
        call = partial(subprocess.run, [sys.executable, *words], capture_output=True, check=True)
        record[name] = {"first": seconds(call), "later": median(seconds(call) for _ in range(3))}
    seen = runs("impact", "held-out", 1)[1][0].file
    for line in ("sensitivity", "optimize --confirm 0", f"invert {seen} --frame 30", "export-model -o m"):
        record[line.split()[0]] = command(*line.split(), capped=False)["seconds"]

    campaign, rng = rmi.Campaign.open("results/impact"), np.random.default_rng(0)
    model = campaign.model()
    calls = {
        "model.fields": model.fields,
        "campaign.predict": campaign.predict,
        "the solver alone": lambda point: impact.simulate(point, Path()),
        "simulate": rmi.simulate,
    }
    for name, call in calls.items():
        repeats = 41 if "." in name else 5
        record[name] = median_seconds(lambda c=call: c(model.data.space.from_unit(rng.random(3))), repeats)

    store, pool = runs("impact", "pool", 64)
    learner = new_learner(store.config)

    def turn(count: int) -> None:
        teach(learner, store, pool[:count])
        learner.ask(BATCH)
        learner.assess()

    turn(len(pool) - BATCH)
    return record | {"a turn at 64 runs": seconds(lambda: turn(len(pool)))}


if __name__ == "__main__":
    parts = {"usual": lambda: commands(1), "tenfold": lambda: commands(10), "guides": guides}
    for part in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch, contextlib.chdir(scratch):
            save(f"speed-{part}", parts[part]())
