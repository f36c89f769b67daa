"""Runs everything on this machine, without Ray."""

import ctypes
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from queue import SimpleQueue
from typing import Any

from active_rmi.config import Execution
from active_rmi.executors.gpus import slot_environments
from active_rmi.executors.slot import Slot
from active_rmi.store import Attempt

UNWINDING_SECONDS = 2
LEARNER_THREAD = "learner"


class LocalExecutor:
    def __init__(self, execution: Execution) -> None:
        self._slots = [Slot(execution.cores, devices) for devices in slot_environments(execution)]
        self._idle: SimpleQueue[Slot] = SimpleQueue()
        for slot in self._slots:
            self._idle.put(slot)
        self._threads = ThreadPoolExecutor(len(self._slots))

    def submit(self, attempt: Attempt) -> Future[None]:
        return self._threads.submit(self._run, attempt)

    def reattach(self, attempt: Attempt) -> None:
        """A local attempt ends with its driver."""

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for slot in self._slots:
            slot.hang_up()
        for slot in self._slots:
            slot.close()

    def _run(self, attempt: Attempt) -> None:
        slot = self._idle.get()
        try:
            slot.run(attempt)
        finally:
            self._idle.put(slot)


class ThreadHost:
    """Keeps an object in a thread of the driver."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, LEARNER_THREAD)
        self._serving: int | None = None  # the thread's id, while the object is being called
        self._calls: list[Future[Any]] = []

    def host(self, build: Callable[..., Any], *arguments: Any) -> Callable[..., Future[Any]]:
        built = self._thread.submit(build, *arguments)

        def call(*request: Any) -> Future[Any]:
            self._calls = [self._thread.submit(self._serve, built, request)]
            return self._calls[0]

        return call

    def close(self) -> None:
        """A call in progress is interrupted, as Ctrl-C would. Building, which imports libraries, is not."""
        self._thread.shutdown(wait=False, cancel_futures=True)
        if (serving := self._serving) is not None:
            ctypes.pythonapi.PyThreadState_SetAsyncExc(
                ctypes.c_ulong(serving), ctypes.py_object(KeyboardInterrupt)
            )
            wait(self._calls, UNWINDING_SECONDS)

    def _serve(self, built: Future[Any], request: tuple[Any, ...]) -> Any:
        try:
            self._serving = threading.get_ident()
            return built.result()(*request)
        finally:
            self._serving = None
