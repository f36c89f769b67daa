"""Simulations as Ray tasks, and the learner as an actor."""

import logging
import os
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError, wait
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass
from functools import cache
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

from active_rmi.config import Execution
from active_rmi.config.execution import MAX_WORKERS
from active_rmi.errors import ActiveRmiError, InputError
from active_rmi.executors.background import in_background
from active_rmi.executors.gpus import CUDA, HIP
from active_rmi.executors.ray.runtime import GATHERING_SECONDS, join, start
from active_rmi.executors.slot import Slot
from active_rmi.store import Attempt

OPENING_SECONDS = 1.0  # a worker that stays busy this long leaves the next slot to another worker
WATCH_SECONDS = 2.0  # between looks at which of a cluster's nodes are alive

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Needs:
    num_cpus: int
    num_gpus: int

    def room_on(self, nodes: list[dict[str, Any]]) -> int:
        """How many such pieces of work these nodes can hold at once."""
        wanted = {kind: count for kind, count in (("CPU", self.num_cpus), ("GPU", self.num_gpus)) if count}
        return sum(
            int(min((node["Resources"].get(kind, 0) // count for kind, count in wanted.items()), default=1))
            for node in nodes
        )


class RayExecutor:
    """Simulations are tasks and the learner is an actor, on a private Ray or on the user's cluster."""

    def __init__(self, execution: Execution, machine_gpus: int | None = None) -> None:
        self._execution, self._needs = execution, Needs(execution.cores, execution.gpus)
        self._path = [str(Path(entry).resolve()) for entry in sys.path]
        self._awaited: dict[Future[Any], Needs] = {}
        self._closed = threading.Event()
        with ExitStack() as stack:
            if execution.cluster:
                self._ray = join(execution.cluster, execution.nodes, stack)
            else:
                self._ray = start(execution.slots * execution.cores, machine_gpus, stack)
            self._remote_call = self._ray.remote(_with_path)
            self.slots = self._count_slots()
            if execution.cluster:
                stack.callback(in_background(self._watch_nodes).exception)  # which waits for its end
            stack.callback(self._closed.set)
            self._cleanup = stack.pop_all()

    def submit(self, attempt: Attempt) -> Future[Any]:
        return self.call(_simulate, attempt, self._execution.cores)

    def open_slots(self) -> None:
        """Start the workers' supervisors now, while the learner loads, and not when the first runs wait."""
        for _ in range(self.slots):
            self.call(_open_slot, self._execution.cores)

    def reattach(self, attempt: Attempt) -> None:
        """Ray's tasks end with their driver."""

    def call(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        """Run a function with one simulation's resources."""
        return self._task(self._needs, function, arguments)

    def on_every_node(self, function: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
        """What the function returns on each node, or else the error, by the node's name."""
        calls = {
            f"{node['NodeManagerHostname']} (node {node['NodeID'][:8]})": self._task(
                Needs(0, 0), function, arguments, label_selector={"ray.io/node-id": node["NodeID"]}
            )
            for node in self._nodes()
        }
        wait(calls.values(), GATHERING_SECONDS)
        return {
            name: (call.exception() or call.result()) if call.done() else "it does not answer"
            for name, call in calls.items()
        }

    def host(self, build: Callable[..., Any], *arguments: Any) -> Callable[..., Future[Any]]:
        """An actor that dies is built again: whenever a node was lost, and otherwise once for each call."""

        @cache
        def placed() -> tuple[Any, Needs, set[str]]:
            nodes = self._nodes()
            spare = Needs(0, 1).room_on(nodes) > self.slots * self._needs.num_gpus
            # It asks for no CPU, which is only book-keeping, so that it never waits for a slot.
            needs = Needs(0, int(spare and self._execution.device != "cpu"))
            actor = self._ray.remote(**asdict(needs))(_Hosted).remote(self._path, build, *arguments)
            return actor, needs, _ids(nodes)

        def ask(request: tuple[Any, ...]) -> Any:
            deaths = 0
            while True:
                actor, needs, nodes = placed()
                try:
                    result, warnings = self._unwrapped(actor.call.remote(*request), needs).result()
                    for warning in warnings:
                        log.warning(warning)
                    return result
                except (self._ray.exceptions.RayActorError, _Unplaceable) as error:
                    if self._closed.is_set():
                        raise
                    placed.cache_clear()
                    deaths += nodes <= _ids(self._nodes())
                    if deaths > 1:
                        raise ActiveRmiError(
                            "The learner's process died twice. Check the memory and machines, then run the "
                            f"same command again.\n{error}"
                        ) from error

        placed()
        return lambda *request: in_background(ask, request)

    def close(self) -> None:
        self._cleanup.close()

    def _nodes(self) -> list[dict[str, Any]]:
        return [node for node in self._ray.nodes() if node["Alive"]]

    def _count_slots(self) -> int:
        execution, nodes = self._execution, self._nodes()
        room = self._needs.room_on(nodes)
        if not execution.cluster and room < execution.slots:
            raise InputError(
                f"{execution.slots} workers need {execution.slots * execution.gpus} GPUs, which this "
                "machine does not have. Lower --workers or execution.gpus."
            )
        if not room:
            cores, gpus = (max(node["Resources"].get(kind, 0) for node in nodes) for kind in ("CPU", "GPU"))
            raise InputError(
                f"No node of the Ray cluster at {execution.cluster} has the {execution.cores} cores and "
                f"{execution.gpus} GPUs that one simulation needs: the most on any are "
                f"{cores:g} and {gpus:g}. Lower execution.cores or execution.gpus."
            )
        return self._slots_on(nodes)

    def _slots_on(self, nodes: list[dict[str, Any]]) -> int:
        return max(1, min(self._needs.room_on(nodes), self._execution.workers or MAX_WORKERS))

    def _watch_nodes(self) -> None:
        """Follow the cluster's size. Ray would keep work waiting for ever that no node is left to hold."""
        while not self._closed.wait(WATCH_SECONDS):
            nodes = self._nodes()
            self.slots = self._slots_on(nodes)
            for future, needs in list(self._awaited.items()):
                if not needs.room_on(nodes):
                    with suppress(InvalidStateError):
                        future.set_exception(
                            _Unplaceable(
                                f"The cluster has no node left with {needs.num_cpus} cores and "
                                f"{needs.num_gpus} GPUs. Add one, and run the same command again."
                            )
                        )

    def _task(
        self, needs: Needs, function: Callable[..., Any], arguments: tuple[Any, ...], **options: Any
    ) -> Future[Any]:
        # Ray would silently rerun a task whose worker died. Retries are the loop's to count.
        task = self._remote_call.options(max_retries=0, **asdict(needs), **options)
        return self._unwrapped(task.remote(self._path, function, *arguments), needs)

    def _unwrapped(self, reference: Any, needs: Needs) -> Future[Any]:
        """A future that raises the work's own error, and not Ray's wrapper round it."""
        future: Future[Any] = Future()
        self._awaited[future] = needs
        future.add_done_callback(self._awaited.pop)

        def relay(done: Future[Any]) -> None:
            error = done.exception()
            with suppress(InvalidStateError):  # it has been given up as unplaceable
                if error is None:
                    future.set_result(done.result())
                else:
                    cause = getattr(error, "cause", None)
                    future.set_exception(cause if isinstance(cause, ActiveRmiError | OSError) else error)

        reference.future().add_done_callback(relay)
        return future


class _Unplaceable(ActiveRmiError):
    """No node that is left could hold the work."""


class _Hosted:
    def __init__(self, path: list[str], build: Callable[..., Any], *arguments: Any) -> None:
        # At the first call, which can report an error.
        self._build = cache(lambda: _with_path(path, build, *arguments))
        self._log = BufferingHandler(sys.maxsize)
        logging.getLogger("active_rmi").addHandler(self._log)

    def call(self, *request: Any) -> tuple[Any, list[str]]:
        """The result, and the warnings on the way to it, which nobody would see in an actor's log."""
        result = self._build()(*request)
        warnings = [record.getMessage() for record in self._log.buffer]
        self._log.flush()
        return result, warnings


def _ids(nodes: list[dict[str, Any]]) -> set[str]:
    return {node["NodeID"] for node in nodes}


def _with_path(path: list[str], function: Callable[..., Any], *arguments: Any) -> Any:
    """Let a worker import whatever its driver can."""
    sys.path.extend(entry for entry in path if entry not in sys.path)
    return function(*arguments)


@cache
def _slot(cores: int, *devices: str | None) -> Slot:
    """One for each set of GPUs: Ray may give a worker others, and a supervisor keeps its first."""
    return Slot(cores)


def _own_slot(cores: int) -> Slot:
    return _slot(cores, os.environ.get(CUDA), os.environ.get(HIP))


def _open_slot(cores: int) -> None:
    _own_slot(cores)
    time.sleep(OPENING_SECONDS)


def _simulate(attempt: Attempt, cores: int) -> None:
    _own_slot(cores).run(attempt)
