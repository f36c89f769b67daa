"""Opens HDF5 files for reading."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import h5py


@contextmanager
def reading(source: Path) -> Iterator[h5py.File]:
    """With no lock, since locks fail on cluster file systems."""
    with ExitStack() as stack:
        try:
            file = h5py.File(source, "r", locking=False)
        except OSError:
            # HDF5 refuses a file that this process has open with other flags, as a notebook may.
            # Through a stream it cannot tell, and a file that is truly damaged fails again.
            file = h5py.File(stack.enter_context(source.open("rb")), "r")
        yield stack.enter_context(file)
