"""One try at a run, in a folder of its own."""

import os
import shutil
import tempfile
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from active_rmi.io.atomic import read_json, write_json
from active_rmi.io.sources import digest

TAIL_BYTES = 4000
FULL_DISK_BYTES = 65536


@dataclass(frozen=True)
class RawOutput:
    """The files of a program that ended well, with the versions of what wrote them and last read them."""

    folder: Path
    files: int
    simulator: str | None  # None if they were imported
    reader: str | None = None

    @classmethod
    def of(cls, folder: Path, simulator: str | None) -> Self:
        return cls(folder, sum(1 for _ in folder.rglob("*")), simulator)

    def is_intact(self) -> bool:
        """Users clear output away to save disk."""
        return self.folder.is_dir() and self.of(self.folder, None).files >= self.files


@dataclass(frozen=True)
class Attempt:
    """`<campaign>/runs/<id>/attempt-<n>`. The path alone tells a worker all that it needs."""

    folder: Path

    @property
    def campaign(self) -> Path:
        return self.folder.parents[2]

    @property
    def run_id(self) -> int:
        return int(self.folder.parent.name)

    @property
    def successor(self) -> "Attempt":
        return Attempt(self.folder.with_name(f"attempt-{int(self.folder.name.partition('-')[2]) + 1}"))

    @property
    def is_superseded(self) -> bool:
        """False while the file system fails, which is no reason to end a simulation."""
        return os.path.lexists(self.successor.folder)

    @property
    def workdir(self) -> Path:
        return self.folder / "work"

    @property
    def stdout(self) -> Path:
        return self.folder / "stdout.txt"

    @property
    def stderr(self) -> Path:
        return self.folder / "stderr.txt"

    @property
    def job_file(self) -> Path:
        """Exists from just before a batch job is submitted until it is known to be over."""
        return self.folder / "job.json"

    @property
    def started(self) -> float | None:
        """When it began to run, by the file system's clock."""
        marker = self.folder / "started"
        return marker.stat().st_mtime if marker.exists() else None

    def start(self) -> bool:
        """False if it has been started before, so that its folder is no longer fresh."""
        try:
            (self.folder / "started").touch(exist_ok=False)
        except FileExistsError:
            return False
        return True

    def end(self) -> None:
        """Note when it first ended. Reading its output again takes no part in its duration."""
        with suppress(OSError):
            (self.folder / "ended").touch(exist_ok=False)

    @property
    def seconds(self) -> float | None:
        """How long it ran, with no time in a queue."""
        marker, started = self.folder / "ended", self.started
        return marker.stat().st_mtime - started if started and marker.exists() else None

    @property
    def outbox(self) -> Path:
        """Its result is published by a rename out of this folder, so without it nothing can be."""
        return self.folder / "outbox"

    def close_outbox(self) -> None:
        closed = self.folder / "closed-outbox"
        with suppress(FileNotFoundError):
            self.outbox.replace(closed)  # in one step, which emptying it would not be
        shutil.rmtree(closed, ignore_errors=True)

    @property
    def storing_file(self) -> Path:
        """Shows the presence of a process whose simulation is over, and which is storing the outcome."""
        return self.folder / "storing.json"

    @property
    def rescue_file(self) -> Path:
        """Where a result goes that the campaign's disk would not take."""
        return Path(tempfile.gettempdir(), f"active-rmi-{digest([str(self.folder), self.started])}.h5")

    @property
    def is_rescued(self) -> bool:
        return self.rescue_file.is_file() and self.rescue_file.lstat().st_uid == os.getuid()

    @property
    def disk_is_full(self) -> bool:
        usage = shutil.disk_usage(self.folder)
        return usage.free < FULL_DISK_BYTES < usage.total  # some file systems report no size at all

    @property
    def raw_output(self) -> RawOutput | None:
        """What can be read again with no new simulation."""
        record = read_json(self.folder / "output.json")
        return record and RawOutput(**record | {"folder": self.folder / record["folder"]})

    def keep_raw_output(self, raw: RawOutput) -> None:
        folder = raw.folder.name if raw.folder == self.workdir else str(raw.folder)  # campaigns are moved
        write_json(self.folder / "output.json", asdict(raw) | {"folder": folder})

    @property
    def failure(self) -> str | None:
        """Why the simulation failed. None if it succeeded, still runs, or was lost with its machine."""
        record = read_json(self.folder / "failure.json")
        return record and record["reason"]

    def fail(self, reason: str) -> None:
        write_json(self.folder / "failure.json", {"reason": reason})

    def forget_failure(self) -> None:
        (self.folder / "failure.json").unlink(missing_ok=True)

    def error_tail(self, lines: int = 12) -> str:
        """The end of its error output or, since many codes complain there, of its standard output."""
        for log in (self.stderr, self.stdout):
            if log.exists() and (size := log.stat().st_size):
                with log.open("rb") as file:
                    file.seek(max(0, size - TAIL_BYTES))
                    return "\n".join(file.read().decode(errors="replace").splitlines()[-lines:])
        return ""
