"""A small process that runs each attempt in a fresh child, and leaves nothing of it behind.

    python -m active_rmi.executors.supervisor ATTEMPT_FOLDER

runs one attempt. With no folder it serves requests from standard input, and forks each child from itself
so that imports are paid for once. When that input closes, its owner is dead, and it ends the attempt,
unless the simulation is over and only its outcome is left to store.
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

import numpy.ma  # noqa: F401  (imported once here, not in every child)
import psutil

from active_rmi import plugins
from active_rmi.data.run import State
from active_rmi.executable import describe_exit
from active_rmi.executors.worker import Shield, carry_out
from active_rmi.store import Attempt, Store

PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER = 1, 36  # from linux/prctl.h
EXIT_UNSTORED = 75  # EX_TEMPFAIL
POLL_SECONDS = 0.01
SUCCESSOR_SECONDS = 5  # between looks at whether a later attempt has taken this one's place


def supervise(attempt: Attempt, lifelines: list[int]) -> None:
    store = Store(attempt.campaign)
    settings = store.config.simulator
    assert settings is not None
    attempt.outbox.mkdir(exist_ok=True)  # before the look for a later attempt, which would close it
    if attempt.is_superseded or store.run(attempt.run_id).file:
        attempt.close_outbox()  # it was given up for lost, or its forerunner turned out not to be
        return
    if not (attempt.start() or attempt.raw_output or attempt.is_rescued):
        return  # a job that the scheduler has run a second time
    _warm_up(settings.function)
    shield = Shield(attempt)
    child = os.fork()
    if child == 0:
        _be_child(attempt, shield)
    try:
        reason = _wait(child, attempt, settings.timeout, lifelines)
    finally:
        _end(child, shield)
        attempt.close_outbox()
        attempt.end()
    blameless = shield.is_up or attempt.disk_is_full  # it died while storing, or for want of room
    if reason and not blameless and store.run(attempt.run_id).state is State.PENDING:
        attempt.fail(reason)


def _warm_up(function: str | None) -> None:
    """Let a registered simulator do its slow imports once. Users' code runs only in children."""
    if function and function in plugins.registered("simulators"):
        module = sys.modules[plugins.load(function, "simulators").__module__]
        getattr(module, "warm_up", lambda: None)()


def _be_child(attempt: Attempt, shield: Shield) -> NoReturn:
    code = EXIT_UNSTORED
    try:
        _prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        os.setpgid(0, 0)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        for descriptor, file in ((1, attempt.stdout), (2, attempt.stderr)):
            os.dup2(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666), descriptor)
        os.chdir(attempt.workdir)
        carry_out(attempt, shield)
        code = 0
    except BaseException:
        traceback.print_exc()
    finally:
        with suppress(OSError, ValueError):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(code)


def _wait(child: int, attempt: Attempt, timeout: float | None, lifelines: list[int]) -> str | None:
    """Wait for the child. Return what to hold against the run, should it have left no word itself."""
    started = looked = time.monotonic()
    orphaned = False
    while (ended := os.waitpid(child, os.WNOHANG))[0] == 0:
        if orphaned:
            return None
        if timeout and time.monotonic() - started > timeout:
            return f"timed out after {timeout:g} s"
        if time.monotonic() - looked > SUCCESSOR_SECONDS:
            if attempt.is_superseded:
                return None
            looked = time.monotonic()
        orphaned = bool(select.select(lifelines, [], [], POLL_SECONDS)[0])
    code = os.waitstatus_to_exitcode(ended[1])
    if code < 0:
        return describe_exit(code)
    return None if code == EXIT_UNSTORED else f"{describe_exit(code)} before returning any output"


def _end(child: int, shield: Shield) -> None:
    """End the child and all that it started, once it has stored what it has."""
    with suppress(ChildProcessError):
        while os.waitpid(child, os.WNOHANG)[0] == 0:
            if not shield.is_up:
                os.kill(child, signal.SIGKILL)
            time.sleep(POLL_SECONDS)
    while descendants := psutil.Process().children(recursive=True):
        for process in descendants:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(descendants, timeout=1)


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, value, 0, 0, 0)


def _leave(*_: object) -> NoReturn:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a second one must not cut the clearing up short
    sys.exit(128 + signal.SIGTERM)


def main() -> None:
    _prctl(PR_SET_CHILD_SUBREAPER, 1)  # so that a grandchild which detaches is still ours to end
    signal.signal(signal.SIGTERM, _leave)
    if len(sys.argv) > 1:
        supervise(Attempt(Path(sys.argv[1]).resolve()), [])
        return
    for line in sys.stdin:
        request = json.loads(line)
        sys.path.extend(entry for entry in request["path"] if entry not in sys.path)
        try:
            supervise(Attempt(Path(request["attempt"])), [sys.stdin.fileno()])
        except OSError as error:
            print(f"Cannot run {request['attempt']}: {error}", file=sys.stderr)
        with suppress(BrokenPipeError):
            os.write(sys.stdout.fileno(), b"over\n")


if __name__ == "__main__":
    main()
