"""Takes runs through their attempts: start, adopt, retry, and halt when all of them fail."""

import time
from collections import Counter, deque
from concurrent.futures import Future
from typing import Any

from active_rmi.data.run import Run, State
from active_rmi.errors import ActiveRmiError
from active_rmi.executors import Executor, NeverStarted, Queueing
from active_rmi.store import Attempt, Store
from active_rmi.workflows.pace import Pace
from active_rmi.workflows.resettle import longer_layout, resettle

RETRIES = 1  # of an attempt that was lost to the machine
FAILURES_WITH_NO_SUCCESS = 4
FAILURES_IN_A_ROW = 12


class Dispatcher:
    def __init__(self, store: Store, executor: Executor, slots: int) -> None:
        self.runs = {run.id: run for run in store.runs()}
        self.pace = Pace(slots)
        self.running: dict[Future[Any], tuple[Attempt, float]] = {}
        self._store, self._executor, self._slots = store, executor, slots
        self._waiting: deque[Run] = deque()
        self._losses: Counter[int] = Counter()
        self._failures: list[Attempt] = []  # since the last success
        self._halt: BaseException | None = None
        self._longer_layout = longer_layout(store, self.runs.values())

    @property
    def busy(self) -> int:
        return len(self.running) + len(self._waiting)

    @property
    def has_room(self) -> bool:
        return self.busy < self._slots and not self.halting and not self.outgrown

    @property
    def outgrown(self) -> bool:
        """The campaign's times have proved too short. Nothing more starts before `resettle`."""
        return self._longer_layout is not None

    def resettle(self) -> None:
        """Move to the longer times, once nothing is running. Nobody may be reading the runs."""
        if self._longer_layout and not self.busy:
            resettle(self._store, self._longer_layout)
            self._longer_layout = None
            self.runs |= {run.id: run for run in self._store.runs()}

    @property
    def halting(self) -> bool:
        return self._halt is not None or self._failing()

    def halt(self, error: BaseException) -> None:
        """Start nothing more, and raise the error once the running simulations have ended."""
        self._halt = error

    def start(self, run: Run) -> None:
        """Take on a pending run, new or left by an earlier driver."""
        self.runs[run.id] = run
        for attempt in self._store.attempts(run.id)[-1:]:
            if adopted := self._executor.reattach(attempt):
                self.running[adopted] = attempt, time.monotonic()
                return
        self._waiting.append(run)
        self._fill()

    def collect(self) -> None:
        """Note the attempts that have ended. An error is raised only once nothing is running."""
        for future in [future for future in self.running if future.done()]:
            self._settle(*self.running.pop(future), future.exception())
        self._fill()
        if self.running and self.halting and isinstance(self._executor, Queueing):
            self._recall(self._executor)
        if not self.running and self.halting:
            raise self._halt or self._all_failed()

    def _recall(self, executor: Queueing) -> None:
        """Jobs that still wait in a queue would fail like the rest, unless a running one yet succeeds."""
        if self._failing() and not any(attempt.started for attempt, _ in self.running.values()):
            self._halt = self._halt or self._all_failed()
            executor.recall()

    def _fill(self) -> None:
        while self._waiting and len(self.running) < self._slots and not self._halt:
            # It may have ended just as its driver died.
            run = self._store.run(self._waiting.popleft().id)
            self.runs[run.id] = run
            if run.state is State.PENDING:
                attempt = self._unread_attempt(run) or self._store.new_attempt(run.id)
                self.running[self._executor.submit(attempt)] = attempt, time.monotonic()

    def _unread_attempt(self, run: Run) -> Attempt | None:
        """Where only the reading was cut short, the simulation is not repeated."""
        last = self._store.attempts(run.id)[-1:]
        return next((a for a in last if (raw := a.raw_output) and raw.is_intact()), None)

    def _settle(self, attempt: Attempt, started: float, error: BaseException | None) -> None:
        run = self.runs[attempt.run_id] = self._store.run(attempt.run_id)
        if run.state is State.COMPLETED:
            self.pace.runs.append(time.monotonic() - started)
            self._failures.clear()
            if self._store.uncropped(run.id).exists():
                self._longer_layout = longer_layout(self._store, self.runs.values())
        elif run.state is State.FAILED:
            self._failures.append(attempt)
        elif isinstance(error, NeverStarted):
            self._halt = self._halt or error
            if self._store.withdraw(attempt) is None:
                del self.runs[run.id]
        elif isinstance(error, ActiveRmiError):
            self._halt = error
        elif self._losses[run.id] < RETRIES:
            self._losses[run.id] += 1
            self._waiting.append(run)
        else:
            self._halt = ActiveRmiError(
                f"Run {run.id} was lost twice, with neither a result nor a failure. Check the disk, "
                f"memory and machines, then run the same command again.\n{error or ''}{_evidence(attempt)}"
            )

    def _failing(self) -> bool:
        if len(self._failures) < FAILURES_WITH_NO_SUCCESS:
            return False
        proven = any(run.state is State.COMPLETED for run in self.runs.values())
        return not proven or len(self._failures) >= FAILURES_IN_A_ROW

    def _all_failed(self) -> ActiveRmiError:
        last = self._failures[-1]
        return ActiveRmiError(
            f"Halted, since the last {len(self._failures)} simulations all failed. The rest of the budget is "
            f"kept: mend the cause and run the same command again.\n{describe_failure(last)}"
        )


def describe_failure(attempt: Attempt) -> str:
    reason = attempt.failure or "it ended with neither a result nor a reason"
    return f"Run {attempt.run_id} failed: {reason}{_evidence(attempt)}"


def _evidence(attempt: Attempt) -> str:
    tail = attempt.error_tail()
    return f"\nIts folder is {attempt.folder}" + (f"\nThe end of its error output:\n{tail}" if tail else "")
