"""A place for one simulation at a time on this machine."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from active_rmi.store import Attempt

SUPERVISOR_COMMAND = [sys.executable, "-P", "-m", "active_rmi.executors.supervisor"]
THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS")


def thread_limits(cores: int) -> dict[str, str]:
    return dict.fromkeys(THREAD_VARIABLES, str(cores))


class Slot:
    """Owns a supervisor process, which outlives this one only long enough to clean up."""

    def __init__(self, cores: int, environment: dict[str, str] | None = None) -> None:
        self._environment = thread_limits(cores) | (environment or {})
        self._supervisor = self._start()
        self._closed = False

    def run(self, attempt: Attempt) -> None:
        """Return when the attempt is over."""
        if self._supervisor.poll() is not None and not self._closed:
            self._supervisor = self._start()
        requests, replies = self._supervisor.stdin, self._supervisor.stdout
        assert requests and replies
        request = {"attempt": str(attempt.folder), "path": [str(Path(entry).resolve()) for entry in sys.path]}
        requests.write(json.dumps(request).encode() + b"\n")
        if not replies.readline():
            self._supervisor.wait()

    def hang_up(self) -> None:
        """Have the supervisor end its attempt and itself, and do not wait for that."""
        self._closed = True
        assert self._supervisor.stdin
        with suppress(BrokenPipeError):
            self._supervisor.stdin.close()

    def close(self) -> None:
        self.hang_up()
        assert self._supervisor.stdout
        self._supervisor.wait()
        self._supervisor.stdout.close()

    def _start(self) -> subprocess.Popen[bytes]:
        inherited = {name: value for name, value in os.environ.items() if name != "RAY_AUTH_TOKEN"}
        return subprocess.Popen(
            SUPERVISOR_COMMAND,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            env=inherited | self._environment,
            start_new_session=True,  # a signal to the driver's group must leave it time to clean up
        )
