"""The properties that every reader must have."""

import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from active_rmi.config import load_config
from active_rmi.data.arrays import read_arrays
from active_rmi.data.fields import Fields
from active_rmi.errors import OutputError
from active_rmi.io.sources import essence
from active_rmi.simulation import load_reader
from active_rmi.testing.harness import require


def check_reader(
    spec: str, folder: Path | str, output: dict[str, Any] | None = None, **options: Any
) -> Fields:
    """It must give usable output, change no file, read a moved folder alike, and raise for an empty one.

    Args:
        spec: `file.py:name`, `module:name`, or a registered name.
        folder: One run's output. Only copies of it are read.
        output: The config's `[output]` table, if the reader needs one.
        options: Its `reader_options`.

    Returns:
        What it read, for checks of your own.
    """
    simulator = {"reader": spec, "reader_options": options}
    config = load_config(
        {"parameters": {"a": {"low": 0, "high": 1}}, "simulator": simulator, "output": output or {}}
    )
    reader = load_reader(config)

    def read(place: Path) -> Fields:
        return read_arrays(reader(place), config.output)

    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(shutil.copytree(folder, Path(scratch, "first")))
        before = essence(copy)
        try:
            fields = read(copy)
        except OutputError as error:
            raise AssertionError(f"Its output cannot be used: {error}.") from error
        require(essence(copy) == before, "It changed the run's files.")
        again = read(copy.rename(copy.with_name("moved [2]")))
        same = again.layout == fields.layout and np.array_equal(again.values, fields.values, equal_nan=True)
        require(same, "It read other values the second time, from another folder.")
        copy.mkdir()
        from_nothing = None
        with suppress(Exception):
            from_nothing = read(copy)
        require(from_nothing is None, "It gave fields for an empty folder, so a crash would pass for a run.")
    return fields
