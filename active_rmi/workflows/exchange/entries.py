"""The runs among a user's data, and reading them on every core."""

import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor, Future
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError, parse

import numpy as np

from active_rmi.config import Config
from active_rmi.data.arrays import read_arrays
from active_rmi.data.fields import Fields
from active_rmi.data.space import Params
from active_rmi.data.threads import available_cores
from active_rmi.errors import ActiveRmiError, OutputError
from active_rmi.io import professor
from active_rmi.simulation import has_reader, load_reader
from active_rmi.simulators.readers import by_name
from active_rmi.workflows.exchange.external import ANSWER_SHARE

WORTH_WORKERS = 5.0  # seconds of reading that are left: a worker takes a second or two to start
IN_FLIGHT_BYTES = 2e9

Columns = Sequence[str] | None  # the parameters in the order of files that do not name them
Result = Fields | str | OutputError  # a run, why it failed, or why it cannot be read


@dataclass(frozen=True)
class Entry:
    """One run. `frames` are its files, where it has one for each frame."""

    label: str
    params: Params
    path: Path | None
    failure: str = ""
    frames: list[Path] = field(default_factory=list)

    def files(self) -> list[Path]:
        """Those that tell whether it has been written again."""
        assert self.path is not None
        if self.path.is_dir():
            return sorted(filter(Path.is_file, self.path.rglob("*")))
        with suppress(ParseError):
            if self.path.suffix.lower() == ".pvd":
                listed = (self.path.parent / own.get("file", "") for own in parse(self.path).iter("DataSet"))
                return [self.path, *filter(Path.is_file, listed)]
        return self.frames or [self.path]


def read_entry(entry: Entry, config: Config, columns: Columns) -> Fields:
    if entry.path is None:
        raise OutputError("it names no folder or file")
    own, space = entry.params, config.space
    with suppress(OutputError, OSError):
        own = professor.read_point(entry.path, space, columns)[0]
    # A table whose rows have slipped against its files would teach the model nonsense.
    if np.abs(np.diff(space.to_unit([own, entry.params]), axis=0)).max() > 10 * ANSWER_SHARE:
        raise OutputError(f"the file was simulated at {own}, not at this row's point")
    arrays = (
        professor.read_frames(entry.frames, config.output)
        if entry.frames
        else read_output(entry.path, config)
    )
    return read_arrays(arrays, config.output)


def read_output(path: Path, config: Config) -> Mapping[str, Any]:
    """A run's file, or its folder by way of the config's reader. Any trouble is an OutputError."""
    options: Any = config.simulator.reader_options if config.simulator else {}
    fields = (
        options["fields"] if isinstance(options.get("fields"), dict) else None
    )  # a user's reader may differ
    try:
        if path.is_dir() and has_reader(config):
            return load_reader(config)(path.resolve())
        if path.is_dir():
            return by_name.read(path, config.output, options.get("file"), fields)
        if not path.exists():
            raise OutputError(f"there is no {path}")
        return by_name.read_files([path], config.output, fields)
    except ActiveRmiError as error:
        raise OutputError(str(error)) from error
    except (Exception, SystemExit) as error:
        raise OutputError(f"{type(error).__name__}: {error}") from error


def read_in_order(entries: Sequence[Entry], config: Config, columns: Columns) -> Iterator[Result]:
    """Once reading proves slow, other processes read a few runs ahead."""
    for done, entry in enumerate(entries, start=1):
        began = time.monotonic()
        result = _result(entry, config, columns)
        left = (time.monotonic() - began) * (len(entries) - done)
        workers = (
            min(available_cores(), int(IN_FLIGHT_BYTES // result.values.nbytes))
            if isinstance(result, Fields)
            else 1
        )
        yield result
        if done > 1 and left > WORTH_WORKERS and workers > 1:  # the first also loads libraries
            yield from _read_by_workers(entries[done:], config, columns, workers)
            return


def _read_by_workers(
    entries: Sequence[Entry], config: Config, columns: Columns, workers: int
) -> Iterator[Result]:
    from joblib.externals.loky import ProcessPoolExecutor  # which does not run the user's script again

    pool, ahead = ProcessPoolExecutor(workers), deque[Future[Result]]()
    try:
        for place in range(len(entries)):
            for later in entries[place + len(ahead) : place + workers + 1]:
                ahead.append(pool.submit(_result, later, config, columns))
            yield ahead.popleft().result()
    except BrokenExecutor as error:
        raise ActiveRmiError(
            f"A reader crashed at or just after {entries[place].label}. The runs before it are imported."
        ) from error
    finally:
        pool.shutdown(kill_workers=True)


def _result(entry: Entry, config: Config, columns: Columns) -> Result:
    try:
        return entry.failure or read_entry(entry, config, columns)
    except OutputError as error:
        return error
