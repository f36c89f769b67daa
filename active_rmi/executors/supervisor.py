"""A small process that runs each attempt in a fresh child, and leaves nothing of it behind.

    python -m active_rmi.executors.supervisor ATTEMPT_FOLDER

runs one attempt. With no folder it serves requests from standard input, and forks each child from itself
so that imports are paid for once. When that input closes, its owner is dead, and it ends the attempt.
"""

import ctypes
import json
import os
import select
import signal
import sys
import time
import traceback
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import numpy.ma  # noqa: F401
import psutil

import active_rmi.data.runfile  # noqa: F401  (like numpy.ma, imported once here, not in every child)
from active_rmi import plugins
from active_rmi.data.run import State
from active_rmi.executable import describe_exit
from active_rmi.executors.worker import carry_out
from active_rmi.store import Attempt, Store

PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER = 1, 36  # from linux/prctl.h
EXIT_UNSTORED = 75  # EX_TEMPFAIL
POLL_SECONDS = 0.01


def supervise(attempt: Attempt, lifelines: list[int]) -> None:
    store = Store(attempt.campaign)
    settings = store.config.simulator
    assert settings is not None
    superseded = attempt not in store.attempts(attempt.run_id)[-1:]
    if superseded or not (attempt.start() or attempt.raw_output):
        return  # a job that was given up for lost, or that the scheduler has run a second time
    _warm_up(settings.function)
    child = os.fork()
    if child == 0:
        _be_child(attempt)
    try:
        reason = _wait(child, settings.timeout, lifelines)
    finally:
        _end_descendants()
    if reason and store.run(attempt.run_id).state is State.PENDING:
        attempt.fail(reason)


def _warm_up(function: str | None) -> None:
    """Let a registered simulator do its slow imports once. Users' code runs only in children."""
    if function and function in plugins.registered("simulators"):
        module = sys.modules[plugins.load(function, "simulators").__module__]
        getattr(module, "warm_up", lambda: None)()


def _be_child(attempt: Attempt) -> NoReturn:
    code = EXIT_UNSTORED
    try:
        _prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        os.setpgid(0, 0)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        for descriptor, file in ((1, attempt.stdout), (2, attempt.stderr)):
            os.dup2(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666), descriptor)
        os.chdir(attempt.workdir)
        carry_out(attempt)
        code = 0
    except BaseException:
        traceback.print_exc()
    finally:
        with suppress(OSError, ValueError):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(code)


def _wait(child: int, timeout: float | None, lifelines: list[int]) -> str | None:
    """Wait for the child. Return what to hold against the run, should it have left no word itself."""
    started = time.monotonic()
    while (ended := os.waitpid(child, os.WNOHANG))[0] == 0:
        if select.select(lifelines, [], [], POLL_SECONDS)[0]:
            raise SystemExit(1)
        if timeout and time.monotonic() - started > timeout:
            return f"timed out after {timeout:g} s"
    code = os.waitstatus_to_exitcode(ended[1])
    if code < 0:
        return describe_exit(code)
    return None if code == EXIT_UNSTORED else f"{describe_exit(code)} before returning any output"


def _end_descendants() -> None:
    while descendants := psutil.Process().children(recursive=True):
        for process in descendants:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(descendants, timeout=1)


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, value, 0, 0, 0)


def main() -> None:
    _prctl(PR_SET_CHILD_SUBREAPER, 1)  # so that a grandchild which detaches is still ours to end
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    if len(sys.argv) > 1:
        supervise(Attempt(Path(sys.argv[1]).resolve()), [])
        return
    for line in sys.stdin:
        request = json.loads(line)
        sys.path.extend(entry for entry in request["path"] if entry not in sys.path)
        supervise(Attempt(Path(request["attempt"])), [sys.stdin.fileno()])
        print("over", flush=True)


if __name__ == "__main__":
    main()
