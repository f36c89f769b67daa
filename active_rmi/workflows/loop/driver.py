"""The active-learning loop: budget, dispatch and stopping. It knows no mathematics."""

import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, replace
from typing import Literal

from active_rmi.data.assessment import Assessment
from active_rmi.data.run import State
from active_rmi.errors import ActiveRmiError
from active_rmi.store import Claim, Store
from active_rmi.workflows.loop.dispatcher import Dispatcher
from active_rmi.workflows.loop.queues import ProposalQueue, RollingQueue, RoundQueue
from active_rmi.workflows.loop.walltime import Walltime
from active_rmi.workflows.planner import Plan, Request
from active_rmi.workflows.status import saved_assessment

Ending = Literal["budget", "tolerance", "exhausted", "stopped", "walltime"]
TICK_SECONDS = 1.0
CLAIM_LOST = (
    "This driver no longer holds the campaign: another took over while it was silent, or its file in "
    "drivers/ was deleted. Run the same command again when no other is running."
)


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
    leaving: Ending | None = None  # why nothing more will start, though there is budget left


class Loop:
    def __init__(
        self,
        store: Store,
        claim: Claim,
        dispatcher: Dispatcher,
        planner: Callable[[Request], Future[Plan]],
        walltime: Walltime,
        *,
        sync: bool = False,
        tolerance: float | None = None,
    ) -> None:
        self._store, self._claim, self._dispatcher, self._planner = store, claim, dispatcher, planner
        self._walltime, self._tolerance = walltime, tolerance
        self._budget, self._runs, self._pace = store.manifest.budget, dispatcher.runs, dispatcher.pace
        self._proposals: ProposalQueue = (
            RoundQueue(store, self._runs, dispatcher.slots)
            if sync
            else RollingQueue(store, self._runs, self._pace)
        )
        self._planning: Future[Plan] | None = None
        stored = saved_assessment(store)  # so that a tolerance already met starts nothing
        self._last = Plan([], stored if stored and stored.runs == self._completed else None, {}, None)
        self._request, self._asked_at, self._planned_with = Request(0, 0), 0.0, -1
        self._exhausted = False
        self._leaving: Ending | None = None

    def run(self, report: Callable[[Progress], None]) -> Ending:
        self._heed_limits()
        self._dispatcher.resume()
        while self._walltime.left > 0:
            try:
                self._advance()
            except OSError as error:  # such as a full disk, which is no reason to end what is running
                self._dispatcher.halt(error)
            self._dispatcher.raise_if_halted()
            report(self._progress())
            awaited = [*self._dispatcher.running, *filter(None, [self._planning])]
            if not awaited:
                break
            wait(awaited, min(TICK_SECONDS, max(self._walltime.left, 0)), FIRST_COMPLETED)
        return self._ending()

    def _advance(self) -> None:
        self._receive_plan()
        self._dispatcher.collect()
        self._heed_limits()
        self._dispatcher.refill()
        while self._proposals.queue and self._may_start():
            self._dispatcher.start(self._store.add(self._proposals.queue.popleft()))
        self._request_plan()

    def _heed_limits(self) -> None:
        if not self._claim.is_held:
            self._dispatcher.halt(ActiveRmiError(CLAIM_LOST))
        if self._claim.stop_file.exists():
            self._leaving = "stopped"
        elif not (self._dispatcher.outlives_driver or self._walltime.fits_a_run(self._pace)):
            self._leaving = self._leaving or "walltime"
        if self._leaving:
            self._dispatcher.drain()

    def _goal(self) -> Ending | None:
        """Why no more points are wanted."""
        if self._last.assessment and self._last.assessment.meets(self._tolerance):
            return "tolerance"
        if self._runs.spent >= self._budget:
            return "budget"
        return "exhausted" if self._exhausted and not self._proposals.queue else None

    def _ending(self) -> Ending:
        self._dispatcher.raise_if_halted(at_once=True)
        unfinished = any(run.state is State.PENDING and not run.external for run in self._runs)
        if (goal := self._goal()) and not unfinished:
            return goal
        if self._leaving == "stopped":
            return "stopped"
        if not (self._dispatcher.ended or self._dispatcher.outlives_driver):
            raise self._walltime.too_short(self._pace)  # or a job would resubmit itself for ever
        return "walltime"

    def _may_start(self) -> bool:
        return self._dispatcher.has_room and not self._goal()

    def _request_plan(self) -> None:
        if self._planning or self._dispatcher.halting:
            return
        request = None
        if not (self._goal() or self._exhausted or self._leaving):
            request = self._proposals.request(self._dispatcher.busy, self._dispatcher.slots, self._budget)
        stale = not self._dispatcher.busy and self._planned_with != self._completed
        if request is None and stale and self._walltime.fits_a_refit(self._pace):
            request = Request(0, self._budget)  # the closing refit, on every run
        if request:
            self._request, self._asked_at, self._planned_with = request, time.monotonic(), self._completed
            self._planning = self._planner(replace(request, tolerance=self._tolerance))

    def _receive_plan(self) -> None:
        if not (self._planning and self._planning.done()):
            return
        planned, self._planning = self._planning, None
        if error := planned.exception():
            self._dispatcher.halt(error)
            return
        self._last = planned.result()
        if self._last.assessment:
            self._pace.refits.append(time.monotonic() - self._asked_at)
        self._exhausted |= len(self._last.proposals) < self._request.count
        self._proposals.accept(self._last)
        if self._dispatcher.recover(self._last.unlearned, self._last.damaged):
            self._planned_with = -1

    @property
    def _completed(self) -> int:
        return self._runs.states[State.COMPLETED]

    def _progress(self) -> Progress:
        left = max(0, self._budget - self._runs.spent) * (not self._leaving) + self._dispatcher.busy
        return Progress(
            budget=self._budget,
            spent=self._runs.spent,
            completed=self._completed,
            failed=self._runs.states[State.FAILED],
            running=len(self._dispatcher.running),
            assessment=self._last.assessment,
            trouble=self._last.trouble,
            seconds_left=self._pace.seconds_left(left, self._dispatcher.slots),
            leaving=self._leaving,
        )
