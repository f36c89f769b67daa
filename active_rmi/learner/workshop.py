"""What a surrogate that trains for long is lent."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Workshop:
    folder: Path | None = None  # for checkpoints
