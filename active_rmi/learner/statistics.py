"""What one pass over every frame of the runs finds. It is saved, so that none is gone through twice."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from active_rmi.data.fields import Layout


@dataclass
class Survey:
    runs: set[str]
    low: np.ndarray  # of each field
    high: np.ndarray
    extents: np.ndarray  # (2, frames, 2): along x and along y, the start and stop of all that is not zero
    conventions: dict[str, Any] | None = None  # of `Channels`

    @classmethod
    def empty(cls, layout: Layout) -> Self:
        frames, fields, *cells = layout.shape
        extents = np.tile([max(cells), 0], (2, frames, 1))
        return cls(set(), np.full(fields, np.inf), np.full(fields, -np.inf), extents)

    def add(self, frames: np.ndarray, values: np.ndarray) -> None:
        """`values` is (frames, fields, ny, nx)."""
        self.low = np.minimum(self.low, values.min(axis=(0, 2, 3)))
        self.high = np.maximum(self.high, values.max(axis=(0, 2, 3)))
        filled = (values != 0).any(axis=1)
        for extents, along in zip(self.extents, (filled.any(axis=1), filled.any(axis=2)), strict=True):
            cells = np.arange(along.shape[1])
            starts = np.where(along, cells, len(cells)).min(axis=1)
            extents[frames, 0] = np.minimum(extents[frames, 0], starts)
            extents[frames, 1] = np.maximum(extents[frames, 1], (along * (cells + 1)).max(axis=1))

    def to_json(self) -> dict[str, Any]:
        arrays = {name: getattr(self, name).tolist() for name in ("low", "high", "extents")}
        return arrays | {"conventions": self.conventions}

    @classmethod
    def from_json(cls, runs: list[str], record: dict[str, Any]) -> Self:
        low, high, extents = (np.array(record[name]) for name in ("low", "high", "extents"))
        return cls(set(runs), low, high, extents, record["conventions"])
