"""Starts or joins Ray so that it contacts nothing unasked. No other module imports Ray."""

import logging
import os
import secrets
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping
from contextlib import ExitStack
from importlib import import_module
from typing import Any

from active_rmi.config.execution import split_address
from active_rmi.errors import ActiveRmiError, InputError
from active_rmi.executors.background import in_background
from active_rmi.executors.gpus import hip_from_rocr
from active_rmi.executors.ray.addresses import CONNECTING_SECONDS, reach, vacant

OBJECT_STORE_BYTES = 100_000_000  # fields travel by file, so only small records pass through it
MAX_TEMP_PATH = 16  # socket paths hold 107 bytes, and Ray's own part of them is long
# Ray's two agents linger for a minute after their node. Ours are those whose logs are in our folder.
WATCHDOG = r"""
trap "" TERM
sweep() {
    agent='ray::\w+Agent|(dashboard/agent|agent/main)\.py'
    for pid in $(grep -lasE "$agent" /proc/[0-9]*/cmdline | cut -d/ -f3)
    do ls -l /proc/$pid/fd | grep -qF "$0/" && kill -9 $pid; done 2> /dev/null
}
read orderly || { sweep; sleep 2; }
sweep; rm -rf "$0"
"""
GATHERING_SECONDS = 180  # for a cluster's nodes to come up
QUIET = {
    # Despite its name: Ray stays on loopback unless it is given an IP, and never probes the network for one.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or `uv run` would upload the working folder
}
FOR_WORKERS = {
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "1",  # work that asked for no GPU sees none
    "RAY_kill_child_processes_on_worker_exit": "0",  # a supervisor must live to end its simulation's tree
}
FOR_NODES = FOR_WORKERS | {
    "RAY_AUTH_MODE": "token",
    "RAY_memory_monitor_refresh_ms": "0",  # it would kill a worker for what a simulation or a stranger uses
}
PRIVATE_TOKEN = secrets.token_hex(32)
TOKEN_VARIABLES = ("RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH")
INSTEAD = 'Use the local executor (executor="local").'


def connected() -> Any:
    """The `ray` module if this process is a driver or a worker of a Ray, and otherwise None."""
    ray = sys.modules.get("ray")
    return ray if ray and ray.is_initialized() else None


def start(cpus: int, gpus: int | None, cleanup: ExitStack) -> Any:
    """A private Ray on loopback, with this process as its driver."""
    ray = _tamed(FOR_NODES | {"RAY_AUTH_TOKEN": PRIVATE_TOKEN}, cleanup)
    resources = _node_resources(cpus, gpus)
    folder = _temporary_folder(cleanup)
    # "local" is never another campaign's Ray, nor the one in RAY_ADDRESS.
    _init(ray, cleanup, address="local", include_dashboard=False, _temp_dir=folder, **resources)
    return ray


def join(address: str, nodes: int | None, cleanup: ExitStack) -> Any:
    """Be a driver of the user's cluster. Given a count of `nodes`, wait until so many are up."""
    deadline = time.monotonic() + (GATHERING_SECONDS if nodes else 0)
    head, _ = reach(address, deadline)
    ray = _tamed({}, cleanup)
    client = _greet(ray, address, head, deadline)
    while len(alive := _live_nodes(client)) < (nodes or 1):
        if time.monotonic() > deadline:
            raise InputError(
                f"The Ray cluster at {address} has {len(alive)} of its {nodes or 1} nodes. "
                "See what the others printed, or lower --nodes."
            )
        time.sleep(0.2)
    if not alive & set(ray._private.services.find_node_ids()):
        raise InputError(
            f"This machine is not a node of the Ray cluster at {address}. Run the loop on one that is, "
            f"or first make it one with `active-rmi node {address} --cores 0`."
        )
    try:
        _init(ray, cleanup, address=head, runtime_env={"env_vars": FOR_WORKERS})
    except (ConnectionError, RuntimeError) as error:  # such as another version of Ray or of Python
        raise InputError(f"Cannot join the Ray cluster at {address}: {error.__cause__ or error}") from error
    return ray


def serve_node(address: str, cpus: int, gpus: int | None, *, head: bool) -> None:
    """What `ray start --block` does, less the dashboard and its probes, and never without a token."""
    if not any(map(os.environ.get, TOKEN_VARIABLES)):
        raise InputError(
            "Whoever can reach a Ray node can run code as you, so it needs a token. Give every node and "
            "the loop the same RAY_AUTH_TOKEN, such as the output of `openssl rand -hex 32`."
        )
    deadline = time.monotonic() + GATHERING_SECONDS
    with ExitStack() as cleanup:
        place, own_ip = vacant(address) if head else reach(address, deadline)
        ray = _tamed(FOR_NODES, cleanup)
        if not head:
            _greet(ray, address, place, deadline)
        folder = _temporary_folder(cleanup)
        settings = ray._private.parameter.RayParams(
            node_ip_address=own_ip,
            temp_dir=folder,
            include_dashboard=False,
            include_log_monitor=False,
            no_monitor=True,
            dashboard_agent_listen_port=0,
            **({"gcs_server_port": split_address(place)[1]} if head else {"gcs_address": place}),
            **_node_resources(cpus, gpus),
        )
        node = ray._private.node.Node(settings, head=head, shutdown_at_exit=False, spawn_reaper=True)
        cleanup.callback(node.kill_all_processes, check_alive=False, allow_graceful=True)
        print(f"Serving {cpus} cores to the Ray cluster at {address}.", file=sys.stderr)
        while not (dead := node.dead_processes()):
            time.sleep(1)
        raise ActiveRmiError(f"This node has left the cluster at {address}, since Ray's {dead[0][0]} ended.")


def _tamed(environment: Mapping[str, str], cleanup: ExitStack) -> Any:
    """The `ray` module under these settings, and with its probes taken out, until `cleanup`."""
    if threading.current_thread() is not threading.main_thread():
        raise InputError(f"Ray can only be started from the main thread. {INSTEAD}")
    if connected():
        raise InputError(f"This process has already started a Ray of its own. {INSTEAD}")
    settings = QUIET | hip_from_rocr() | dict(environment)
    cleanup.callback(_restore_environment, {name: os.environ.get(name) for name in settings})
    os.environ.update(settings)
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
            raise InputError(f"Ray {ray.__version__} cannot be kept on loopback: it has no {name}. {INSTEAD}")
        cleanup.callback(setattr, module, name, getattr(module, name))
        setattr(module, name, replacement)
    import_module("ray._raylet").AuthenticationTokenLoader.instance().reset_cache()  # an earlier Ray's token
    return ray


def _init(ray: Any, cleanup: ExitStack, **settings: Any) -> None:
    handler = signal.getsignal(signal.SIGTERM)
    cleanup.callback(ray.shutdown)
    ray.init(logging_level=logging.ERROR, log_to_driver=False, **settings)
    signal.signal(signal.SIGTERM, handler)


def _node_resources(cpus: int, gpus: int | None) -> dict[str, Any]:
    no_tpu = {"TPU": 0}  # detecting TPUs is another metadata request
    return {
        "num_cpus": cpus,
        "num_gpus": gpus,
        "resources": no_tpu,
        "object_store_memory": OBJECT_STORE_BYTES,
    }


def _temporary_folder(cleanup: ExitStack) -> str:
    """One that goes when this process does, however it ends."""
    usual = tempfile.gettempdir()
    folder = tempfile.mkdtemp(prefix="ray-", dir=usual if len(usual) <= MAX_TEMP_PATH else "/tmp")
    watchdog = subprocess.Popen(["sh", "-c", WATCHDOG, folder], stdin=subprocess.PIPE, start_new_session=True)
    cleanup.callback(watchdog.communicate, b"\n")
    return folder


def _greet(ray: Any, address: str, head: str, deadline: float) -> Any:
    """A client of the cluster's head. Ray itself would go on trying for minutes, and then say little."""
    setup = import_module("ray._private.authentication.authentication_token_setup")
    try:
        setup.ensure_token_if_auth_enabled(create_token_if_missing=False)  # without one, the client aborts
        client = in_background(ray._raylet.GcsClient, head)
        return client.result(max(CONNECTING_SECONDS, deadline - time.monotonic()))
    except ray.exceptions.AuthenticationError as error:
        raise InputError(
            f"The token for the Ray cluster at {address} is missing or wrong. "
            "Set RAY_AUTH_TOKEN to the one that its nodes have."
        ) from error
    except (TimeoutError, ray.exceptions.RayError) as error:
        raise InputError(
            f"What listens at {address} does not answer as a Ray head. Check the port."
        ) from error


def _live_nodes(client: Any) -> set[str]:
    nodes = client.get_all_node_info(timeout=CONNECTING_SECONDS).values()
    return {node.node_id.hex() for node in nodes if node.state == node.ALIVE}


def _restore_environment(before: dict[str, str | None]) -> None:
    for name, value in before.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
