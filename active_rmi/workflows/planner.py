"""Keeps a learner up to date with a campaign folder. This is the object that a host keeps alive."""

import logging
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from itertools import compress, takewhile
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Any

from active_rmi.config import Config
from active_rmi.data.assessment import Assessment
from active_rmi.data.run import Proposal, Run, State
from active_rmi.data.space import Params
from active_rmi.store import Store, running_loop
from active_rmi.store.catalog import DamagedResult, Stamp, arrange, stamp
from active_rmi.workflows.learners import stored_learner
from active_rmi.workflows.limits import check_memory, check_scale
from active_rmi.workflows.loop.dispatcher import FAILURES_WITH_NO_SUCCESS

if TYPE_CHECKING:
    from active_rmi.learner import Learner
    from active_rmi.learner.model import Model
    from active_rmi.learner.strategies import Strategy

LEARNED = ("parameters", "constraints", "simulator", "physics", "learner")  # a learner is built from these
TIMED_RUNS = 9
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    count: int
    budget: int
    queued: Sequence[Params] = ()  # chosen, but not yet in the store
    warm_start: dict[str, Any] | None = None  # in place of the learner's own last state
    tolerance: float | None = None


@dataclass(frozen=True)
class Plan:
    proposals: list[Proposal]  # fewer than were asked for only if the space is exhausted
    assessment: Assessment | None
    state: dict[str, Any]
    trouble: str | None  # why there is no model, if a fit failed
    unlearned: Sequence[int] = ()  # the runs that had no result, or a damaged one
    damaged: Collection[Path] = ()


class Planner:
    def __init__(
        self, folder: Path, strategy: "Strategy | None" = None, config: Config | None = None
    ) -> None:
        """With a `config`, it is used in place of the stored one."""
        self._strategy, self._config = strategy, config
        self._store = self._opened(folder)
        self._stamp = stamp(self._store.model_file)  # of the saved fit that the learner started from
        self._learner = stored_learner(self._store)
        self._following = False  # whether the learner holds just that fit's runs
        self._has_room = False  # whether the whole budget is known to fit in memory and on disk
        self._passed_over: set[Stamp] = set()  # damaged results
        self._damaged: set[Path] = set()  # among the runs last taught

    def __call__(self, request: Request) -> Plan:
        return self._despite_damage(lambda: self._plan(request))

    @property
    def learner(self) -> "Learner":
        """Beside a running loop it keeps to the runs of the loop's last fit, and so never trains."""
        self._follow_saved_fit()
        if not running_loop(self._store.folder):
            self.catch_up()
        elif not self._following:
            self.catch_up(self._learner.state.get("runs") if self._stamp else None)
        return self._learner

    def model(self) -> "Model":
        return self._despite_damage(lambda: self.learner.model())

    def catch_up(self, only: Sequence[str] | None = None) -> list[Run]:
        """Teach the runs, or `only` those with these keys. One with a damaged result counts as pending."""
        stored = self._store.runs()
        runs = [self._vetted(run) for run in stored]
        self._damaged = {was.file for was, run in zip(stored, runs, strict=True) if was.file and not run.file}
        if keys := set(only or ()):
            runs = [
                run if not run.file or self._store.sample(run).key in keys else _unfinished(run)
                for run in runs
            ]
        teach(self._learner, self._store, runs)
        self._following = bool(keys)
        return runs

    def _plan(self, request: Request) -> Plan:
        learner = self._learner
        if request.warm_start is not None:
            learner.restore(request.warm_start)
        runs = self.catch_up()
        if request.count and not self._has_room and any(run.file for run in runs):
            check_scale(self._store, request.budget + sum(run.free for run in runs))
            self._has_room = True
        pending = [run for run in runs if run.state is State.PENDING]
        taken = [*(run.params for run in pending), *request.queued]
        proposals = learner.ask(
            request.count, taken, budget=request.budget, strategy=self._strategy, tolerance=request.tolerance
        )
        assessment = learner.assess()
        if assessment:
            self._store.save_model(learner.state)
            self._stamp = stamp(self._store.model_file)
        unlearned = [run.id for run in pending]
        return Plan(proposals, assessment, learner.state, learner.trouble, unlearned, self._damaged)

    def _opened(self, folder: Path) -> Store:
        store = Store(folder)
        if self._config:
            store.manifest = store.manifest.model_copy(update={"config": self._config})
        return store

    def _follow_saved_fit(self) -> None:
        """Take up what another process has saved, under whatever settings it has chosen."""
        if (saved := stamp(self._store.model_file)) == self._stamp:
            return
        store = self._opened(self._store.folder)
        store.catalog = self._store.catalog
        same_settings = all(
            getattr(store.config, table) == getattr(self._store.config, table) for table in LEARNED
        )
        if saved and same_settings:
            self._learner.restore(store.load_model() or {})
        else:
            self._learner = stored_learner(store)
        self._store, self._stamp, self._following = store, saved, False

    def _vetted(self, run: Run) -> Run:
        """With its result, if that is whole, even if it was found not to fit: `teach` judges that afresh."""
        file = run.file or self._store.result(run.id)
        if run.state is State.PENDING or not (now := stamp(file)):
            return _unfinished(run) if run.file else run
        if now not in self._passed_over:
            try:
                self._store.catalog.header(file)
                return run if run.file else replace(run, state=State.COMPLETED, file=file, reason=None)
            except DamagedResult as damage:
                self._pass_over(damage)
        return _unfinished(run)

    def _despite_damage[T](self, work: Callable[[], T]) -> T:
        """Damage within a file shows only once it is read."""
        while True:
            try:
                return work()
            except DamagedResult as damage:
                if stamp(damage.file) in self._passed_over:
                    raise
                self._pass_over(damage)

    def _pass_over(self, damage: DamagedResult) -> None:
        self._passed_over.add(stamp(damage.file))
        self._following = False
        log.warning(f"The model does without one run, since {damage}")


def _unfinished(run: Run) -> Run:
    return replace(run, state=State.PENDING, file=None)


def teach(learner: "Learner", store: Store, runs: Sequence[Run]) -> None:
    """Tell the learner of every one of these runs that has ended."""
    samples = {run.id: store.sample(run) for run in runs if run.file}
    layout, unfit = arrange(
        {run_id: sample.layout for run_id, sample in samples.items()}, store.config.output
    )
    check_memory(layout, len(samples))
    has_failed = [run.state is State.FAILED or run.id in unfit for run in runs]
    failed = [run.params for run in compress(runs, has_failed)]
    # A campaign that began with nothing but failures had a mistake in its set-up, since mended.
    # Rows of a table are in no such order.
    mistakes = len(list(takewhile(lambda run: run.state is State.FAILED and not run.free, runs)))
    mistakes *= mistakes >= FAILURES_WITH_NO_SUCCESS
    completed = [sample for run_id, sample in samples.items() if run_id not in unfit]
    timed = (
        attempt.seconds for run_id in list(samples)[-TIMED_RUNS:] for attempt in store.attempts(run_id)[-1:]
    )
    seconds = list(filter(None, timed))
    learner.context.simulation_seconds = median(seconds) if seconds else None
    learner.tell(layout, completed, failed[mistakes:], failed[:mistakes])
