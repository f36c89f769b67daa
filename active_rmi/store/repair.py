"""Sets damaged files aside, and clears up after killed processes. Callers hold the campaign's claim."""

import itertools
import logging
from collections.abc import Callable
from pathlib import Path

from active_rmi.data.run import Run
from active_rmi.io.atomic import DRAFTS, DamagedFile, discard_if_abandoned, read_json
from active_rmi.store.catalog import checked
from active_rmi.store.folder import Store

log = logging.getLogger(__name__)


def repair(store: Store) -> None:
    for pattern in ("", "*/", "runs/*/", "runs/*/attempt-*/"):
        for draft in store.folder.glob(pattern + DRAFTS):
            discard_if_abandoned(draft)
    _keep_if_whole(store.model_file)
    any(map(_keep_if_whole, reversed(store.round_files())))  # only the last whole round is ever read
    for run in store.runs():
        if run.file and is_truncated(run.file):
            set_result_aside(run)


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
    from active_rmi.io.runfile import read_header

    return _fails(read_header, result)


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
