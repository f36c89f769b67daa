"""Campaigns in this process, in rounds, for benchmarks that need many. What they measure is cached."""

import json
import time
from collections.abc import Callable, Iterator, Sequence

from active_rmi.config import Config, override
from active_rmi.data.common_layout import common_layout
from active_rmi.data.sample import Sample
from active_rmi.io.atomic import read_json, write_json
from active_rmi.learner import Learner
from active_rmi.workflows.learners import new_learner
from benchmarks.runs import CACHE

FOLDER = CACHE / "campaigns"


def learner_of(config: Config, runs: Sequence[Sample] = (), **settings: object) -> Learner:
    """On one core. Every simulator here takes under a second, which sets how long a network trains."""
    learner = new_learner(override(config, learner=settings), threads=1)
    learner.context.simulation_seconds = 1
    if runs:
        tell(learner, config, runs)
    return learner


def tell(learner: Learner, config: Config, runs: Sequence[Sample]) -> None:
    learner.tell(common_layout((run.layout for run in runs), config.output)[0], runs)


def in_rounds(
    learner: Learner, config: Config, simulate: Callable, stops: Sequence[int], tolerance: float | None = None
) -> Iterator[tuple[list[Sample], float]]:
    """The runs at each of these totals, once they are learned, and the seconds spent so far."""
    runs, seconds = [], 0.0
    for stop in sorted({min(config.initial_runs, *stops), *stops}):
        began = time.monotonic()
        runs = runs + [simulate(p.params) for p in learner.ask(stop - len(runs), tolerance=tolerance)]
        tell(learner, config, runs)
        (learner.assess if learner.settings.strategy == "hybrid" else learner.model)()
        seconds += time.monotonic() - began
        yield runs, seconds


def cached(work: Callable[..., dict], *terms: object) -> dict | None:
    """None while another process is measuring it, so several may share a benchmark."""
    FOLDER.mkdir(parents=True, exist_ok=True)
    file = FOLDER / f"{'-'.join(map(str, [work.__name__, *terms]))}.json"
    if not file.exists():
        try:
            (claim := file.with_suffix(".begun")).touch(exist_ok=False)
        except FileExistsError:
            return None
        try:
            began = time.monotonic()
            write_json(file, json.loads(json.dumps(work(*terms), default=float)))
            print(file.stem, f"{time.monotonic() - began:.0f} s", flush=True)
        finally:
            claim.unlink()
    return read_json(file)
