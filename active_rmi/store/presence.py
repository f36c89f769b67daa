"""A file by which a process shows, to any machine and without file locks, that it is still at work."""

import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from active_rmi.io.atomic import DamagedFile, age, read_json, write_json

HEARTBEAT_SECONDS = 10
SILENT_SECONDS = 120  # after this, a process on another machine counts as dead


@contextmanager
def present(file: Path, *, exclusive: bool = False, **details: Any) -> Iterator[None]:
    own = {"host": socket.gethostname(), "pid": os.getpid(), "started": _start_time(psutil.Process())}
    write_json(file, own | details, exclusive=exclusive)
    left = threading.Event()
    threading.Thread(target=_beat, args=(file, left), daemon=True).start()
    try:
        yield
    finally:
        left.set()
        with suppress(OSError, DamagedFile):
            if read_json(file) == own | details:  # it may have been given up for dead, and replaced
                file.unlink()


def who_is_present(file: Path) -> dict[str, Any] | None:
    """The record of the process that wrote the file, if it is alive."""
    with suppress(psutil.NoSuchProcess, FileNotFoundError, DamagedFile):
        record = read_json(file)
        if record and record["host"] != socket.gethostname():
            return record if age(file) < SILENT_SECONDS else None
        if record:
            process = psutil.Process(record["pid"])
            same = abs(_start_time(process) - record["started"]) < 2
            return record if same and process.status() != psutil.STATUS_ZOMBIE else None
    return None


def _start_time(process: psutil.Process) -> float:
    return process.create_time() - psutil.boot_time()  # unmoved when the clock is set


def _beat(file: Path, left: threading.Event) -> None:
    while not left.wait(HEARTBEAT_SECONDS):
        with suppress(OSError):
            os.utime(file)
