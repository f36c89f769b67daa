"""Parts of a history, and keeping the frames of all runs in memory while they fit."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

TABLE_BYTES = 2.0e9  # the most that the frames in memory may take, over all runs


@dataclass(frozen=True, eq=False)
class Selection:
    """Some frames and cells of a history, each as rising indices. `cells` is None for all of them."""

    frames: np.ndarray
    cells: np.ndarray | None = None

    def of(self, history: np.ndarray) -> np.ndarray:
        """This part of an array shaped (..., frames, channels, cells)."""
        part = history if len(self.frames) == history.shape[-3] else history.take(self.frames, axis=-3)
        return part if self.cells is None else part.take(self.cells, axis=-1)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Selection) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    @property
    def _key(self) -> tuple[bytes, bytes | None]:
        return self.frames.astype(float).tobytes(), None if self.cells is None else self.cells.tobytes()


def in_groups(frames: np.ndarray, sizes: np.ndarray) -> list[Selection]:
    """The frames in groups that fit in memory. `sizes` are their bytes."""
    if sizes.sum() <= TABLE_BYTES:
        return [Selection(frames)]
    # Each will be read again whenever it is wanted, so there is no gain in filling memory.
    count = max(1, int(TABLE_BYTES / 2 // sizes.max()))
    return [Selection(frames[start : start + count]) for start in range(0, len(frames), count)]


class FrameCache[T]:
    """Holds one table of frames: the last asked for, or all of them once a second is asked for."""

    def __init__(self, sizes: np.ndarray) -> None:
        """`sizes` is each frame's bytes."""
        self._all = np.arange(len(sizes)) if sizes.sum() <= TABLE_BYTES else None
        self._held: tuple[np.ndarray, T] | None = None

    def get(self, frames: np.ndarray, load: Callable[[np.ndarray], T]) -> tuple[T, np.ndarray]:
        """A table that has these frames, and their places in it."""
        if self._held is None or not np.isin(frames, self._held[0]).all():
            wanted = frames if self._held is None or self._all is None else self._all
            self._held = None  # two would not fit
            self._held = wanted, load(wanted)
        return self._held[1], self._held[0].searchsorted(frames)
