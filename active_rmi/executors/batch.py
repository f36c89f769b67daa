"""One batch job for each run. This holds all that schedulers share; a `Scheduler` holds the rest.

A job is known by a unique name, which is recorded before it is submitted. The run's own files say how it
went. The queue only says whether to go on waiting, and a query that fails says nothing.
"""

import logging
import secrets
import shlex
import threading
import time
from collections.abc import Collection, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Protocol

from active_rmi.config import Execution
from active_rmi.data.run import State
from active_rmi.errors import ActiveRmiError, InputError
from active_rmi.executors import NeverStarted
from active_rmi.executors.slot import SUPERVISOR_COMMAND, thread_limits
from active_rmi.io.atomic import publishing, read_json, write_json
from active_rmi.store import Attempt, Store

LOOK_SECONDS = 1.0  # between looks at the runs' own files
LONGEST_WAIT_SECONDS = 300
QUERIES_TO_BELIEVE_GONE = 2  # a shared file system may show a result some time after its job has ended
QUERIES_AFTER_SUCCESS = 6
POLLS_IN_TRANSIT = 3  # how long a submission whose end nobody saw may take to appear

log = logging.getLogger(__name__)


class Unavailable(Exception):
    """The scheduler cannot do it now, and may later. The message is its own."""


@dataclass(frozen=True)
class JobState:
    live: bool
    succeeded: bool = False
    fault: str | None = None  # why it ended, if the run is to blame and would end so again
    stuck: str | None = None  # why it waits, if it would wait for ever


class Scheduler(Protocol):
    def directives(self, timeout: float | None) -> list[str]:
        """The lines at the head of a job script that ask for one run's resources."""

    def submission(self, name: str, attempt: Attempt) -> list[str]:
        """The command that submits the attempt's `job.sh`."""

    def submit(self, command: list[str]) -> None:
        """Raise Unavailable if it is worth trying again, and NeverStarted if it is not."""

    def try_out(self, script: str) -> None:
        """Raise as `submit` would, and submit nothing."""

    def query(self) -> Mapping[str, JobState]:
        """All of the user's jobs by name, in one request. Raise Unavailable if that fails."""

    def cancel(self, names: Collection[str], *, waiting_only: bool = False) -> None: ...


@dataclass
class _Job:
    attempt: Attempt
    name: str
    submitted: bool
    in_transit_until: float = 0.0
    future: Future[None] = field(default_factory=Future)
    misses: int = 0
    has_outcome: bool = False
    recalled: bool = False


class _Backoff:
    """Spaces out one kind of request, the more the longer it has been failing."""

    def __init__(self, seconds: float) -> None:
        self._seconds = self._wait = seconds
        self._next = 0.0
        self.failing = False

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._next

    def rest(self, *, failed: bool) -> None:
        self.failing = failed
        self._wait = (
            min(2 * self._wait, max(self._seconds, LONGEST_WAIT_SECONDS)) if failed else self._seconds
        )
        self._next = time.monotonic() + self._wait


class BatchExecutor:
    """One thread does all the talking to the scheduler, so the loop never waits for it."""

    def __init__(self, execution: Execution, scheduler: Scheduler) -> None:
        self.scheduler = scheduler
        self._execution = execution
        self._jobs: dict[str, _Job] = {}
        self._queries, self._submissions = _Backoff(execution.poll), _Backoff(execution.poll)
        self._in_doubt: _Job | None = None  # its submission failed, but may have gone through
        self._refusal: NeverStarted | None = None
        self._said: set[str] = set()
        self._recalling, self._closed = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def script(self, attempt: Attempt, timeout: float | None) -> str:
        limits = " ".join(f"{name}={value}" for name, value in thread_limits(self._execution.cores).items())
        supervisor = shlex.join([*SUPERVISOR_COMMAND, str(attempt.folder)])
        head = ["#!/bin/bash", *self.scheduler.directives(timeout), "set -e", f"export {limits}"]
        return "\n".join([*head, *self._execution.setup, f"exec {supervisor}", ""])

    def try_out(self, script: str) -> str | None:
        """Why the queue would not take this job just now. A lasting refusal is an InputError."""
        try:
            self.scheduler.try_out(script)
        except Unavailable as error:
            return str(error)
        except NeverStarted as error:
            raise InputError(str(error)) from error
        return None

    def submit(self, attempt: Attempt) -> Future[None]:
        return self._watch(_Job(attempt, f"rmi-{attempt.run_id}-{secrets.token_hex(4)}", submitted=False))

    def reattach(self, attempt: Attempt) -> Future[None] | None:
        record = read_json(attempt.job_file)
        if record is None:
            return None
        grace = 0 if record["accepted"] else POLLS_IN_TRANSIT * self._execution.poll
        return self._watch(_Job(attempt, record["name"], True, time.monotonic() + grace))

    def recall(self) -> None:
        self._recalling.set()

    def cancel(self, attempts: Collection[Attempt]) -> None:
        try:
            self.scheduler.cancel([read_json(attempt.job_file)["name"] for attempt in attempts])
        except Unavailable as error:
            raise ActiveRmiError(f"The jobs could not be cancelled: {error}") from error
        for attempt in attempts:
            attempt.job_file.unlink()

    def close(self) -> None:
        """Jobs live on, for the next driver to adopt."""
        self._closed.set()
        self._thread.join(5)
        if live := sum(job.submitted for job in list(self._jobs.values())):
            log.warning(f"{live} jobs stay in the queue. `loop` adopts them, and `cancel` ends them.")

    def tend(self) -> None:
        """Do whatever is due."""
        self._look_at_files()
        self._recall_waiting()
        self._ask_the_queue()
        self._submit_waiting()

    def _watch(self, job: _Job) -> Future[None]:
        self._jobs[job.name] = job
        return job.future

    def _serve(self) -> None:
        while not self._closed.wait(min(LOOK_SECONDS, self._execution.poll) / 2):
            try:
                self.tend()
            except Exception as error:  # such as a full disk. The jobs stay on record, to be adopted.
                for name in list(self._jobs):
                    self._jobs.pop(name).future.set_exception(ActiveRmiError(f"Cannot follow jobs: {error}"))

    def _look_at_files(self) -> None:
        for job in list(self._jobs.values()):
            if job.has_outcome:  # since the last look, which has given its supervisor time to clear up
                self._end(job)
            elif job.submitted:
                job.has_outcome = _has_outcome(job.attempt)

    def _recall_waiting(self) -> None:
        waiting = [job for job in list(self._jobs.values()) if not (job.recalled or job.attempt.started)]
        if not (self._recalling.is_set() and waiting and self._queries.due):
            return
        try:
            self.scheduler.cancel([job.name for job in waiting], waiting_only=True)
        except Unavailable as error:
            self._say(f"Waiting jobs could not be taken back: {error}")
            return
        for job in waiting:
            job.recalled = True

    def _ask_the_queue(self) -> None:
        jobs = [job for job in list(self._jobs.values()) if job.submitted or job is self._in_doubt]
        if not (jobs and self._queries.due):
            return
        try:
            states = self.scheduler.query()
        except Unavailable as error:
            self._say(f"The queue cannot be read, so its jobs count as live: {error}")
            self._queries.rest(failed=True)
            return
        self._queries.rest(failed=False)
        self._in_doubt = None
        for job in jobs:
            job.submitted |= job.name in states
            if job.submitted and (job.name in states or time.monotonic() >= job.in_transit_until):
                self._note(job, states.get(job.name, JobState(live=False)))

    def _note(self, job: _Job, state: JobState) -> None:
        job.misses = 0 if state.live else job.misses + 1
        if state.stuck:
            self._say(f"A job cannot start as it is: {state.stuck}. Mend that, or end it with `cancel`.")
        if job.misses >= (QUERIES_AFTER_SUCCESS if state.succeeded else QUERIES_TO_BELIEVE_GONE):
            if state.fault and not _has_outcome(job.attempt):
                job.attempt.fail(state.fault)
            self._end(job, NeverStarted("recalled") if job.recalled and not job.attempt.started else None)

    def _submit_waiting(self) -> None:
        for job in list(self._jobs.values()):
            if job.submitted or job is self._in_doubt or self._closed.is_set():
                continue
            if self._refusal or job.recalled:
                self._end(job, self._refusal or NeverStarted("recalled"))
            elif not self._in_doubt and (self._submissions.due or not self._submissions.failing):
                self._submit(job)

    def _submit(self, job: _Job) -> None:
        settings = Store(job.attempt.campaign).config.simulator
        with publishing(job.attempt.folder / "job.sh") as draft:
            draft.write_text(
                self.script(job.attempt, settings.timeout if settings else None), encoding="utf-8"
            )
        write_json(job.attempt.job_file, {"name": job.name, "accepted": False})
        try:
            self.scheduler.submit(self.scheduler.submission(job.name, job.attempt))
        except Unavailable as error:
            self._say(f"Waiting until the queue takes more jobs: {error}")
            self._submissions.rest(failed=True)
            self._in_doubt = job
        except NeverStarted as error:
            self._refusal = error
            self._end(job, error)
        else:
            self._submissions.rest(failed=False)
            job.submitted = True
            write_json(job.attempt.job_file, {"name": job.name, "accepted": True})

    def _end(self, job: _Job, error: Exception | None = None) -> None:
        job.attempt.job_file.unlink(missing_ok=True)
        del self._jobs[job.name]
        if error:
            job.future.set_exception(error)
        else:
            job.future.set_result(None)

    def _say(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            log.warning(message)


def _has_outcome(attempt: Attempt) -> bool:
    return Store(attempt.campaign).run(attempt.run_id).state is not State.PENDING
