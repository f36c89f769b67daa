"""Takes runs through their attempts: start, adopt, retry, and halt when all of them fail."""

import time
from collections import defaultdict, deque
from collections.abc import Collection, Iterable
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any

from active_rmi.data.run import Run, State
from active_rmi.errors import ActiveRmiError
from active_rmi.executors import Elastic, Executor, NeverStarted, Queueing
from active_rmi.executors.background import in_background
from active_rmi.io.atomic import read_json
from active_rmi.store import Attempt, Store
from active_rmi.store.attempt import UNFIT_FILE
from active_rmi.store.catalog import DamagedResult, arrange
from active_rmi.store.presence import who_is_present
from active_rmi.store.repair import is_damaged, set_result_aside
from active_rmi.workflows.loop.pace import RECENT_RUNS, Pace
from active_rmi.workflows.loop.tally import Tally

RETRIES = 1  # of an attempt that was lost to the machine
MISDIRECTED_SHARE = 0.25  # of a loss, for an attempt on Ray that never began
FAILURES_WITH_NO_SUCCESS = 4
FAILURES_IN_A_ROW = 12
STORING_POLL_SECONDS = 0.1


class Dispatcher:
    def __init__(self, store: Store, executor: Executor, slots: int) -> None:
        self._slots, self._elastic = slots, executor if isinstance(executor, Elastic) else None
        self._layouts = store.own_layouts()
        self._unfit = store.review(self._layouts)
        self.runs, self.pace = Tally(store.runs()), Pace(self.slots)
        self.running: dict[Future[Any], tuple[Attempt, float]] = {}
        self.ended = 0  # runs, under this dispatcher
        self._store, self._executor = store, executor
        self._queue = executor if isinstance(executor, Queueing) else None
        self._waiting: deque[Run] = deque()
        self._storing: set[Future[Any]] = set()  # those of `running` that only wait for an earlier attempt
        self._losses: dict[int, float] = defaultdict(float)
        self._failures: list[Attempt] = []  # since the last success
        self._unstored: list[Attempt] = []
        self._halt: BaseException | None = None
        self._draining = False
        for run in [run for run in self.runs if run.file and not run.external][-RECENT_RUNS:]:
            for attempt in store.attempts(run.id)[-1:]:
                self.pace.note(attempt)

    @property
    def slots(self) -> int:
        return self._elastic.slots if self._elastic else self._slots

    @property
    def busy(self) -> int:
        return len(self.running) + len(self._waiting) * (not self._draining)

    @property
    def has_room(self) -> bool:
        return self.busy < self.slots and not (self.halting or self._draining)

    @property
    def outlives_driver(self) -> bool:
        return self._queue is not None

    @property
    def halting(self) -> bool:
        return self._halt is not None or self._failing()

    def halt(self, error: BaseException) -> None:
        """Start nothing more, and have `raise_if_halted` raise the error."""
        self._halt = error

    def raise_if_halted(self, *, at_once: bool = False) -> None:
        """By default, only once the running simulations have ended."""
        if self.halting and (at_once or not self.running):
            raise self._halt or self._all_failed()

    def drain(self) -> None:
        """Start nothing more, and take back what waits in a queue."""
        self._draining = True
        if self._queue:
            self._queue.recall()

    def resume(self) -> None:
        """Take on the runs that an earlier driver left."""
        for run in [run for run in self.runs if run.state is State.PENDING and not run.external]:
            self.start(run)

    def start(self, run: Run) -> None:
        """Take on a pending run, new or left by an earlier driver."""
        self.runs.note(run)
        for attempt in self._store.attempts(run.id)[-1:]:
            if adopted := self._executor.reattach(attempt):
                self.running[adopted] = attempt, time.monotonic()
                return
        self._waiting.append(run)
        self.refill()

    def recover(self, suspects: Iterable[int], damaged: Collection[Path]) -> bool:
        """Make again those of these runs whose results have been damaged or deleted. True if any has."""
        lost = []
        for run_id in suspects:
            if self.runs.state(run_id) is State.COMPLETED:
                run = self._store.run(run_id)
                if run.file and run.file in damaged and is_damaged(run.file):  # a second opinion
                    set_result_aside(run)
                lost += [run] * (self.runs.note(self._store.run(run_id)).state is State.PENDING)
        for run in lost:
            if not run.external:
                self._retry(run, "The second time, its result was damaged.")
        return bool(lost)

    def collect(self) -> None:
        """Note the attempts that have ended."""
        for future in [future for future in self.running if future.done()]:
            self._settle(future)
        # Jobs that still wait in a queue would fail like the rest, unless a running one yet succeeds.
        failing = self.running and self._failing()
        if self._queue and failing and not any(attempt.started for attempt, _ in self.running.values()):
            self._halt = self._halt or self._all_failed()
            self._queue.recall()

    def refill(self) -> None:
        """Give free slots to the runs that wait for another attempt."""
        while self._waiting and len(self.running) < self.slots and not (self._halt or self._draining):
            run_id = self._waiting.popleft().id
            last = next(reversed(self._store.attempts(run_id)), None)
            if last and who_is_present(last.storing_file):
                self._storing.add(stored := in_background(_wait_until_stored, last))
                self.running[stored] = last, time.monotonic()
            elif self.runs.note(self._store.run(run_id)).state is State.PENDING:  # it may have just ended
                self._submit(last if last and _is_simulated(last) else self._store.new_attempt(run_id))

    def _submit(self, attempt: Attempt) -> None:
        try:
            if attempt.is_rescued:
                attempt.fetch_rescue()
        except OSError:
            self._halt_unstored(attempt)
        else:
            self.running[self._executor.submit(attempt)] = attempt, time.monotonic()

    def _halt_unstored(self, attempt: Attempt) -> None:
        self._unstored.append(attempt)
        self._halt = ActiveRmiError(
            f"{' '.join(map(_describe_unstored, self._unstored))} Make room on the disk of "
            f"{attempt.campaign} if it is full, and run the same command again.{_evidence(attempt)}"
        )

    def _settle(self, future: Future[Any]) -> None:
        (attempt, started), error = self.running.pop(future), future.exception()
        only_waited = future in self._storing
        self._storing.discard(future)
        self._review(attempt.run_id)
        run = self.runs.note(self._store.run(attempt.run_id))
        self.ended += run.state is not State.PENDING
        if run.state is State.COMPLETED:
            self.pace.runs.append(time.monotonic() - started)
            self.pace.note(attempt)
            self._failures.clear()
        elif run.state is State.FAILED:
            self._failures.append(attempt)
        elif only_waited:
            self._waiting.append(run)
        elif isinstance(error, NeverStarted):
            self._halt = self._halt or (None if self._draining else error)
            if self._store.withdraw(attempt) is None:
                self.runs.forget(run.id)
        elif isinstance(error, ActiveRmiError):
            self._halt = error
        elif attempt.is_rescued or attempt.disk_is_full:
            self._halt_unstored(attempt)
        elif attempt.change:
            self._halt = self._halt or ActiveRmiError(
                f"Halted, since the simulator is no longer that of the earlier runs: {attempt.change} "
                "No budget was lost. Undo the change and run the same command again, or add --accept-changes."
            )
        else:
            # For some seconds after a node has died, work is still sent there.
            share = MISDIRECTED_SHARE if self._elastic and attempt.started is None else 1
            self._retry(run, f"{error or ''}{_evidence(attempt)}", share)

    def _retry(self, run: Run, evidence: str, share: float = 1) -> None:
        self._losses[run.id] += share
        if self._losses[run.id] < RETRIES + 1:
            self._waiting.append(run)
        else:
            self._halt = ActiveRmiError(
                f"Run {run.id} was lost twice, with neither a result nor a failure. Check the disk, "
                f"memory and machines, then run the same command again.\n{evidence}"
            )

    def _review(self, run_id: int) -> None:
        """A new result may not fit the others, or may show that it was they that stopped early."""
        with suppress(FileNotFoundError, DamagedResult):
            self._layouts[run_id] = self._store.catalog.header(self._store.result(run_id))[0]
            if arrange(self._layouts, self._store.config.output)[1] != self._unfit:
                was, self._unfit = self._unfit, self._store.review(self._layouts)
                for changed in was.keys() ^ self._unfit.keys():
                    self.runs.note(self._store.run(changed))

    def _failing(self) -> bool:
        proven = self.runs.states[State.COMPLETED]
        return len(self._failures) >= (FAILURES_IN_A_ROW if proven else FAILURES_WITH_NO_SUCCESS)

    def _all_failed(self) -> ActiveRmiError:
        last = self._failures[-1]
        return ActiveRmiError(
            f"Halted, since the last {len(self._failures)} simulations all failed. The rest of the budget is "
            f"kept: mend the cause and run the same command again.\n{describe_failure(last)}"
        )


def describe_failure(attempt: Attempt) -> str:
    unfit = read_json(attempt.folder.parent / UNFIT_FILE)
    reason = attempt.failure or unfit or "it ended with neither a result nor a reason"
    return f"Run {attempt.run_id} failed: {reason}{_evidence(attempt)}"


def _is_simulated(attempt: Attempt) -> bool:
    """Where only the reading or the storing was cut short, the simulation is not repeated."""
    return attempt.is_rescued or bool((raw := attempt.raw_output) and raw.is_intact())


def _wait_until_stored(attempt: Attempt) -> None:
    while who_is_present(attempt.storing_file):
        time.sleep(STORING_POLL_SECONDS)


def _describe_unstored(attempt: Attempt) -> str:
    if attempt.rescue_file:
        fate = f"Its result waits in {attempt.rescue_file}."
    elif note := read_json(attempt.rescue_note):
        fate = (
            f"Its result was saved on {note['host']} as {' or '.join(note['places'])}, and cannot be seen "
            f"from here. Copy it to {attempt.fetched_rescue}, or delete {attempt.rescue_note} to have it "
            "simulated again."
        )
    elif _is_simulated(attempt):
        fate = "Its output is kept, and will be read again."
    else:
        fate = "It left no result, and will be simulated again at no cost to the budget."
    return f"Run {attempt.run_id} could not be stored. {fate}"


def _evidence(attempt: Attempt) -> str:
    tail = attempt.error_tail()
    return f"\nIts folder is {attempt.folder}" + (f"\nThe end of its error output:\n{tail}" if tail else "")
