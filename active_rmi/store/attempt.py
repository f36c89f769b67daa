"""One try at a run, in a folder of its own."""

import os
import shutil
import socket
import tempfile
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from active_rmi.io.atomic import publishing, read_json, write_json
from active_rmi.io.sources import digest

TAIL_BYTES = 4000
FULL_DISK_BYTES = 65536
VERSION_FILE = "version.json"
UNFIT_FILE = "unfit.json"  # beside a result that does not fit the campaign's other runs, with the reason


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
    def rescue_places(self) -> list[Path]:
        """For a result that the campaign's disk will not take. Nodes share a home, but seldom a TMPDIR."""
        name = f"active-rmi-{digest([str(self.folder), self.started])}.h5"
        home = os.path.expanduser("~")  # noqa: PTH111  (does not raise for a user with no home)
        return [Path(home, ".cache", name), Path(tempfile.gettempdir(), name)]

    @property
    def rescue_note(self) -> Path:
        """Exists while the result waits elsewhere, and gives the `host` and the `places`."""
        return self.folder / "rescued.json"

    def prepare_rescue_note(self) -> None:
        """It is written while there is room, since a full disk allows little but a rename."""
        note = {"host": socket.gethostname(), "places": list(map(str, self.rescue_places))}
        write_json(self.folder / "rescue-plan.json", note)

    def post_rescue_note(self) -> None:
        (self.folder / "rescue-plan.json").replace(self.rescue_note)

    @property
    def fetched_rescue(self) -> Path:
        return self.folder / "rescued.h5"

    @property
    def rescue_file(self) -> Path | None:
        """The rescued result, if this machine can see it."""
        if self.fetched_rescue.is_file():
            return self.fetched_rescue
        note = read_json(self.rescue_note)
        files = filter(os.path.isfile, map(Path, note["places"]) if note else self.rescue_places)
        return next((file for file in files if file.lstat().st_uid == os.getuid()), None)

    @property
    def is_rescued(self) -> bool:
        return bool(self.rescue_file) or self.rescue_note.exists()

    def fetch_rescue(self) -> None:
        """Bring the result into the campaign, where any node can store it. An OSError if that cannot be."""
        if (file := self.rescue_file) is None:
            raise FileNotFoundError(self.fetched_rescue)
        if file != self.fetched_rescue:
            with publishing(self.fetched_rescue) as draft:
                shutil.copyfile(file, draft)
            file.unlink()
        self.rescue_note.unlink(missing_ok=True)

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

    def note_version(self, version: str) -> None:
        write_json(self.folder / VERSION_FILE, version)

    @property
    def change(self) -> str | None:
        """How the simulator was found to differ from the campaign's, so that the attempt was given up."""
        return read_json(self.folder / "change.json")

    def note_change(self, change: str) -> None:
        write_json(self.folder / "change.json", change)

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
