"""The Python API: open a campaign, run it, ask and tell, predict."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from active_rmi import plugins
from active_rmi.config import DEFAULT_PRESET, Config, ConfigSource, load_config, override
from active_rmi.config.decks import check_room, with_deck_formats
from active_rmi.data.arrays import read_arrays
from active_rmi.data.common_layout import check_kind
from active_rmi.data.fields import Fields, Layout
from active_rmi.data.progress import Report, silent
from active_rmi.data.run import Proposal, Run, State, spent
from active_rmi.errors import ActiveRmiError, InputError, OutputError
from active_rmi.simulation import check_initial_state, check_simulator, load_reader, simulator_sources
from active_rmi.store import Manifest, Store, check_unclaimed, claimed, running_loop
from active_rmi.store.catalog import arrange
from active_rmi.store.manifest import FORMAT_VERSION
from active_rmi.store.migration import migrate
from active_rmi.store.repair import is_damaged, repair, set_result_aside
from active_rmi.workflows.changes import in_order_of, next_manifest
from active_rmi.workflows.checking import check_learner
from active_rmi.workflows.evaluation.held_out import HeldOut
from active_rmi.workflows.evaluation.scores import evaluate
from active_rmi.workflows.exchange.exporting import export
from active_rmi.workflows.exchange.external import ExternalResults
from active_rmi.workflows.exchange.importing import Imported, Importer
from active_rmi.workflows.exported_model.loading import ExportedModel
from active_rmi.workflows.exported_model.saving import check_export, export_model
from active_rmi.workflows.jobs import cancel_jobs, check_no_job_is_abandoned
from active_rmi.workflows.limits import MAX_RUNS, check_memory, check_runs, check_scale
from active_rmi.workflows.loop.dispatcher import Dispatcher, describe_failure
from active_rmi.workflows.loop.driver import Ending, Loop, Progress
from active_rmi.workflows.loop.walltime import Walltime
from active_rmi.workflows.placement import on_cluster, open_placement
from active_rmi.workflows.planner import Planner, Request
from active_rmi.workflows.predictor import Predictor
from active_rmi.workflows.reread import reread
from active_rmi.workflows.status import Status, read_status

if TYPE_CHECKING:
    import pandas

    from active_rmi.learner.model import Model
    from active_rmi.learner.scoring import Evaluation
    from active_rmi.learner.strategies import Strategy


@dataclass(frozen=True)
class Outcome:
    ending: Ending
    status: Status


class Campaign(Predictor):
    """A folder of runs, and the model learned from them.

    An existing campaign keeps its settings unless others are given. Nothing is written before
    the first `run`, `ask` or `tell`.

    Args:
        folder: By default, `results/<config's name>`.
        config: A preset's name, a TOML file or a dict.
        strategy: In place of `learner.strategy`.
        surrogate: In place of `learner.surrogate`.
        seed: In place of `learner.seed`.
        accept_changes: Carry on under a changed simulator, bounds, strategy or seed, and let an import
            replace results.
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
        self._columns = given.space.names if given else None  # of files that do not name their parameters
        self.store = Store(folder or Path("results", given.name if given else DEFAULT_PRESET))
        if self.store.exists():
            stored = self.store.config
            given = given and in_order_of(stored, given)
            # What an earlier command chose for the learner holds, unless the config speaks of it.
            chosen = given.learner.model_dump(exclude_unset=True) if given else {}
            given = override(given or stored, learner=stored.learner.model_dump() | chosen)
        self.config = override(
            given or load_config(DEFAULT_PRESET),
            learner={"strategy": strategy, "surrogate": surrogate, "seed": seed},
        )
        self._accept_changes = accept_changes
        self._is_saved = self.store.exists() and self.store.config == self.config

    @classmethod
    def open(cls, folder: Path | str) -> "Campaign":
        """A campaign that must exist already."""
        return cls(folder, Store(folder).config)

    @property
    def folder(self) -> Path:
        return self.store.folder

    @property
    def layout(self) -> Layout | None:
        return (
            arrange(self.store.own_layouts(), self._learned_config.output)[0] if self.store.exists() else None
        )

    def status(self) -> Status:
        return read_status(Store(self.folder))

    def to_dataframe(self) -> "pandas.DataFrame":
        """A row for each run. See `Status.to_dataframe`."""
        return self.status().to_dataframe()

    def __repr__(self) -> str:
        named = f"Campaign in {self.folder}, over {', '.join(self.config.parameters)}"
        if not self.store.exists():
            return f"<{named}: not begun>"
        now = self.status()
        said = now.assessment
        error = (
            f"; {said.model}, with a mean error of about {said.space_error:.3g}"
            if said and said.varied
            else ""
        )
        return f"<{named}: {now.completed} runs completed, {now.failed} failed, {now.pending} pending{error}>"

    def run(
        self,
        budget: int,
        *,
        workers: int | None = None,
        executor: str | None = None,
        sync: bool = False,
        tolerance: float | None = None,
        walltime: float | str | None = None,
        address: str | None = None,
        nodes: int | None = None,
        report: Callable[[Progress], None] = lambda progress: None,
        strategy: "Strategy | None" = None,
        first: Sequence[Proposal] = (),
    ) -> Outcome:
        """Simulate and learn until `budget` runs are spent in all, or the error is within `tolerance`.

        Args:
            budget: The campaign's total, the initial design and failed runs included.
            workers: Simulations at a time.
            executor: Where they run: "ray", "local", "slurm", or one of your own.
            sync: Work in rounds, so that the seed fixes every point.
            tolerance: Stop once the mean error is confidently below this share of the range.
            walltime: End within so many seconds, or a duration such as "1h50m".
            address: Join the Ray cluster at this HOST:PORT.
            nodes: First wait for that cluster to have so many.
            report: Is told of progress, about once a second.
            strategy: Chooses this call's points, in place of the campaign's own.
            first: Points to simulate before any other.
        """
        if budget < 1:
            raise InputError(f"The budget must be from 1 to {MAX_RUNS:,} simulations, not {budget}.")
        if tolerance is not None and not 0 < tolerance < math.inf:
            raise InputError(
                f"The tolerance must be a positive share of the range, such as 0.005, not {tolerance}."
            )
        limit = Walltime.of(walltime)
        execution = {"workers": workers, "executor": executor or (None if address is None else "ray")}
        self.config = with_deck_formats(override(self.config, execution=execution))
        plugins.check(self.config.execution.executor, "executors")
        placed = on_cluster(self.config, address, nodes)
        check_simulator(self.config)
        manifest = self._checked_manifest(budget)
        total = budget + sum(run.free for run in self.store.runs())
        check_room(self.config, total)
        check_scale(self.store, total, learns_here=not placed.execution.cluster)
        check_no_job_is_abandoned(self.folder, self.config.execution, accepted=self._accept_changes)
        check_unclaimed(self.folder)
        # The claim is taken last, so that a mistake writes nothing, and kept until all work has ended.
        with ExitStack() as held, open_placement(placed, self.folder) as (simulations, host):
            claim = held.enter_context(claimed(self.folder, looping=True))
            self._bring_up_to_date(manifest, repairing=True)
            for proposal in first[: max(0, budget - spent(self.store.runs()))]:
                self.store.add(proposal)
            planner = host.host(Planner, self.folder, strategy)
            dispatcher = Dispatcher(self.store, simulations, placed.execution.slots)
            loop = Loop(self.store, claim, dispatcher, planner, limit, sync=sync, tolerance=tolerance)
            ending = loop.run(report)
        status = self.status()
        if status.failed and not status.completed and ending not in ("stopped", "walltime"):
            last = next(run for run in reversed(status.runs) if run.state is State.FAILED)
            raise ActiveRmiError(
                f"Every simulation failed.\n{describe_failure(self.store.attempts(last.id)[-1])}"
            )
        return Outcome(ending, status)

    def stop(self) -> bool:
        """Ask the running loop, on any machine, to end once its simulations have. False if there is none."""
        if loop := running_loop(self.folder):
            loop.stop_file.touch()
        return loop is not None

    def ask(self, count: int = 1) -> list[Run]:
        """The next `count` points to simulate, recorded as pending until `tell` hears of them."""
        if count < 1:
            raise InputError(f"Ask for 1 to {MAX_RUNS:,} points, not {count}.")
        check_runs(len(self.store.runs()) + count)
        manifest = self._checked_manifest()
        check_initial_state(self.config)
        check_room(self.config, len(self.store.runs()) + count)
        manifest.budget = max(manifest.budget, spent(self.store.runs()) + count)
        with claimed(self.folder):
            self._bring_up_to_date(manifest)
            plan = self._planner(Request(count, manifest.budget))
            return [self.store.add(replace(proposal, external=True)) for proposal in plan.proposals]

    def tell(
        self, point: Run | Mapping[str, object], output: Mapping[str, Any] | None = None, *, failure: str = ""
    ) -> Run:
        """Record a simulation's output, or why it failed. A point that was not asked for costs no budget.

        Output that cannot be used raises OutputError, and leaves the run as it was.

        Args:
            point: A run that `ask` gave, or a value for each parameter.
            output: What a simulator would return.
            failure: Why there is no output.
        """
        if (output is None) != bool(failure):
            raise InputError("Tell either an output or a failure.")
        params = self.config.space.parse(point.params if isinstance(point, Run) else point)
        fields = None if output is None else read_arrays(output, self.config.output)
        if fields:
            self._check_fits(fields)
        is_old = self.store.exists() and self.store.manifest.format < FORMAT_VERSION
        if is_old or not (self._is_saved or running_loop(self.folder)):
            self._save(self._checked_manifest())
        external = ExternalResults(self.store, self.config.space)
        run = external.find(params)
        if run and run.file and is_damaged(run.file):
            set_result_aside(run)
            external = ExternalResults(self.store, self.config.space)
        elif run and run.file:
            raise InputError(f"Run {run.id} already has a result for {params}.")
        run = external.record(params, fields or failure, "told")
        self.store.review()
        return run

    def import_runs(self, source: Path | str, report: Report = silent) -> Imported:
        """Add runs that were made elsewhere.

        Args:
            source: A folder in Professor's layout, or a table of points and their files. It is only read.
            report: Is told of progress.
        """
        manifest = self._checked_manifest()
        check_initial_state(self.config)
        importer = Importer(Path(source).expanduser(), self.config, self.store, self._columns)
        check_runs(len(importer))
        check_memory(self.layout or importer.first_layout(), max(len(importer), len(self.store.runs())))
        importer.plan(accept_changes=self._accept_changes)
        with claimed(self.folder):
            self._bring_up_to_date(manifest, repairing=True)
            return importer.add(report)

    def export(self, folder: Path | str) -> list[Path]:
        """Write the completed runs to `folder` in Professor's layout, and list their files."""
        return export(self.store, Path(folder).expanduser())

    def export_model(self, folder: Path | str) -> ExportedModel:
        """Write the model to a new folder, from which `load_model` predicts with nothing else at hand."""
        check_export(target := Path(folder).expanduser())
        self.model()  # which passes over damaged runs
        return export_model(self.config, self._planner.learner, target)

    def fit(self) -> None:
        """Fit and assess the model on the runs so far, so that `status` and `predict` need not."""
        if not self._is_saved:
            manifest = self._checked_manifest(self.store.manifest.budget)
            with claimed(self.folder):
                self._bring_up_to_date(manifest)
        self._planner(Request(0, self.store.manifest.budget))

    def reread(self) -> list[Run]:
        """Read every finished run again. Other commands do so unasked when the reader's own file changes."""
        load_reader(self.config)
        manifest = self._checked_manifest(Store(self.folder).manifest.budget)
        with claimed(self.folder):
            return self._bring_up_to_date(manifest, everything=True)

    def cancel(self) -> int:
        """End the batch jobs that a stopped driver left, and count them. Their runs stay pending."""
        with claimed(self.folder):
            return cancel_jobs(self.store)

    def model(self) -> "Model":
        """The model of every run completed so far or, while a loop is running, its latest fit."""
        return self._planner.model()

    def evaluate(
        self,
        held_out: HeldOut,
        *,
        workers: int | None = None,
        executor: str | None = None,
        report: Report = silent,
    ) -> "Evaluation":
        """Score the model against runs that it has not seen.

        Args:
            held_out: A folder of runs, or how many fresh random ones to simulate.
            workers: Simulations at a time.
            executor: Where they run.
            report: Is told of progress.
        """
        config = override(self.config, execution={"workers": workers, "executor": executor})
        return evaluate(self.store, config, self.model(), held_out, report)

    @cached_property
    def _planner(self) -> Planner:
        return Planner(self.folder, config=None if self._is_saved else self._learned_config)

    @property
    def _learned_config(self) -> Config:
        """How to learn is as this object was told, even before that is saved. What was run is as stored."""
        chosen = {table: getattr(self.config, table) for table in ("output", "physics", "learner")}
        return self.store.config.model_copy(update=chosen)

    def _check_fits(self, fields: Fields) -> None:
        if layout := self.layout:
            check_kind(fields.layout.domain.kind, layout.domain.kind)
        if reason := arrange(self.store.own_layouts() | {-1: fields.layout}, self.config.output)[1].get(-1):
            raise OutputError(reason)

    def _checked_manifest(self, budget: int | None = None) -> Manifest:
        check_learner(self.config)
        stored = Store(self.folder)
        if not stored.exists():
            stored.check_vacant()
            return Manifest(config=self.config, sources=simulator_sources(self.config), budget=budget or 0)
        proven = any(run.state is State.COMPLETED for run in stored.runs())
        manifest = next_manifest(stored.manifest, self.config, accepted=self._accept_changes, proven=proven)
        manifest.budget = budget or manifest.budget
        return manifest

    def _bring_up_to_date(
        self, manifest: Manifest, *, repairing: bool = False, everything: bool = False
    ) -> list[Run]:
        """Suit the claimed folder to these settings. Returns the runs that were read again to that end."""
        self._save(manifest)
        if repairing:
            repair(self.store)
        if runs := reread(self.store, everything=everything):
            self.__dict__.pop("_planner", None)
        self.store.review()
        return runs

    def _save(self, manifest: Manifest) -> None:
        if self.store.exists() and not (self._is_saved and self.store.config == manifest.config):
            self.__dict__.pop("_planner", None)
        was, now = self.store.config if self.store.exists() else manifest.config, manifest.config
        if (was.output, was.space) != (now.output, now.space):
            self.store.withdraw_assessment()
        migrate(self.store)
        self.store.save_manifest(manifest)
        self._is_saved = True
