"""Brings in runs from a folder in Professor's layout, or from a table of points and run folders."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from active_rmi.config import Config
from active_rmi.data.common_layout import check_kind, on_own_layout
from active_rmi.data.fields import Fields, Layout
from active_rmi.data.progress import Report
from active_rmi.data.run import Run, State
from active_rmi.errors import InputError, OutputError
from active_rmi.io import professor
from active_rmi.io.atomic import read_json, scratch_folder, write_json
from active_rmi.io.runfile import read_fields
from active_rmi.io.sources import digest, stamp
from active_rmi.io.table import FAILURE_HEADING, Row, read_points
from active_rmi.simulation import has_reader, load_reader, reader_version
from active_rmi.simulators.readers.by_name import is_output
from active_rmi.store import RawOutput, Store
from active_rmi.store.catalog import DamagedResult, checked
from active_rmi.store.repair import is_damaged, is_truncated
from active_rmi.workflows.exchange.entries import Converted, Entry, convert_in_order, read_entry
from active_rmi.workflows.exchange.external import ExternalResults, within_bounds

PATH_HEADINGS = ("folder", "run folder", "run_folder", "directory", "dir", "workdir", "path", "file", "run")
SOURCE_FILE = "source.json"  # beside an imported result: where it came from, and how that stood then
MAX_REASONS = 10
TABLE_NEEDED = "Give a CSV with a column for each parameter, and one named folder for each run's files."


@dataclass
class Imported:
    added: list[Run] = field(default_factory=list)
    replaced: list[Run] = field(default_factory=list)  # by corrected results; the earlier ones are kept
    known: list[str] = field(default_factory=list)  # what the campaign had already
    rejected: dict[str, str] = field(default_factory=dict)  # with the reason for each


class Importer:
    """Nothing is written before `add`, and nothing in the source ever."""

    def __init__(
        self, source: Path, config: Config, store: Store, columns: Sequence[str] | None = None
    ) -> None:
        """`columns` are the parameters in the order that files have them, if that is not the config's."""
        self._columns = columns
        self._source, self._config, self._store = source, config, store
        self._outcome, self._known = Imported(), set[str]()
        self._replacing: dict[str, Run] = {}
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

    def first_layout(self) -> Layout | None:
        """That of the first run which can be used, to tell the sizes by. With none, there is no campaign."""
        if own := self._first_run_layout:
            return on_own_layout(own, self._config.output)
        if self._store.exists() and any(entry.failure for entry in self._entries):
            return None
        raise self._nothing_usable()

    def plan(self, *, accept_changes: bool) -> None:
        """Find which entries the campaign has already, and which of its runs the others replace."""
        external, at_point = ExternalResults(self._store, self._config.space), defaultdict(list)
        for entry in self._entries:
            runs = external.at(entry.params)
            if entry.failure and any(run.state is not State.PENDING for run in runs):
                self._note_failure(entry, runs)
            elif not entry.failure and (
                completed := tuple(run.id for run in runs if run.file and not is_truncated(run.file))
            ):
                at_point[completed].append(entry)
        conflicts = []
        for ids, entries in at_point.items():
            runs = list(map(self._store.run, ids))
            matches = {entry.label: self._match(entry, runs) for entry in entries}
            self._known |= {label for label, run in matches.items() if run}
            unmatched = {run.id: run for run in runs if run not in matches.values()}
            for entry in entries:
                if matches[entry.label] or entry.label in self._outcome.rejected:
                    continue
                # With no other run to stand for, it repeats the point, and is kept beside the earlier one.
                corrected = [
                    run for run in unmatched.values() if self._source_of(run)[0] == _source(entry)[0]
                ]
                if run := next(iter(corrected or unmatched.values()), None):
                    self._replacing[entry.label] = unmatched.pop(run.id)
                    conflicts += (
                        []
                        if corrected or is_damaged(self._store.result(run.id))
                        else [f"  {entry.label} differs from run {run.id}"]
                    )
        if conflicts and not accept_changes:
            cure = (
                "To replace those results, add --accept-changes. To keep both, list both in one table. "
                "Nothing was imported."
            )
            raise InputError(
                "\n".join(["Other results are stored at the same points:", *conflicts[:MAX_REASONS], cure])
            )

    def add(self, report: Report) -> Imported:
        outcome, external = self._outcome, ExternalResults(self._store, self._config.space)
        kind = layout.domain.kind if (layout := self._store.layout) else None
        written: dict[str, Run] = {}
        contents: set[str] = set()
        size = 8 * math.prod(own.shape) if (own := self._first_run_layout) else 0
        new = [e for e in self._entries if e.label not in outcome.rejected and e.label not in self._known]
        with scratch_folder(self._store.folder / "imported") as folder:
            results = convert_in_order(new, self._config, self._columns, folder, size)
            for done, (entry, result) in enumerate(zip(new, results, strict=True)):
                report("Runs", done, len(new))
                try:
                    if isinstance(result, OutputError):
                        raise result
                    if isinstance(result, Converted):
                        check_kind(result.kind, kind or result.kind)
                        if result.content in contents:  # listed twice
                            self._known.add(entry.label)
                            continue
                        contents.add(result.content)
                    written[entry.label] = self._record(entry, result, external)
                except OutputError as error:
                    self._reject(entry.label, error)
        unfit = self._store.review()
        for label, run in written.items():
            if run.id in unfit:
                outcome.rejected[label] = unfit[run.id]
                if label not in self._replacing:
                    self._store.retract(run)
            else:
                (outcome.replaced if label in self._replacing else outcome.added).append(run)
        outcome.known = [entry.label for entry in self._entries if entry.label in self._known]
        if not (outcome.added or outcome.replaced or outcome.known):
            raise self._nothing_usable()
        return outcome

    @cached_property
    def _first_run_layout(self) -> Layout | None:
        for entry in self._entries:
            try:
                if not (entry.failure or entry.label in self._known):
                    on_own_layout(layout := self._fields(entry).layout, self._config.output)
                    return layout
            except OutputError as error:
                self._reject(entry.label, error)
        return None

    def _record(self, entry: Entry, result: Converted | str, external: ExternalResults) -> Run:
        outcome = result.file if isinstance(result, Converted) else result
        run = external.record(
            entry.params, outcome, "imported", self._raw(entry), self._replacing.get(entry.label)
        )
        write_json(self._store.result(run.id).with_name(SOURCE_FILE), _source(entry))
        return run

    def _note_failure(self, entry: Entry, runs: list[Run]) -> None:
        if completed := next((run for run in runs if run.file), None):
            self._reject(
                entry.label, OutputError(f"it is listed as failed, but run {completed.id} completed there")
            )
        else:
            self._known.add(entry.label)

    def _match(self, entry: Entry, runs: list[Run]) -> Run | None:
        """The run that holds this entry already. An untouched source is not read to tell."""
        if same := next((run for run in runs if self._source_of(run) == _source(entry)), None):
            return same
        try:
            fields = self._fields(entry)
        except OutputError as error:
            self._reject(entry.label, error)
            return None
        for run in runs:
            with suppress(DamagedResult):
                stored = checked(read_fields, self._store.result(run.id))
                if _agree(fields, stored) or _agree(stored, fields):
                    return run
        return None

    def _source_of(self, run: Run) -> list[str]:
        return read_json(self._store.result(run.id).with_name(SOURCE_FILE)) or ["", ""]

    def _files(self) -> Iterator[Entry]:
        whole = self._source.is_dir()
        files = professor.run_files(self._source) if whole else [self._source]
        if not files:
            raise InputError(f"{self._source} holds no .h5 files. {TABLE_NEEDED}")
        runs, unusable = professor.find_runs(files, self._config.space, self._columns)
        labels = {file: str(file).removeprefix(f"{self._source}/") for file in files}
        for file, reason in unusable.items():
            self._reject(labels[file], reason)
        for params, own, by_frame in runs:
            try:
                yield self._bounded(Entry(labels[own[0]], params, own[0], frames=own * by_frame))
            except OutputError as error:
                self._reject(labels[own[0]], error)

    def _rows(self) -> Iterator[Entry]:
        if is_output(self._source):
            raise InputError(
                f"{self._source} is one run's output, and does not say at which point. {TABLE_NEEDED}"
            )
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
        if outside := self._config.space.out_of_bounds(params):
            raise OutputError(" ".join(outside))
        return replace(entry, params=params)

    def _fields(self, entry: Entry) -> Fields:
        return read_entry(entry, self._config, self._columns)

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


def _source(entry: Entry) -> list[str]:
    """Its path, and a digest that changes whenever anything there is written."""
    if entry.path is None or not entry.path.exists():
        return ["nowhere", ""]
    files = entry.files()
    return [str(entry.path.resolve()), digest([stamp(file.resolve()) for file in files])]


def _agree(run: Fields, other: Fields) -> bool:
    """Whether the other is this run, as an export or a campaign of format 1 has it: resampled and rounded."""
    try:
        values = run.resampled(other.layout).flat
    except OutputError:
        return False
    rounding = 1e-6 * np.nan_to_num(np.abs(values)).max(axis=(0, 2), keepdims=True)
    exact = other.values.dtype == np.float64 and run.layout == other.layout
    return np.allclose(values, other.flat, rtol=0, atol=0 if exact else rounding, equal_nan=True)
