"""Keeps a learner up to date with a campaign folder. This is the object that a host keeps alive."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from active_rmi.data.assessment import Assessment
from active_rmi.data.run import Proposal, Run, State
from active_rmi.data.space import Params
from active_rmi.errors import ActiveRmiError
from active_rmi.store import Store
from active_rmi.workflows.dispatcher import FAILURES_WITH_NO_SUCCESS
from active_rmi.workflows.learners import stored_learner

if TYPE_CHECKING:
    from active_rmi.learner import Learner, Sample
    from active_rmi.learner.strategies import Strategy


@dataclass(frozen=True)
class Request:
    count: int
    budget: int
    queued: Sequence[Params] = ()  # chosen, but not yet in the store
    warm_start: dict[str, Any] | None = None  # in place of the learner's own last state


@dataclass(frozen=True)
class Plan:
    proposals: list[Proposal]  # fewer than were asked for only if the space is exhausted
    assessment: Assessment | None
    state: dict[str, Any]
    trouble: str | None  # why there is no model, if a fit failed


class Planner:
    def __init__(self, folder: Path, strategy: "Strategy | None" = None) -> None:
        self._store, self._strategy = Store(folder), strategy
        self._learner = stored_learner(self._store)

    def __call__(self, request: Request) -> Plan:
        learner = self._learner
        if request.warm_start is not None:
            learner.restore(request.warm_start)
        pending = [run.params for run in self.catch_up() if run.state is State.PENDING]
        proposals = learner.ask(
            request.count, [*pending, *request.queued], budget=request.budget, strategy=self._strategy
        )
        assessment = learner.assess()
        if assessment:
            self._store.save_model(learner.state)
        return Plan(proposals, assessment, learner.state, learner.trouble)

    @property
    def learner(self) -> "Learner":
        self.catch_up()
        return self._learner

    def catch_up(self) -> list[Run]:
        runs = self._store.runs()
        teach(self._learner, self._store, runs)
        return runs


def teach(learner: "Learner", store: Store, runs: Sequence[Run]) -> None:
    """Tell the learner of every one of these runs that has ended."""
    failed = [run.params for run in runs if run.state is State.FAILED]
    # A campaign that began with nothing but failures had a mistake in its set-up, since mended.
    mistakes = len(list(takewhile(lambda run: run.state is State.FAILED, runs)))
    mistakes *= mistakes >= FAILURES_WITH_NO_SUCCESS
    learner.tell(
        store.layout, [sample(run) for run in runs if run.file], failed[mistakes:], failed[:mistakes]
    )


def sample(run: Run) -> "Sample":
    from active_rmi.learner import Sample

    assert run.file is not None
    return Sample(f"{run.id}:{run.file.stat().st_size}", run.params, partial(_read, run.file), run.free)


def _read(file: Path, frames: Any) -> Any:
    from active_rmi.data.runfile import read_fields

    try:
        return read_fields(file, frames).values
    except (OSError, KeyError) as error:
        raise ActiveRmiError(
            f"{file} cannot be read ({error}). Restore it, or delete it and the loop will simulate it again."
        ) from error
