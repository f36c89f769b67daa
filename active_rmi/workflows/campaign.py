"""The Python API: open a campaign, run it, ask and tell, predict."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from active_rmi import plugins
from active_rmi.config import DEFAULT_PRESET, ConfigSource, load_config, override
from active_rmi.data.fields import Prediction
from active_rmi.data.run import Proposal, Run, State, point_key, spent
from active_rmi.errors import ActiveRmiError, InputError
from active_rmi.simulation import check_simulator, simulator_sources
from active_rmi.store import Manifest, Store, claimed
from active_rmi.workflows.changes import check_changes
from active_rmi.workflows.dispatcher import describe_failure
from active_rmi.workflows.evaluate import evaluate
from active_rmi.workflows.held_out import HeldOut, Report
from active_rmi.workflows.loop import Ending, Loop, Progress
from active_rmi.workflows.placement import open_placement
from active_rmi.workflows.planner import Planner, Request
from active_rmi.workflows.status import Status, read_status

if TYPE_CHECKING:
    from active_rmi.learner.model import Model
    from active_rmi.learner.scoring import Evaluation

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
    ) -> Outcome:
        """Simulate and learn until `budget` runs are spent in all, or the error is within `tolerance`."""
        if not 1 <= budget <= MAX_BUDGET:
            raise InputError(f"The budget must be from 1 to {MAX_BUDGET:,} simulations, not {budget}.")
        if tolerance is not None and not 0 < tolerance < math.inf:
            raise InputError(
                f"The tolerance must be a positive share of the range, such as 0.005, not {tolerance}."
            )
        self.config = override(self.config, execution={"workers": workers, "executor": executor})
        plugins.check(self.config.execution.executor, "executors")
        check_simulator(self.config)
        manifest = self._checked_manifest(budget)
        with open_placement(self.config.execution) as (simulations, host), claimed(self.folder):
            self._save(manifest)
            loop = Loop(
                self.store, simulations, host.host(Planner, self.folder), sync=sync, tolerance=tolerance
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
        with claimed(self.folder):
            manifest.budget = max(manifest.budget, spent(self.store.runs()) + count)
            self._save(manifest)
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
        if fields and (layout := self.store.layout):
            fields = fields.resampled(layout)
        if not self.store.exists():
            self._save(self._checked_manifest())
        run = next((run for run in self.store.runs() if point_key(run.params) == point_key(params)), None)
        if run and run.state is State.COMPLETED:
            raise InputError(f"Run {run.id} already has a result for {params}.")
        run = run or self.store.add(Proposal(params, "told", free=True, external=True))
        if fields:
            self.store.publish(run, fields)
        else:
            self.store.new_attempt(run.id).fail(failure)
        return self.store.run(run.id)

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
        plugins.check(self.config.learner.strategy, "strategies")
        plugins.check(self.config.learner.surrogate, "surrogates")
        for indicator in self.config.physics.indicators:
            plugins.check(indicator, "indicators")
        manifest = Manifest(config=self.config, sources=simulator_sources(self.config), budget=budget or 0)
        stored = Store(self.folder)
        if not stored.exists():
            stored.check_vacant()
            return manifest
        manifest.budget = budget or stored.manifest.budget
        proven = any(run.state is State.COMPLETED for run in stored.runs())
        check_changes(stored.manifest, manifest, accepted=self._accept_changes, proven=proven)
        return manifest

    def _save(self, manifest: Manifest) -> None:
        if self.store.exists() and self.store.config != manifest.config:
            self.__dict__.pop("_planner", None)
        self.store.save_manifest(manifest)
