"""The runs among a user's data, and converting them to results on every core."""

import multiprocessing
import os
import re
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor, Future
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from active_rmi.config import Config
from active_rmi.data.arrays import read_arrays
from active_rmi.data.fields import Fields
from active_rmi.data.space import Params
from active_rmi.data.threads import available_cores
from active_rmi.errors import ActiveRmiError, OutputError
from active_rmi.io import professor
from active_rmi.io.runfile import write_run
from active_rmi.simulation import has_reader, load_reader
from active_rmi.simulators.readers import by_name
from active_rmi.workflows.exchange.external import ANSWER_SHARE

IN_FLIGHT_BYTES = 2e9
FEWEST_FOR_WORKERS = 8  # runs
# The files that list others, and how: by an attribute, or in XDMF as "file.h5:/dataset".
LISTING = re.compile(r"\.(pvd|pvt.|vtmb?|xdmf|xmf)", re.IGNORECASE)
LISTED = re.compile(r'\b(?:file|Source|href)="([^"]+)"|>\s*([^<>:]+):/')

Columns = Sequence[str] | None  # the parameters in the order of files that do not name them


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
        return self.frames or _with_listed(self.path)


@dataclass(frozen=True)
class Converted:
    """A result that waits in a scratch folder."""

    file: Path
    kind: str  # of its domain
    content: str  # changes whenever its point or its values do


Result = Converted | str | OutputError  # a run, why it failed, or why it cannot be read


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
    # A user's reader may mean something else by this key.
    fields = options["fields"] if isinstance(options.get("fields"), dict) else None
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


def convert_in_order(
    entries: Sequence[Entry], config: Config, columns: Columns, folder: Path, run_bytes: int
) -> Iterator[Result]:
    """Other processes work a few runs ahead, as many as fit in memory at `run_bytes` each."""
    jobs = [(entry, config, columns, folder / f"{place}.h5") for place, entry in enumerate(entries)]
    workers = min(available_cores(), int(IN_FLIGHT_BYTES // max(run_bytes, 1)))
    if workers < 2 or len(jobs) < FEWEST_FOR_WORKERS:
        yield from (_converted(*job) for job in jobs)
        return
    from joblib.externals.loky import ProcessPoolExecutor  # which does not run the user's script again

    # A fork has the libraries loaded already. A user's reader may hold threads, which would not survive one.
    own_reader = has_reader(config) and any(entry.path and entry.path.is_dir() for entry in entries)
    pool = ProcessPoolExecutor(workers, context=None if own_reader else multiprocessing.get_context("fork"))
    ahead = deque[Future[Result]]()
    try:
        for place in range(len(jobs)):
            for job in jobs[place + len(ahead) : place + 2 * workers]:
                ahead.append(pool.submit(_converted, *job))
            yield ahead.popleft().result()
    except BrokenExecutor as error:
        raise ActiveRmiError(
            f"A reader crashed at or just after {entries[place].label}. The runs before it are imported."
        ) from error
    finally:
        pool.shutdown(kill_workers=bool(ahead))


def _converted(entry: Entry, config: Config, columns: Columns, file: Path) -> Result:
    if entry.failure:
        return entry.failure
    try:
        fields = read_entry(entry, config, columns)
    except OutputError as error:
        return error
    checksum = write_run(file, entry.params, fields, config.units, config.space)
    return Converted(file, fields.layout.domain.kind, f"{entry.params} {fields.layout.digest} {checksum}")


def _with_listed(file: Path, depth: int = 2) -> list[Path]:
    if not (depth and LISTING.fullmatch(file.suffix)):
        return [file]
    names = dict.fromkeys(
        "".join(found).strip() for found in LISTED.findall(file.read_text("utf-8", "replace"))
    )
    listed = filter(os.path.isfile, (file.parent / name for name in names))
    return [file, *(part for own in listed for part in _with_listed(own, depth - 1))]
