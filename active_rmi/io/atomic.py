"""Files that appear whole or not at all, with no use of file locks."""

import errno
import glob
import json
import os
import re
import secrets
import shutil
import socket
import tempfile
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from active_rmi.errors import ActiveRmiError

DRAFTS = ".*.part"
ABANDONED_SECONDS = 3600  # for a draft whose writer is on another machine, and cannot be asked after


class DamagedFile(ActiveRmiError, ValueError):
    """A file that was published whole is so no longer."""


@contextmanager
def publishing(target: Path, *, exclusive: bool = False) -> Iterator[Path]:
    """Yield a path to write, and then give it the target's name.

    With `exclusive` the first writer wins, and any other gets FileExistsError.
    """
    draft = _draft(target)
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        (_link if exclusive else os.replace)(draft, target)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def drafting_folder(target: Path) -> Iterator[Path]:
    """Yield a folder to fill, and then give it the target's name. Killed writers' drafts are cleared."""
    for earlier in target.parent.glob(f".{glob.escape(target.name)}.*.part"):
        discard_if_abandoned(earlier)
    with scratch_folder(target) as draft:
        yield draft
        draft.replace(target)


@contextmanager
def scratch_folder(beside: Path) -> Iterator[Path]:
    """One that is named as a draft, and so is cleared even if this process is killed."""
    (draft := _draft(beside)).mkdir(parents=True)
    try:
        yield draft
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def discard_if_abandoned(draft: Path) -> None:
    """Remove a draft whose writer was killed."""
    import psutil

    writer = re.search(rf"\.{_machine()}-(\d+)-\w+\.part$", draft.name)
    with suppress(OSError):
        dead = writer and not psutil.pid_exists(int(writer[1]))
        if dead or age(draft) > ABANDONED_SECONDS:
            (shutil.rmtree if draft.is_dir() else Path.unlink)(draft)


def age(file: Path) -> float:
    """Seconds since it was last touched, by the clock that stamped it, which may be a file server's."""
    try:
        with tempfile.TemporaryFile(dir=file.parent, prefix=".", suffix=".part") as probe:
            now = os.fstat(probe.fileno()).st_mtime
    except OSError:  # one who may only read has no way to ask that clock
        now = time.time()
    return now - file.stat().st_mtime


def write_json(target: Path, record: Any, *, exclusive: bool = False) -> None:
    with publishing(target, exclusive=exclusive) as draft:
        draft.write_text(json.dumps(record, indent=1) + "\n", encoding="utf-8")


def read_json(source: Path | str) -> Any:
    """The file's record, or None if there is no such file."""
    try:
        with open(source, "rb", buffering=0) as file:  # noqa: PTH123  (a Path costs as much as the read)
            return json.loads(file.read())
    except (FileNotFoundError, NotADirectoryError):
        return None
    except ValueError as error:
        raise DamagedFile(f"{source} is damaged ({error}). Restore it from a copy.") from error


def _draft(target: Path) -> Path:
    return target.with_name(f".{target.name}.{_machine()}-{os.getpid()}-{secrets.token_hex(4)}.part")


def _link(draft: Path, target: Path) -> None:
    try:
        os.link(draft, target)
    except OSError as error:
        if error.errno not in (errno.EPERM, errno.ENOTSUP, errno.ENOSYS):
            raise
        raise ActiveRmiError(
            f"The file system of {target.parent} has no hard links, which keep two processes from "
            "writing the same file. Choose a --dir on another."
        ) from error


def _machine() -> str:
    return f"{zlib.crc32(socket.gethostname().encode()):08x}"
