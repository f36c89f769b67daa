"""The Python API: open a campaign, run it, ask and tell, predict."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from active_rmi import plugins
from active_rmi.config import DEFAULT_PRESET, ConfigSource, load_config, override
from active_rmi.config.decks import check_room, with_deck_formats
from active_rmi.data.fields import Prediction
from active_rmi.data.run import Proposal, Run, State, spent
from active_rmi.errors import ActiveRmiError, InputError
from active_rmi.executors.batch import BatchExecutor
from active_rmi.simulation import check_initial_state, check_simulator, load_reader, simulator_sources
from active_rmi.store import Attempt, Manifest, Store, claimed
from active_rmi.workflows.changes import check_changes
from active_rmi.workflows.checking import check_learner
from active_rmi.workflows.dispatcher import describe_failure
from active_rmi.workflows.evaluate import evaluate
from active_rmi.workflows.exporting import export
from active_rmi.workflows.held_out import HeldOut, Report
from active_rmi.workflows.importing import Imported, Importer
from active_rmi.workflows.ledger import Ledger
from active_rmi.workflows.loop import Ending, Loop, Progress
from active_rmi.workflows.placement import open_executor, open_placement
from active_rmi.workflows.planner import Planner, Request
from active_rmi.workflows.reread import reread
from active_rmi.workflows.resettle import longer_layout, resettle
from active_rmi.workflows.status import Status, read_status

if TYPE_CHECKING:
    from active_rmi.learner.model import Model
    from active_rmi.learner.scoring import Evaluation
    from active_rmi.learner.strategies import Strategy

MAX_BUDGET = 100_000


@dataclass(frozen=True)
class Outcome:
    ending: Ending
    status: Status


class Campaign:
    """A folder of runs, and the model learned from them.

    An existing campaign keeps its settings unless others are given. Nothing is written before
    the first `run`, `ask` or `tell`.
    """

    def __init__(
        self,
        folder: Path | str | None = None,
        config: ConfigSource | None = None,
        *,
        strategy: str | None = None,
        surrogate: str | None = None,
        seed: int | None = None,
        accept_changes: bool = False,
    ) -> None:
        given = None if config is None else load_config(config)
        self.store = Store(folder or Path("results", given.name if given else DEFAULT_PRESET))
        if self.store.exists():
            stored = self.store.config
            # What an earlier command chose for the learner holds, unless the config speaks of it.
            chosen = given.learner.model_dump(exclude_unset=True) if given else {}
            given = override(given or stored, learner=stored.learner.model_dump() | chosen)
        self.config = override(
            given or load_config(DEFAULT_PRESET),
            learner={"strategy": strategy, "surrogate": surrogate, "seed": seed},
        )
        self._accept_changes = accept_changes

    @classmethod
    def open(cls, folder: Path | str) -> "Campaign":
        """A campaign that must exist already."""
        return cls(folder, Store(folder).config)

    @property
    def folder(self) -> Path:
        return self.store.folder

    def status(self) -> Status:
        return read_status(Store(self.folder))

    def run(
        self,
        budget: int,
        *,
        workers: int | None = None,
        executor: str | None = None,
        sync: bool = False,
        tolerance: float | None = None,
        report: Callable[[Progress], None] = lambda progress: None,
        strategy: "Strategy | None" = None,
        first: Sequence[Proposal] = (),
    ) -> Outcome:
        """Simulate and learn until `budget` runs are spent in all, or the error is within `tolerance`.

        For this call alone, the points in `first` go first, and `strategy` chooses the rest.
        """
        if not 1 <= budget <= MAX_BUDGET:
            raise InputError(f"The budget must be from 1 to {MAX_BUDGET:,} simulations, not {budget}.")
        if tolerance is not None and not 0 < tolerance < math.inf:
            raise InputError(
                f"The tolerance must be a positive share of the range, such as 0.005, not {tolerance}."
            )
        execution = {"workers": workers, "executor": executor}
        self.config = with_deck_formats(override(self.config, execution=execution))
        plugins.check(self.config.execution.executor, "executors")
        check_simulator(self.config)
        manifest = self._checked_manifest(budget)
        check_room(self.config, budget + sum(run.free for run in self.store.runs()))
        self._check_no_job_is_abandoned()
        with open_placement(self.config.execution) as (simulations, host), self._writing(manifest):
            for proposal in first[: max(0, budget - spent(self.store.runs()))]:
                self.store.add(proposal)
            loop = Loop(
                self.store,
                simulations,
                host.host(Planner, self.folder, strategy),
                sync=sync,
                tolerance=tolerance,
            )
            ending = loop.run(report)
        status = self.status()
        if status.failed and not status.completed:
            last = next(run for run in reversed(status.runs) if run.state is State.FAILED)
            raise ActiveRmiError(
                f"Every simulation failed.\n{describe_failure(self.store.attempts(last.id)[-1])}"
            )
        return Outcome(ending, status)

    def ask(self, count: int = 1) -> list[Run]:
        """The next points to simulate, recorded as pending until `tell` hears of them."""
        if not 1 <= count <= MAX_BUDGET:
            raise InputError(f"Ask for 1 to {MAX_BUDGET:,} points, not {count}.")
        manifest = self._checked_manifest()
        check_initial_state(self.config)
        check_room(self.config, len(self.store.runs()) + count)
        manifest.budget = max(manifest.budget, spent(self.store.runs()) + count)
        with self._writing(manifest):
            plan = self._planner(Request(count, manifest.budget))
            return [self.store.add(replace(proposal, external=True)) for proposal in plan.proposals]

    def tell(
        self, point: Run | Mapping[str, object], output: Mapping[str, Any] | None = None, *, failure: str = ""
    ) -> Run:
        """Record a simulation's output, or why it failed. A point that was not asked for costs no budget.

        Output that cannot be used raises OutputError, and leaves the run as it was.
        """
        if (output is None) != bool(failure):
            raise InputError("Tell either an output or a failure.")
        params = self.config.space.parse(point.params if isinstance(point, Run) else point)
        fields = None if output is None else self.config.output.read(output)
        if not self.store.exists():
            self._save(self._checked_manifest())
        ledger = Ledger(self.store, self.config.space)
        run = ledger.find(params)
        if run and run.state is State.COMPLETED:
            raise InputError(f"Run {run.id} already has a result for {params}.")
        return ledger.record(params, fields or failure, "told")

    def import_runs(self, source: Path | str, report: Report = lambda task, done, total: None) -> Imported:
        """Add the runs of a folder in Professor's layout, or of a CSV of points and run folders."""
        manifest = self._checked_manifest()
        check_initial_state(self.config)
        importer = Importer(Path(source).expanduser(), self.config, self.store)
        typical = None if self.store.layout else importer.typical_run()
        with self._writing(manifest):
            if typical:
                self.store.settle(typical)
            return importer.add(report)

    def export(self, folder: Path | str) -> list[Path]:
        """Write the completed runs in Professor's layout."""
        return export(self.store, Path(folder).expanduser())

    def fit(self) -> None:
        """Fit and assess the model on the runs so far, so that `status` and `predict` need not."""
        self._planner(Request(0, self.store.manifest.budget))

    def reread(self) -> list[Run]:
        """Read every finished run again. Other commands do so unasked when the reader's own file changes."""
        load_reader(self.config)
        with self._writing(
            self._checked_manifest(Store(self.folder).manifest.budget), everything=True
        ) as runs:
            return runs

    def cancel(self) -> int:
        """End the batch jobs that a stopped driver left, and count them. Their runs stay pending."""
        with claimed(self.folder):
            if attempts := self._queued():
                with open_executor(self.store.config.execution) as executor:
                    if not isinstance(executor, BatchExecutor):
                        raise InputError("This campaign has moved to an executor that has no queue.")
                    executor.cancel(attempts)
        return len(attempts)

    def predict(self, params: Mapping[str, object], times: Sequence[float] | None = None) -> Prediction:
        """The fields at a point, at the campaign's times or at any between its first and last."""
        return next(self.predict_many([params], times))

    def predict_many(
        self, points: Iterable[Mapping[str, object]], times: Sequence[float] | None = None
    ) -> Iterator[Prediction]:
        """Predictions one at a time, so that any number fit in memory. All input is checked first."""
        checked = [self.config.space.parse(point) for point in points]
        layout = self.store.layout
        if layout is None:
            raise InputError(
                f"No run in {self.folder} has completed yet, so there is nothing to predict from."
            )
        layout.time_stencil(times)
        return self.model().predict(checked, times)

    def model(self) -> "Model":
        """The model of every run completed so far."""
        return self._planner.learner.model()

    def evaluate(
        self,
        held_out: HeldOut,
        *,
        workers: int | None = None,
        executor: str | None = None,
        report: Report = lambda task, done, total: None,
    ) -> "Evaluation":
        """Score the model against a folder of runs, or against this many fresh random simulations."""
        config = override(self.config, execution={"workers": workers, "executor": executor})
        return evaluate(self.store, config, self.model(), held_out, report)

    @cached_property
    def _planner(self) -> Planner:
        return Planner(self.folder)

    def _checked_manifest(self, budget: int | None = None) -> Manifest:
        check_learner(self.config)
        manifest = Manifest(config=self.config, sources=simulator_sources(self.config), budget=budget or 0)
        stored = Store(self.folder)
        if not stored.exists():
            stored.check_vacant()
            return manifest
        manifest.budget = budget or stored.manifest.budget
        proven = any(run.state is State.COMPLETED for run in stored.runs())
        check_changes(stored.manifest, manifest, accepted=self._accept_changes, proven=proven)
        return manifest

    def _queued(self) -> list[Attempt]:
        pending = [run for run in self.store.runs() if run.state is State.PENDING]
        return [a for run in pending for a in self.store.attempts(run.id) if a.job_file.exists()]

    def _check_no_job_is_abandoned(self) -> None:
        was = Store(self.folder).config.execution.executor if self._queued() else None
        if was not in (None, self.config.execution.executor) and not self._accept_changes:
            raise InputError(
                f"This campaign has jobs in the queue. Adopt them with --executor {was}, end them with "
                "`cancel`, or give them up with --accept-changes."
            )

    @contextmanager
    def _writing(self, manifest: Manifest, *, everything: bool = False) -> Iterator[list[Run]]:
        """Hold the campaign under these settings. Yields the runs that were read again to suit them."""
        with claimed(self.folder):
            self._save(manifest)
            if runs := reread(self.store, everything=everything):
                self.__dict__.pop("_planner", None)
            if (layout := longer_layout(self.store, self.store.runs())) and not self._queued():
                resettle(self.store, layout)
            yield runs

    def _save(self, manifest: Manifest) -> None:
        if self.store.exists() and self.store.config != manifest.config:
            self.__dict__.pop("_planner", None)
        self.store.save_manifest(manifest)
