"""One campaign of a comparison: it works in rounds, and is scored on the held-out runs after each."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from active_rmi.config import Config
from active_rmi.data.fields import Layout
from active_rmi.data.run import State, point_key
from active_rmi.data.sample import Sample
from active_rmi.data.space import Params
from active_rmi.errors import ActiveRmiError, OutputError
from active_rmi.executors.slot import Slot
from active_rmi.io.atomic import read_json, write_json
from active_rmi.store import Store
from active_rmi.workflows.evaluation.run_cache import cached_id, reserve
from active_rmi.workflows.learners import new_learner

REMEMBERED_BYTES = 2e9  # counted in double precision
POLL_SECONDS = 0.2

_remembered: dict[str, np.ndarray] = {}  # held-out fields, for this process's later trials


@dataclass(frozen=True)
class Trial:
    file: Path  # its record, written after each round
    first_round_file: Path  # the same after the initial design, which strategies share
    config: Config
    layout: Layout
    budgets: list[int]  # where each round ends
    held_out: list[Sample]
    pool: list[Sample] | None  # to replay; or else
    cache: Path  # the simulations that all trials share

    def record(self) -> dict[str, Any]:
        return (
            read_json(self.file)
            or read_json(self.first_round_file)
            or {"proposals": [], "curve": [], "state": {}}
        )

    def budgets_left(self) -> list[int]:
        scored = max((point["runs"] for point in self.record()["curve"]), default=0)
        return [budget for budget in self.budgets if budget > scored]


def run_trial(trial: Trial) -> None:
    from active_rmi.learner.scoring import measure

    record, config = trial.record(), trial.config
    learner = new_learner(config, record["state"], threads=config.execution.cores)
    pool = None if trial.pool is None else [run.params for run in trial.pool]
    with _source(trial) as obtain:

        def tell() -> None:
            ended = [(row["params"], obtain(row["params"])) for row in record["proposals"]]
            samples = [run for _, run in ended if run]
            learner.tell(trial.layout, samples, [params for params, run in ended if run is None])

        tell()
        for budget in trial.budgets_left():
            proposals = learner.ask(budget - len(record["proposals"]), budget=trial.budgets[-1], pool=pool)
            record["proposals"] += [
                {"params": p.params, "origin": p.origin, "scores": p.scores} for p in proposals
            ]
            tell()
            model = learner.model()
            predictions = model.means([run.params for run in trial.held_out])
            errors = measure(model.data, predictions, _in_memory(trial.held_out)).by_run
            record["curve"].append({"runs": budget, "mean": errors.mean(), "worst": errors.max()})
            shared = all(row["origin"] == "initial" for row in record["proposals"])
            write_json(trial.first_round_file if shared else trial.file, record | {"state": learner.state})


def _in_memory(held_out: list[Sample]) -> list[Sample]:
    if 8 * sum(math.prod(run.layout.shape) for run in held_out) > REMEMBERED_BYTES:
        return held_out
    for stale in _remembered.keys() - {run.key for run in held_out}:
        del _remembered[stale]
    for run in held_out:
        if run.key not in _remembered:
            _remembered[run.key] = run.read(np.arange(len(run.layout.t)))
    return [replace(run, read=_remembered[run.key].__getitem__) for run in held_out]


def _if_it_fits(run: Sample, layout: Layout) -> Sample | None:
    try:
        layout.check_resamples(run.layout)
    except OutputError:
        return None
    return run


@contextmanager
def _source(trial: Trial) -> Iterator[Callable[[Params], Sample | None]]:
    """A way to get the run at a point, or None if it failed."""
    if trial.pool is not None:
        by_point = {point_key(run.params): run for run in trial.pool}
        yield lambda params: by_point[point_key(params)]
        return
    cache = Store(trial.cache)
    with closing(Slot(trial.config.execution.cores)) as slot:

        def obtain(params: Params) -> Sample | None:
            run_id = cached_id(params)
            if reserve(cache, params):
                attempt = cache.new_attempt(run_id)
                slot.run(attempt)
                if cache.run(run_id).state is State.PENDING:
                    raise ActiveRmiError(f"The run in {attempt.folder} was lost. Run the same command again.")
            while (run := cache.run(run_id)).state is State.PENDING:  # another trial is simulating it
                time.sleep(POLL_SECONDS)
            return _if_it_fits(cache.sample(run), trial.layout) if run.file else None

        yield obtain
