"""What a surrogate that trains for long is lent: its settings, room for checkpoints, and more workers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from active_rmi.config.generator import GeneratorSettings

# Calls the work in this process and in others, so many in all, which form torch's process group meanwhile.
Team = Callable[[int, Callable[[], None]], None]


@dataclass
class TrainingContext:
    generator: GeneratorSettings = field(default_factory=GeneratorSettings)
    lasting_folder: Path | None = None
    team: Team | None = None

    @property
    def folder(self) -> Path:
        return self.lasting_folder or Path(self._temporary.name)

    def share(self, workers: int, work: Callable[[], None]) -> None:
        if self.team and workers > 1:
            self.team(workers, work)
        else:
            work()

    @cached_property
    def _temporary(self) -> TemporaryDirectory:
        return TemporaryDirectory(prefix="active-rmi-")
