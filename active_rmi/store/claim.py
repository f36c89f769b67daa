"""One driver at a time for each campaign, without file locks."""

import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from active_rmi.data.atomic import read_json, write_json
from active_rmi.errors import InputError

HEARTBEAT_SECONDS = 10
SILENT_SECONDS = 120  # after this, a driver on another machine counts as dead


@contextmanager
def claimed(campaign: Path) -> Iterator[None]:
    """Hold the campaign. Claims are numbered, so of two drivers that find the last one dead, one wins."""
    folder = campaign / "drivers"
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write in {campaign}: {error.strerror}.") from error
    busy = "is already running this campaign. Wait for it, or choose another --dir."
    last = max((int(file.stem) for file in folder.glob("[0-9]*.json")), default=0)
    if holder := _live_holder(folder / f"{last}.json"):
        raise InputError(f"{holder} {busy}")
    claim = folder / f"{last + 1}.json"
    own = {"host": socket.gethostname(), "pid": os.getpid(), "started": _start_time(psutil.Process())}
    try:
        write_json(claim, own, exclusive=True)
    except FileExistsError as error:
        raise InputError(f"Another process {busy}") from error
    released = threading.Event()
    threading.Thread(target=_beat, args=(claim, released), daemon=True).start()
    try:
        yield
    finally:
        released.set()
        claim.unlink(missing_ok=True)


def _start_time(process: psutil.Process) -> float:
    return process.create_time() - psutil.boot_time()  # unmoved when the clock is set


def _live_holder(claim: Path) -> str | None:
    holder = read_json(claim)
    alive = False
    with suppress(psutil.NoSuchProcess, FileNotFoundError):
        if holder and holder["host"] != socket.gethostname():
            alive = time.time() - claim.stat().st_mtime < SILENT_SECONDS
        elif holder:
            process = psutil.Process(holder["pid"])
            same = abs(_start_time(process) - holder["started"]) < 2
            alive = same and process.status() != psutil.STATUS_ZOMBIE
    return f"Process {holder['pid']} on {holder['host']}" if alive else None


def _beat(claim: Path, released: threading.Event) -> None:
    while not released.wait(HEARTBEAT_SECONDS):
        with suppress(OSError):
            os.utime(claim)
