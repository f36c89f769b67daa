"""Brings in runs from a folder in Professor's layout, or from a table of points and run folders."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from active_rmi.config import Config
from active_rmi.data.fields import Fields
from active_rmi.data.progress import Report
from active_rmi.data.run import Run, State
from active_rmi.data.space import Params
from active_rmi.errors import ActiveRmiError, InputError, OutputError
from active_rmi.io import professor
from active_rmi.io.table import Row, read_points
from active_rmi.simulation import has_reader, load_reader, reader_version
from active_rmi.simulators.readers import one_file
from active_rmi.store import RawOutput, Store
from active_rmi.workflows.exchange.external import ANSWER_SHARE, ExternalResults, within_bounds

PATH_HEADINGS = ("folder", "run folder", "run_folder", "directory", "dir", "workdir", "path", "file", "run")
FAILURE_HEADING = "failure"
RUNS_TO_SETTLE_FROM = 7
NEARLY_AS_LONG = 0.95
MAX_REASONS = 10


@dataclass(frozen=True)
class Entry:
    """One run among the user's data."""

    label: str
    params: Params
    path: Path | None
    failure: str = ""


@dataclass
class Imported:
    added: list[Run] = field(default_factory=list)
    known: list[str] = field(default_factory=list)  # what the campaign had already
    rejected: dict[str, str] = field(default_factory=dict)  # with the reason for each


class Importer:
    """Nothing is written before `add`, and nothing in the source ever."""

    def __init__(self, source: Path, config: Config, store: Store) -> None:
        self._source, self._config, self._store = source, config, store
        self._outcome = Imported()
        if source.resolve() == store.folder:
            raise InputError(f"{source} is to stay untouched, so give the campaign another --dir.")
        if not source.exists():
            raise InputError(f"There is no {source}. Give a folder of HDF5 files, or a CSV file.")
        table = source.is_file() and source.suffix.lower() not in professor.SUFFIXES
        self._entries = list(self._rows() if table else self._files())
        if has_reader(config):
            load_reader(config)  # one that cannot be loaded is a mistake in the config, not in each run

    def __len__(self) -> int:
        return len(self._entries)

    def typical_run(self) -> Fields | None:
        """A run to settle the times and grid, chosen so that a stray short one does not cut the rest."""
        candidates = [
            (np.ptp(fields["t"]), fields.values[0].size, entry)
            for entry, fields in islice(self._usable(), RUNS_TO_SETTLE_FROM)
        ]
        if not candidates:
            if self._store.exists() and any(entry.failure for entry in self._entries):
                return None
            raise self._nothing_usable()
        span, size = (sorted(column)[len(column) // 2] for column in list(zip(*candidates, strict=True))[:2])
        shortest = min(
            (candidate for candidate in candidates if candidate[0] >= NEARLY_AS_LONG * span),
            key=lambda candidate: (candidate[1] != size, candidate[0]),
        )
        return self._fields(shortest[2])

    def add(self, report: Report) -> Imported:
        external = ExternalResults(self._store, self._config.space)
        for done, entry in enumerate(self._entries):
            report("Runs", done, len(self._entries))
            run = external.find(entry.params)
            if run and (run.file or (entry.failure and run.state is State.FAILED)):
                self._outcome.known.append(entry.label)
            elif entry.label not in self._outcome.rejected:
                try:
                    outcome = entry.failure or self._fields(entry)
                    self._outcome.added.append(
                        external.record(entry.params, outcome, "imported", self._raw(entry))
                    )
                except OutputError as error:
                    self._reject(entry.label, error)
        if not (self._outcome.added or self._outcome.known):
            raise self._nothing_usable()
        return self._outcome

    def _files(self) -> Iterator[Entry]:
        whole = self._source.is_dir()
        files = professor.run_files(self._source) if whole else [self._source]
        if not files:
            raise InputError(
                f"{self._source} holds no .h5 files. For run folders, give a CSV that lists them."
            )
        for file in files:
            label = str(file).removeprefix(f"{self._source}/")
            try:
                yield self._bounded(Entry(label, professor.read_point(file, self._config.space), file))
            except OutputError as error:
                self._reject(label, error)

    def _rows(self) -> Iterator[Entry]:
        rows = read_points(self._source, self._config.space)
        heading = self._path_heading(rows)
        for row in rows:
            cell = row.others.get(heading, "").replace("\\", "/")
            label = f"line {row.line}" + (f" ({cell})" if cell else "")
            path = self._source.parent / cell if cell else None
            try:
                yield self._bounded(Entry(label, row.params, path, row.failure))
            except OutputError as error:
                self._reject(label, error)

    def _path_heading(self, rows: list[Row]) -> str:
        headings = {heading for row in rows for heading in row.others if heading}
        named = [heading for heading in PATH_HEADINGS if heading in headings]
        others = list(headings - {FAILURE_HEADING})
        if not (named or len(others) == 1 or headings == {FAILURE_HEADING}):
            raise InputError(f"{self._source} needs a column named folder, with each run's folder or file.")
        return [*named, *others, "folder"][0]

    def _bounded(self, entry: Entry) -> Entry:
        params = within_bounds(entry.params, self._config.space)
        if outside := self._config.space.outside(params):
            raise OutputError(" ".join(outside))
        return replace(entry, params=params)

    def _usable(self) -> Iterator[tuple[Entry, Fields]]:
        for entry in self._entries:
            try:
                if not entry.failure:
                    fields = self._fields(entry)
                    yield entry, fields.resampled(self._config.output.layout_from(fields.layout))
            except OutputError as error:
                self._reject(entry.label, error)

    def _fields(self, entry: Entry) -> Fields:
        if entry.path is None:
            raise OutputError("it names no folder or file")
        self._check_point(entry.path, entry.params)
        return self._config.output.read(read_output(entry.path, self._config))

    def _check_point(self, path: Path, params: Params) -> None:
        """A table whose rows have slipped against its files would teach the model nonsense."""
        own, space = params, self._config.space
        with suppress(OutputError, OSError):
            own = professor.read_point(path, space)
        if np.abs(np.diff(space.to_unit([own, params]), axis=0)).max() > 10 * ANSWER_SHARE:
            raise OutputError(f"the file was simulated at {own}, not at this row's point")

    def _raw(self, entry: Entry) -> RawOutput | None:
        if entry.path and not entry.failure and entry.path.is_dir() and has_reader(self._config):
            return replace(RawOutput.of(entry.path.resolve(), None), reader=reader_version(self._config))
        return None

    def _reject(self, label: str, error: OutputError) -> None:
        self._outcome.rejected[label] = str(error)

    def _nothing_usable(self) -> InputError:
        reasons = [f"  {label}: {reason}" for label, reason in self._outcome.rejected.items()]
        more = [f"  and {len(reasons) - MAX_REASONS} more"] * (len(reasons) > MAX_REASONS)
        return InputError(
            "\n".join([f"No run in {self._source} can be used:", *reasons[:MAX_REASONS], *more])
        )


def read_output(path: Path, config: Config) -> Mapping[str, Any]:
    """A run's file, or its folder by way of the config's reader. Any trouble is an OutputError."""
    try:
        if path.is_dir():
            return (
                load_reader(config)(path.resolve())
                if has_reader(config)
                else one_file.read(path, config.output)
            )
        if not path.exists():
            raise OutputError(f"there is no {path}")
        return one_file.read_file(path, config.output)
    except ActiveRmiError as error:
        raise OutputError(str(error)) from error
    except (Exception, SystemExit) as error:
        raise OutputError(f"{type(error).__name__}: {error}") from error
