"""Arrays that were slow to work out, kept in files that a later process maps into memory."""

import math
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np

from active_rmi.data.threads import in_threads
from active_rmi.io.atomic import DRAFTS, discard_if_abandoned, publishing

GREATEST_SHARE = 0.25  # of the free disk, for one array


@dataclass(frozen=True)
class ArrayCache:
    """It holds one fit's arrays, and writing one deletes other fits'. With no folder it keeps nothing.

    Nothing depends on it: a file that cannot be read is worked out again, and one that cannot be written
    is done without.
    """

    folder: Path | None = None
    fit: str = ""  # a digest of all that the arrays depend on, besides their names

    def find(self, name: str) -> np.ndarray | None:
        """Mapped, so that only the parts in use are ever read, and read-only."""
        with suppress(OSError, ValueError, EOFError):
            return np.asarray(np.load(self._file(name), mmap_mode="r")) if self.folder else None
        return None

    def remembered(self, name: str, work: Callable[[], np.ndarray]) -> np.ndarray:
        """The work's result, in memory."""
        if (found := self.find(name)) is not None:
            return found.copy()
        array = work()
        if self._has_room(array.nbytes):
            with suppress(OSError), self._writing(name) as file:
                np.save(file, array)
        return array

    def written(
        self, name: str, shape: tuple[int, ...], row: Callable[[int], np.ndarray]
    ) -> np.ndarray | None:
        """Write a float32 array a row at a time, since it need not fit in memory, and `find` it."""
        size = 4 * math.prod(shape[1:])
        if not self._has_room(size * shape[0]):
            return None
        with suppress(OSError), self._writing(name) as file:
            np.lib.format.write_array_header_1_0(
                file, {"descr": "<f4", "fortran_order": False, "shape": shape}
            )
            file.flush()
            start = file.tell()

            def fill(first: int, last: int) -> None:
                with Path(file.name).open("rb+") as own:
                    own.seek(start + first * size)
                    own.writelines(row(index).data for index in range(first, last))

            in_threads(fill, shape[0], size * shape[0])
        return self.find(name)

    def _file(self, name: str) -> Path:
        assert self.folder
        return self.folder / f"{self.fit}-{name}.npy"

    def _has_room(self, size: int) -> bool:
        if not self.folder or not os.access(self.folder.parent, os.W_OK):
            return False
        return size < GREATEST_SHARE * shutil.disk_usage(self.folder.parent).free

    @contextmanager
    def _writing(self, name: str) -> Iterator[BinaryIO]:
        assert self.folder
        self.folder.mkdir(exist_ok=True)
        for draft in self.folder.glob(DRAFTS):
            discard_if_abandoned(draft)
        for stale in self.folder.glob("*-*.npy"):
            if not stale.name.startswith(self.fit):
                stale.unlink(missing_ok=True)
        with publishing(self._file(name)) as draft, draft.open("wb") as file:
            yield file
