"""Sets damaged files aside, and clears up after killed processes. Callers hold the campaign's claim."""

import itertools
import logging
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from active_rmi.data.run import Run
from active_rmi.io.atomic import DRAFTS, DamagedFile, discard_if_abandoned, read_json
from active_rmi.store.folder import Store

T = TypeVar("T")
log = logging.getLogger(__name__)


class DamagedResult(DamagedFile):
    def __init__(self, file: Path) -> None:
        super().__init__(file)
        self.file = file

    def __str__(self) -> str:
        return f"{self.file} is damaged. `loop` makes it again, and `import` brings in an imported one again."


def repair(store: Store) -> None:
    for pattern in ("", "*/", "runs/*/", "runs/*/attempt-*/"):
        for draft in store.folder.glob(pattern + DRAFTS):
            discard_if_abandoned(draft)
    _keep_if_whole(store.model_file)
    any(map(_keep_if_whole, reversed(store.round_files())))  # only the last whole round is ever read
    for run in store.runs():
        if run.file and is_truncated(run.file):
            set_result_aside(run)
    for file in store.folder.glob("runs/*/uncropped.h5"):
        if is_truncated(file):
            set_aside(file, "Its run keeps the campaign's times.")


def _keep_if_whole(record: Path) -> bool:
    try:
        read_json(record)
    except DamagedFile:
        set_aside(record, "The learner will refit without it.")
        return False
    return True


def set_result_aside(run: Run) -> None:
    """The run is then pending, and has been paid for."""
    assert run.file is not None
    cure = "Import it again." if run.external else "The loop makes it again, at no cost to the budget."
    set_aside(run.file, cure)


def set_aside(file: Path, consequence: str) -> None:
    names = (file.with_name(f"{file.name}.damaged-{number}") for number in itertools.count(1))
    kept = file.rename(next(name for name in names if not name.exists()))
    log.warning(f"{file} is damaged, and was set aside as {kept.name}. {consequence}")


def is_truncated(result: Path) -> bool:
    """HDF5 records a file's length at its head, so this reads next to nothing."""
    import h5py

    return _fails(lambda file: h5py.File(file, "r", locking=False).close(), result)


def is_damaged(result: Path) -> bool:
    """This reads every frame, and so checks its checksum."""
    from active_rmi.io.runfile import read_fields

    return _fails(read_fields, result)


def _fails(read: Callable[[Path], object], result: Path) -> bool:
    try:
        checked(read, result)
    except DamagedFile:
        return True
    return False


def checked(read: Callable[..., T], result: Path, *arguments: object) -> T:
    """Read a result, and tell damage from a fault of the machine, which is no reason to give up a run."""
    try:
        return read(result, *arguments)
    except (OSError, KeyError) as error:
        if getattr(error, "errno", None):
            raise
        raise DamagedResult(result) from error
