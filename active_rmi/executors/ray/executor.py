"""Simulations as Ray tasks, and the learner as an actor."""

import os
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack
from functools import cache
from typing import Any

from active_rmi.config import Execution
from active_rmi.errors import ActiveRmiError, InputError
from active_rmi.executors.ray.runtime import start
from active_rmi.executors.slot import Slot
from active_rmi.store import Attempt

OPENING_SECONDS = 1.0  # a worker that stays busy this long leaves the next slot to another worker


class RayExecutor:
    """Simulations are tasks and the learner is an actor, each with CPUs and GPUs of its own."""

    def __init__(self, execution: Execution, machine_gpus: int | None = None) -> None:
        self._execution = execution
        with ExitStack() as stack:
            # Ray's CPUs are only book-keeping. The learner has its own, so it never waits for a slot.
            cpus = execution.slots * execution.cores + 1
            self._ray = start(cpus, machine_gpus, stack)
            self._spare_gpus = self._ray.cluster_resources().get("GPU", 0) - execution.slots * execution.gpus
            if self._spare_gpus < 0:
                raise InputError(
                    f"{execution.slots} workers need {execution.slots * execution.gpus} GPUs, which this "
                    "machine does not have. Lower --workers or execution.gpus."
                )
            self._cleanup = stack.pop_all()

    def submit(self, attempt: Attempt) -> Future[Any]:
        return self.call(_simulate, attempt, self._execution.cores)

    def open_slots(self) -> None:
        """Start the workers' supervisors now, while the learner loads, and not when the first runs wait."""
        for _ in range(self._execution.slots):
            self.call(_open_slot, self._execution.cores)

    def reattach(self, attempt: Attempt) -> None:
        """An embedded Ray's tasks end with their driver."""

    def call(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        """Run a function with one simulation's resources."""
        resources = {"num_cpus": self._execution.cores, "num_gpus": self._execution.gpus}
        # Ray would silently rerun a task whose worker died. Retries are the loop's to count.
        task = self._ray.remote(max_retries=0, **resources)(function)
        return self._unwrapped(task.remote(*arguments))

    def host(self, build: Callable[..., Any], *arguments: Any) -> Callable[..., Future[Any]]:
        resources = {"num_cpus": 1, "num_gpus": int(self._spare_gpus >= 1)}
        actor = self._ray.remote(max_restarts=1, max_task_retries=1, **resources)(_Hosted).remote(
            build, *arguments
        )
        return lambda *request: self._unwrapped(actor.call.remote(*request))

    def close(self) -> None:
        self._cleanup.close()

    def _unwrapped(self, reference: Any) -> Future[Any]:
        """A future that raises the work's own error, and not Ray's wrapper round it."""
        future: Future[Any] = Future()

        def relay(done: Future[Any]) -> None:
            error = done.exception()
            if error is None:
                future.set_result(done.result())
            else:
                cause = getattr(error, "cause", None)
                future.set_exception(cause if isinstance(cause, ActiveRmiError) else error)

        reference.future().add_done_callback(relay)
        return future


class _Hosted:
    def __init__(self, build: Callable[..., Any], *arguments: Any) -> None:
        self._build = cache(lambda: build(*arguments))  # at the first call, which can report an error

    def call(self, *request: Any) -> Any:
        return self._build()(*request)


@cache
def _slot(cores: int, devices: str | None) -> Slot:
    return Slot(cores)


def _own_slot(cores: int) -> Slot:
    return _slot(cores, os.environ.get("CUDA_VISIBLE_DEVICES"))


def _open_slot(cores: int) -> None:
    _own_slot(cores)
    time.sleep(OPENING_SECONDS)


def _simulate(attempt: Attempt, cores: int) -> None:
    _own_slot(cores).run(attempt)
