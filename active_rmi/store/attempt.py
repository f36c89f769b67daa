"""One try at a run, in a folder of its own."""

from dataclasses import dataclass
from pathlib import Path

from active_rmi.data.atomic import read_json, write_json

TAIL_BYTES = 4000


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
    def failure(self) -> str | None:
        """Why the simulation failed. None if it succeeded, still runs, or was lost with its machine."""
        record = read_json(self.folder / "failure.json")
        return record and record["reason"]

    def fail(self, reason: str) -> None:
        write_json(self.folder / "failure.json", {"reason": reason})

    def error_tail(self, lines: int = 12) -> str:
        if not self.stderr.exists():
            return ""
        with self.stderr.open("rb") as file:
            file.seek(max(0, self.stderr.stat().st_size - TAIL_BYTES))
            return "\n".join(file.read().decode(errors="replace").splitlines()[-lines:])
