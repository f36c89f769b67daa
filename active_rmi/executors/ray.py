"""An embedded Ray that stays on loopback and contacts nothing outside. No other module imports Ray."""

import logging
import os
import re
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack
from functools import cache
from typing import Any

import psutil

from active_rmi.config import Execution
from active_rmi.errors import ActiveRmiError, InputError
from active_rmi.executors.slot import Slot
from active_rmi.store import Attempt

OBJECT_STORE_BYTES = 100_000_000  # fields travel by file, so only small records pass through it
MAX_TEMP_PATH = 16  # socket paths hold 107 bytes, and Ray's own part of them is long
OPENING_SECONDS = 1.0  # a worker that stays busy this long leaves the next slot to another worker
AGENT = re.compile(r"ray::\w+Agent|dashboard/agent\.py|agent/main\.py")
ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, this is what keeps Linux on loopback
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or `uv run` would upload the working folder
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),  # Ray reads it once in each process
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "1",  # work that asked for no GPU sees none
    "RAY_kill_child_processes_on_worker_exit": "0",  # a supervisor must live to end its simulation's tree
    "RAY_memory_monitor_refresh_ms": "0",  # it would kill a worker for what a simulation or a stranger uses
}


class RayExecutor:
    """Simulations are tasks and the learner is an actor, each with CPUs and GPUs of its own."""

    def __init__(self, execution: Execution, machine_gpus: int | None = None) -> None:
        self._execution = execution
        with ExitStack() as stack:
            # Ray's CPUs are only book-keeping. The learner has its own, so it never waits for a slot.
            cpus = execution.slots * execution.cores + 1
            self._ray = _start(cpus, machine_gpus, stack)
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


def _start(cpus: int, gpus: int | None, cleanup: ExitStack) -> Any:
    instead = 'Use the local executor (executor="local").'
    if threading.current_thread() is not threading.main_thread():
        raise InputError(f"Ray can only be started from the main thread. {instead}")
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        raise InputError(f"This process has already started a Ray of its own. {instead}")
    cleanup.callback(_restore_environment, {name: os.environ.get(name) for name in ENVIRONMENT})
    os.environ.update(ENVIRONMENT)
    import ray
    from ray._private import ray_constants, services

    # With the dashboard off Ray still starts a process that asks cloud metadata addresses who it is.
    # The constants are read on import, which may have happened before the environment was set.
    hooks = [
        (services, "start_api_server", lambda *_, **__: (None, None)),
        (ray_constants, "ENABLE_RAY_CLUSTER", False),
        (ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False),
    ]
    for module, name, replacement in hooks:
        if not hasattr(module, name):
            raise InputError(f"Ray {ray.__version__} cannot be kept on loopback: it has no {name}. {instead}")
        cleanup.callback(setattr, module, name, getattr(module, name))
        setattr(module, name, replacement)

    usual = tempfile.gettempdir()
    folder = tempfile.mkdtemp(prefix="ray-", dir=usual if len(usual) <= MAX_TEMP_PATH else "/tmp")
    cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
    handler = signal.getsignal(signal.SIGTERM)
    cleanup.callback(ray.shutdown)
    ray.init(
        address="local",  # never another campaign's Ray, nor the one in RAY_ADDRESS
        include_dashboard=False,
        num_cpus=cpus,
        num_gpus=gpus,
        resources={"TPU": 0},  # detecting TPUs is another metadata request
        object_store_memory=OBJECT_STORE_BYTES,
        logging_level=logging.ERROR,
        log_to_driver=False,
        _temp_dir=folder,
    )
    signal.signal(signal.SIGTERM, handler)
    _tidy_up_if_killed(folder, cleanup)
    return ray


def _tidy_up_if_killed(folder: str, cleanup: ExitStack) -> None:
    """After SIGKILL, Ray's folder would stay, and its two agents would linger for a minute."""
    raylets = [child for child in psutil.Process().children() if child.name() == "raylet"]
    agents = [p for raylet in raylets for p in raylet.children() if AGENT.search(str(p.cmdline()))]
    script = 'read orderly || { kill -9 "$@"; sleep 2; rm -rf "$0"; }'
    command = ["sh", "-c", script, folder, *(str(agent.pid) for agent in agents)]
    watchdog = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
    cleanup.callback(watchdog.communicate, b"\n")


def _restore_environment(before: dict[str, str | None]) -> None:
    for name, value in before.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
