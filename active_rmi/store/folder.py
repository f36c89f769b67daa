"""The campaign folder. Every file in it is published whole, and a run's state is read off its files."""

import os
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from active_rmi.config import Config
from active_rmi.data.fields import Fields, Layout
from active_rmi.data.run import Proposal, Run, State
from active_rmi.data.sample import Sample
from active_rmi.data.space import Params
from active_rmi.errors import InputError
from active_rmi.io.atomic import DamagedFile, read_json, write_json
from active_rmi.store.attempt import UNFIT_FILE, VERSION_FILE, Attempt
from active_rmi.store.catalog import Catalog, DamagedResult, arrange, checked
from active_rmi.store.manifest import MANIFEST_FILE, Manifest, load_manifest, save_manifest

RESULT, EARLIER_RESULT = "result.h5", "earlier-result.h5"


class Store:
    def __init__(self, folder: Path | str) -> None:
        self.folder = Path(folder).expanduser().resolve()
        self._manifest_file = self.folder / MANIFEST_FILE
        self.catalog = Catalog()
        self.model_file = self.folder / "model.json"
        self._next_id: int | None = None

    def exists(self) -> bool:
        return self._manifest_file.is_file()

    def check_vacant(self) -> None:
        """Refuse to start a campaign among other people's files."""
        if self.folder.is_file():
            raise InputError(f"{self.folder} is a file. Give a folder with --dir.")
        taken = [name for name in ("runs", "rounds", "model.json") if (self.folder / name).exists()]
        if taken:
            raise InputError(f"{self.folder} holds {taken[0]} but no campaign. Choose another --dir.")

    @cached_property
    def manifest(self) -> Manifest:
        return load_manifest(self.folder)

    def save_manifest(self, manifest: Manifest) -> None:
        save_manifest(self.folder, manifest)
        self.manifest = manifest

    @property
    def config(self) -> Config:
        return self.manifest.config

    @property
    def layout(self) -> Layout | None:
        """The fields, times and domain on which the runs are learned, once one has completed."""
        return arrange(self.own_layouts(), self.config.output)[0] if self.exists() else None

    def own_layouts(self) -> dict[int, Layout]:
        """Of every whole result, by its run's id."""
        layouts = {}
        for run_id in self._ids():
            with suppress(FileNotFoundError, NotADirectoryError, DamagedResult):
                layouts[run_id] = self.catalog.header(f"{self.folder}/runs/{run_id:04d}/{RESULT}")[0]
        return layouts

    def result(self, run_id: int) -> Path:
        """Where a run's result is, or will be, whether or not it can be used."""
        return self._run_folder(run_id) / RESULT

    def sample(self, run: Run) -> Sample:
        """A run that has a result."""
        from active_rmi.io.runfile import read_values

        file = run.file or self.result(run.id)
        layout, content = self.catalog.header(file)
        return Sample(run.params, layout, partial(checked, read_values, file), content, run.free)

    def review(self, layouts: Mapping[int, Layout] | None = None) -> dict[int, str]:
        """Mark as failed the runs that do not fit the others, and no more those that now do. None is lost.

        Args:
            layouts: `own_layouts`, if they are at hand.

        Returns:
            The reason for each run that does not fit.
        """
        unfit = arrange(self.own_layouts() if layouts is None else layouts, self.config.output)[1]
        for mark in self.folder.glob(f"runs/*/{UNFIT_FILE}"):
            if int(mark.parent.name) not in unfit:
                mark.unlink(missing_ok=True)
        for run_id, reason in unfit.items():
            if read_json(mark := self._run_folder(run_id) / UNFIT_FILE) != reason:
                write_json(mark, reason)
        return unfit

    def runs(self) -> list[Run]:
        return [run for run in map(self._read_run, self._ids()) if run]

    def run(self, run_id: int) -> Run:
        run = self._read_run(run_id)
        if run is None:
            raise InputError(f"There is no run {run_id} in {self.folder}.")
        return run

    def add(self, proposal: Proposal, run_id: int | None = None) -> Run:
        """Record a proposal under the next free id. An id that is given and taken raises FileExistsError."""
        if run_id is not None:
            self._run_folder(run_id).mkdir(parents=True, exist_ok=True)
            write_json(self._run_folder(run_id) / "proposal.json", asdict(proposal), exclusive=True)
            return Run(**asdict(proposal), id=run_id)
        while True:
            chosen, self._next_id = self._next_id or self._first_free_id(), None
            if os.path.lexists(folder := self._run_folder(chosen)) and not folder.is_dir():
                raise InputError(f"{folder} is in a new run's way. Move it elsewhere.")
            with suppress(FileExistsError):  # another process has added runs meanwhile
                run = self.add(proposal, chosen)
                self._next_id = chosen + 1
                return run

    def attempts(self, run_id: int) -> list[Attempt]:
        folder = self._run_folder(run_id)
        return [Attempt(folder / f"attempt-{number}") for number in _attempt_numbers(_names(folder))]

    def new_attempt(self, run_id: int) -> Attempt:
        """Once this returns, no earlier attempt can publish, even if it is still running somewhere."""
        earlier = self.attempts(run_id)
        attempt = earlier[-1].successor if earlier else Attempt(self._run_folder(run_id) / "attempt-1")
        attempt.workdir.mkdir(parents=True)
        for superseded in earlier:
            superseded.close_outbox()
        return attempt

    def withdraw(self, attempt: Attempt) -> Run | None:
        """Forget an attempt that never started, and its run too if that has had no other."""
        if attempt.started is None:
            shutil.rmtree(attempt.folder)
        if self.attempts(attempt.run_id):
            return self.run(attempt.run_id)
        self._next_id = None
        (attempt.folder.parent / "proposal.json").unlink()
        shutil.rmtree(attempt.folder.parent)
        return None

    def move(self, run: Run, params: Params) -> Run:
        """Put a run that has no result yet at the point that was in fact simulated."""
        file = self._run_folder(run.id) / "proposal.json"
        write_json(file, read_json(file) | {"params": params})
        return self.run(run.id)

    def reopen(self, runs: Iterable[Run]) -> None:
        """Make ended runs pending again. Their results are set aside."""
        self.withdraw_assessment()
        for run in runs:
            attempt = (self.attempts(run.id) or [self.new_attempt(run.id)])[-1]
            attempt.forget_failure()
            with suppress(FileNotFoundError):
                self.result(run.id).replace(attempt.folder / EARLIER_RESULT)
            (self._run_folder(run.id) / UNFIT_FILE).unlink(missing_ok=True)

    def publish(self, run: Run, fields: Fields, by: Attempt | None = None) -> None:
        """Store a run's output as it is. A superseded attempt gets an OSError."""
        from active_rmi.io.runfile import write_run  # `status` need not wait for h5py

        written = by.outbox / RESULT if by else self.result(run.id)
        write_run(written, run.params, fields, self.config.units, self.config.space)
        written.replace(self.result(run.id))

    def retract(self, run: Run) -> None:
        """Undo the import of a run, whose source is untouched. A suggestion is then pending again."""
        if run.free:
            (self._run_folder(run.id) / "proposal.json").unlink()
            shutil.rmtree(self._run_folder(run.id))
            self._next_id = None
        else:
            self.result(run.id).unlink()
            self.new_attempt(run.id)  # or its output would be read again

    def load_model(self) -> dict[str, Any] | None:
        """The learner's last state. It is only a cache, so a damaged one counts as none."""
        with suppress(DamagedFile):
            return read_json(self.model_file)
        return None

    def save_model(self, state: dict[str, Any]) -> None:
        write_json(self.model_file, state)

    def withdraw_assessment(self) -> None:
        """For when the saved one is of other runs or settings than the campaign's. Its history stays."""
        if (state := self.load_model()) and state.pop("assessment", None):
            self.save_model(state)

    def round_files(self) -> list[Path]:
        return sorted(self.folder.glob("rounds/*.json"))

    def last_round(self) -> dict[str, Any] | None:
        files = self.round_files()
        return read_json(files[-1]) if files else None

    def save_round(self, first_run: int, record: dict[str, Any]) -> None:
        (self.folder / "rounds").mkdir(exist_ok=True)
        write_json(self.folder / "rounds" / f"{first_run:06d}.json", record)

    def _run_folder(self, run_id: int) -> Path:
        return self.folder / "runs" / f"{run_id:04d}"

    def _ids(self) -> list[int]:
        return sorted({int(name) for name in _names(self.folder / "runs") if name.isdecimal()})

    def _first_free_id(self) -> int:
        last = max(self._ids(), default=0)
        # A driver may have died between making a folder and filling it.
        return last + (self._run_folder(last) / "proposal.json").exists()

    def _read_run(self, run_id: int) -> Run | None:
        """One listing and one small read, with no Path built in vain: `status` does this for every run."""
        folder = f"{self.folder}/runs/{run_id:04d}"
        proposal = read_json(f"{folder}/proposal.json")
        if proposal is None:
            return None
        names = _names(folder)
        known = proposal | {"id": run_id, "attempts": len(attempts := _attempt_numbers(names))}
        if attempts:
            known["version"] = read_json(f"{folder}/attempt-{attempts[-1]}/{VERSION_FILE}")
        if RESULT in names and UNFIT_FILE in names and (reason := read_json(f"{folder}/{UNFIT_FILE}")):
            return Run(**known, state=State.FAILED, reason=reason)
        if RESULT in names:
            return Run(**known, state=State.COMPLETED, file=Path(folder, RESULT))
        reason = Attempt(Path(folder, f"attempt-{attempts[-1]}")).failure if attempts else None
        return Run(**known, state=State.FAILED if reason else State.PENDING, reason=reason)


def _names(folder: Path | str) -> list[str]:
    try:
        return os.listdir(folder)  # noqa: PTH208
    except (FileNotFoundError, NotADirectoryError):
        return []


def _attempt_numbers(names: list[str]) -> list[int]:
    numbers = (name.removeprefix("attempt-") for name in names if name.startswith("attempt-"))
    return sorted(int(number) for number in numbers if number.isdecimal())
