"""The active-learning loop: budget, dispatch and stopping. It knows no mathematics."""

import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from typing import Literal

from active_rmi.data.assessment import Assessment
from active_rmi.data.run import State, spent
from active_rmi.executors import Executor
from active_rmi.store import Store
from active_rmi.workflows.dispatcher import Dispatcher
from active_rmi.workflows.feeds import Feed, QueueFeed, RoundFeed
from active_rmi.workflows.planner import Plan, Request
from active_rmi.workflows.status import read_status

Ending = Literal["budget", "tolerance", "exhausted"]
TICK_SECONDS = 1.0
NO_PLAN = Plan([], None, {}, None)


@dataclass(frozen=True)
class Progress:
    budget: int
    spent: int
    completed: int
    failed: int
    running: int
    assessment: Assessment | None
    trouble: str | None
    seconds_left: float | None


class Loop:
    def __init__(
        self,
        store: Store,
        executor: Executor,
        planner: Callable[[Request], Future[Plan]],
        *,
        sync: bool = False,
        tolerance: float | None = None,
    ) -> None:
        self._store, self._planner, self._sync, self._tolerance = store, planner, sync, tolerance
        self._budget = store.manifest.budget
        self._slots = store.config.execution.slots
        self._dispatcher = Dispatcher(store, executor, self._slots)
        self._runs = self._dispatcher.runs.values()
        self._feed: Feed = RoundFeed(store) if sync else QueueFeed(store, self._dispatcher.pace)
        self._planning: Future[Plan] | None = None
        stored = read_status(store).assessment  # so that a tolerance already met starts nothing
        self._last = Plan(
            [], stored if stored and stored.runs == self._count(State.COMPLETED) else None, {}, None
        )
        self._request, self._asked_at, self._planned_with = Request(0, 0), 0.0, -1
        self._exhausted = False

    def run(self, report: Callable[[Progress], None]) -> Ending:
        for run in list(self._runs):
            if run.state is State.PENDING and not run.external:
                self._dispatcher.start(run)
        while True:
            self._receive_plan()
            self._dispatcher.collect()
            if self._dispatcher.outgrown and not self._planning:
                self._dispatcher.resettle()
                self._last, self._planned_with = NO_PLAN, -1
            while self._feed.queue and self._may_start():
                self._dispatcher.start(self._store.add(self._feed.queue.popleft()))
            self._request_plan()
            report(self._progress())
            awaited = [*self._dispatcher.running, *filter(None, [self._planning])]
            if not awaited:
                return self._ending() or "exhausted"
            wait(awaited, TICK_SECONDS, FIRST_COMPLETED)

    def _ending(self) -> Ending | None:
        if self._last.assessment and self._last.assessment.meets(self._tolerance):
            return "tolerance"
        return "budget" if spent(self._runs) >= self._budget else None

    def _may_start(self) -> bool:
        # The first run to end settles the grid, so in rounds it must not be left to a race.
        racing = self._sync and self._dispatcher.busy and not self._count(State.COMPLETED)
        return self._dispatcher.has_room and not racing and not self._ending()

    def _request_plan(self) -> None:
        if self._planning or self._dispatcher.halting or self._dispatcher.outgrown:
            return
        request = None
        if not (self._ending() or self._exhausted):
            request = self._feed.request(self._runs, self._dispatcher.busy, self._budget)
        completed = self._count(State.COMPLETED)
        if request is None and not self._dispatcher.busy and self._planned_with != completed:
            request = Request(0, self._budget)  # the closing refit, on every run
        if request:
            self._request, self._asked_at, self._planned_with = request, time.monotonic(), completed
            self._planning = self._planner(request)

    def _receive_plan(self) -> None:
        if not (self._planning and self._planning.done()):
            return
        planned, self._planning = self._planning, None
        if error := planned.exception():
            self._dispatcher.halt(error)
            return
        self._last = planned.result()
        if self._last.assessment:
            self._dispatcher.pace.refits.append(time.monotonic() - self._asked_at)
        self._exhausted |= len(self._last.proposals) < self._request.count
        self._feed.accept(self._last, self._runs)

    def _count(self, state: State) -> int:
        return Counter(run.state for run in self._runs)[state]

    def _progress(self) -> Progress:
        used, running = spent(self._runs), len(self._dispatcher.running)
        left = max(0, self._budget - used) + self._dispatcher.busy
        return Progress(
            budget=self._budget,
            spent=used,
            completed=self._count(State.COMPLETED),
            failed=self._count(State.FAILED),
            running=running,
            assessment=self._last.assessment,
            trouble=self._last.trouble,
            seconds_left=self._dispatcher.pace.seconds_left(left, self._slots),
        )
