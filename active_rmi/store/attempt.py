"""One try at a run, in a folder of its own."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from active_rmi.data.atomic import read_json, write_json

TAIL_BYTES = 4000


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
