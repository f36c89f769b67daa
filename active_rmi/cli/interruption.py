"""Ends a command promptly on Ctrl-C or SIGTERM, whatever its threads are doing."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

GRACE_SECONDS = 1.0
RESUMING = "Interrupted. Every finished run is stored: the same command resumes."
SIGNALLED = (128 + signal.SIGINT, 128 + signal.SIGTERM, signal.SIGTERM)  # the last is Ray's, as it starts


@contextmanager
def interruptible() -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, SystemExit) as ending:
        code = ending.code if isinstance(ending, SystemExit) else 128 + signal.SIGINT
        if code not in SIGNALLED:
            raise
        print(RESUMING, file=sys.stderr)
        leave(code)


def leave(code: int) -> NoReturn:
    """Exit, without waiting long for a refit that is deep in a library and cannot be interrupted."""
    from active_rmi.executors.local import LEARNER_THREAD

    for thread in threading.enumerate():
        if thread.name.startswith(LEARNER_THREAD):
            thread.join(GRACE_SECONDS)
            if thread.is_alive():
                sys.stdout.flush()
                sys.stderr.flush()
                os._exit(code)
    sys.exit(code)
