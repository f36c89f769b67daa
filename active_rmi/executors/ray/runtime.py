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
from contextlib import ExitStack
from typing import Any

import psutil

from active_rmi.errors import InputError

OBJECT_STORE_BYTES = 100_000_000  # fields travel by file, so only small records pass through it
MAX_TEMP_PATH = 16  # socket paths hold 107 bytes, and Ray's own part of them is long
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


def connected() -> Any:
    """The `ray` module if this process is a driver or a worker of a Ray, and otherwise None."""
    ray = sys.modules.get("ray")
    return ray if ray and ray.is_initialized() else None


def start(cpus: int, gpus: int | None, cleanup: ExitStack) -> Any:
    instead = 'Use the local executor (executor="local").'
    if threading.current_thread() is not threading.main_thread():
        raise InputError(f"Ray can only be started from the main thread. {instead}")
    if connected():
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
