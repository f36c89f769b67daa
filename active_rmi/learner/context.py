"""What the learner lends to surrogates: their options, room for checkpoints, and more workers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

# Calls the work in this process and in others, so many in all, which form torch's process group meanwhile.
Team = Callable[[int, Callable[[], None]], None]


@dataclass
class TrainingContext:
    options: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # each surrogate's, by its table
    lasting_folder: Path | None = None
    team: Team | None = None
    cache_folder: Path | None = None  # for what a saved fit would otherwise work out in every process
    simulation_seconds: float | None = None  # what a run usually takes, if any was timed

    @property
    def folder(self) -> Path:
        """For files too large for a surrogate's `state`. It may not exist yet."""
        return self.lasting_folder or Path(self._temporary.name)

    def share(self, workers: int, work: Callable[[], None]) -> None:
        if self.team and workers > 1:
            self.team(workers, work)
        else:
            work()

    @cached_property
    def _temporary(self) -> TemporaryDirectory:
        return TemporaryDirectory(prefix="active-rmi-")
