"""Holds a surrogate, indicators and a strategy, and answers "which points next?"."""

import copy
import inspect
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from active_rmi import plugins
from active_rmi.config import LearnerSettings, Physics
from active_rmi.data.assessment import Assessment
from active_rmi.data.fields import InitialState, Layout, Prediction
from active_rmi.data.run import Proposal, point_key
from active_rmi.data.space import Params, Space
from active_rmi.errors import ActiveRmiError, InputError
from active_rmi.io.sources import digest
from active_rmi.learner.context import TrainingContext
from active_rmi.learner.dataset import Dataset, Sample
from active_rmi.learner.menu import Choice, Menu
from active_rmi.learner.model import Model
from active_rmi.learner.pool import CandidatePool
from active_rmi.learner.statistics import Survey
from active_rmi.learner.strategies import Strategy
from active_rmi.learner.strategies.sobol import sobol
from active_rmi.learner.uncertainty.assess import assess
from active_rmi.learner.uncertainty.failures import FailureModel
from active_rmi.learner.uncertainty.validation import Validation

FEWEST_RUNS = 3  # for a model, and for cross-validating it
STATE_VERSION = 2
FITTING, CHOOSING, FAILURES = range(3)  # separate streams of random numbers


class NoModelError(InputError):
    """Runs are too few, or the fit failed."""


class Learner:
    """What it does depends only on its settings, the runs told, and its JSON `state`."""

    def __init__(
        self,
        space: Space,
        settings: LearnerSettings,
        physics: Physics,
        initial_state: InitialState | None = None,
        context: TrainingContext | None = None,
    ) -> None:
        self.space, self.settings = space, settings
        self.trouble: str | None = None  # why the last fit failed
        self._physics, self._initial_state = physics, initial_state
        self._context = context or TrainingContext(settings.generator)
        self._strategy = plugins.load(settings.strategy, "strategies")
        self._surrogate = plugins.load(settings.surrogate, "surrogates")
        self._indicators = {
            spec.rpartition(":")[2]: plugins.load(spec, "indicators")
            for spec in [*sorted(plugins.registered("indicators")), *physics.indicators]
        }
        self._layout: Layout | None = None
        self._samples: dict[str, Sample] = {}
        self.failed: list[Params] = []
        self._void: list[Params] = []
        self._data: Dataset | None = None
        self._model: Model | None = None
        self._blank = {"maker": self._describe_settings(), "version": STATE_VERSION}
        self._state: dict[str, Any] = dict(self._blank)

    @property
    def state(self) -> dict[str, Any]:
        return copy.deepcopy(self._state)

    def restore(self, state: dict[str, Any]) -> None:
        """Start from a saved state, unless other settings made it. Of another version's, keep the history."""
        if state != self._state:
            if state.get("maker") != self._blank["maker"]:
                state = {}
            elif state.get("version") != STATE_VERSION:
                state = {"history": state.get("history", [])}
            self._state = copy.deepcopy(state) | self._blank
            self._model = None

    def tell(
        self,
        layout: Layout | None,
        completed: Sequence[Sample],
        failed: Sequence[Params] = (),
        void: Sequence[Params] = (),
    ) -> None:
        """Give every run that has ended so far. Those that are already known are not read again.

        A `void` run failed for a reason that says nothing of its point.
        """
        self._void = list(void)
        samples = {sample.key: sample for sample in completed}
        if not samples.keys() >= self._samples.keys():
            self._data = None
        if samples.keys() != self._samples.keys() or list(failed) != self.failed:
            self._model = None
        self._layout, self._samples, self.failed = layout, samples, list(failed)

    def ask(
        self,
        count: int,
        pending: Sequence[Params] = (),
        *,
        budget: int = 0,
        pool: list[Params] | None = None,
        strategy: Strategy | None = None,
    ) -> list[Proposal]:
        """The next points, from `pool` if one is given. There are fewer only when none is left.

        `strategy` stands in for the campaign's own, and its `__name__` is the points' origin.
        """
        ended = {point_key(s.params): s.params for s in self._samples.values()}
        unseen = [
            p for key, p in {point_key(p): p for p in [*self.failed, *pending]}.items() if key not in ended
        ]
        taken = self.space.to_unit([*ended.values(), *unseen, *self._void])
        menu = Menu(
            pool=CandidatePool(self.space, taken, pool),
            model_source=self.model,
            unseen=self.space.to_unit(unseen),
            spent=len(taken) - sum(sample.free for sample in self._samples.values()),
            budget=budget,
            seed=self.settings.seed,
            rng=self._rng(CHOOSING, len(taken)),
            memory=self._state.setdefault("memory", {}),
        )
        proposals: list[Proposal] = []
        while len(proposals) < count and not menu.pool.exhausted:
            origin, choice = self._choose(menu, strategy)
            point = menu.pool.settle(choice.point, menu.rng)
            proposals.append(Proposal(menu.pool.params(point), origin, choice.scores))
            menu.take(point)
        return proposals

    def assess(self) -> Assessment | None:
        """None while there is no model."""
        try:
            model = self.model()
        except NoModelError:
            return None
        if "assessment" not in self._state:
            self._state["assessment"] = asdict(assess(model, self.settings.seed))
            self._state["validation"] = model.validation.to_json()
            self._state["history"] = [*self._state.get("history", []), self._state["assessment"]]
        return Assessment(**self._state["assessment"])

    def predict(self, params: Params, times: Sequence[float] | None = None) -> Prediction:
        return next(self.model().predict([params], times))

    def model(self) -> Model:
        """The model of the runs told so far, fitted if it is not yet."""
        if len(self._samples) < FEWEST_RUNS:
            raise NoModelError(
                f"A model needs {FEWEST_RUNS} completed runs, and there are {len(self._samples)}."
            )
        if self._model is None:
            self._model = self._fit(self._dataset())
        return self._model

    def _describe_settings(self) -> str:
        """All that a fitted state depends on, besides the runs."""
        state = self._initial_state(self.space.centre) if self._initial_state else {}
        parts = [
            plugins.short_name(self.settings.surrogate),
            self.settings.surrogate == "generator" and self.settings.generator.deciding(),
            list(self._indicators),
            self._physics.model_dump(exclude={"indicators"}),
            [(p.low, p.high, p.scale) for p in self.space.parameters.values()],
            {name: f"{np.abs(values).mean():.4g}" for name, values in state.items()},
        ]
        return digest(parts)

    def _dataset(self) -> Dataset:
        assert self._layout is not None
        if self._data is None:
            surveyed = "survey" in self._state and self._samples.keys() >= set(self._state["runs"])
            survey = Survey.from_json(self._state["runs"], self._state["survey"]) if surveyed else None
            self._data = Dataset(self.space, self._layout, self._initial_state, self._physics.roles, survey)
        known = {sample.key for sample in self._data.samples}
        self._data.extend([sample for key, sample in self._samples.items() if key not in known])
        return self._data

    def _fit(self, data: Dataset) -> Model:
        runs = sorted(self._samples)
        unchanged = self._state.get("runs") == runs
        lent = "context" in inspect.signature(self._surrogate).parameters
        surrogate = self._surrogate(context=self._context) if lent else self._surrogate()
        try:
            rng = None if unchanged else self._rng(FITTING, len(data))
            fitted = surrogate.fit(data, self._state.get("surrogate", {}), rng)
        except (ArithmeticError, RuntimeError, np.linalg.LinAlgError) as error:
            self.trouble = f"{type(error).__name__}: {error}"
            raise NoModelError(f"The model could not be fitted: {self.trouble}") from error
        self.trouble = None
        failures = FailureModel(data.points, self.space.to_unit(self.failed), self._rng(FAILURES, len(data)))
        model = Model(data, surrogate, self._physics, self._indicators, failures)
        if not unchanged:
            self._state = {k: v for k, v in self._state.items() if k not in ("assessment", "validation")}
        elif "validation" in self._state:
            model.validation = Validation.from_json(self._state["validation"])
        self._state |= {"runs": runs, "surrogate": fitted, "survey": data.survey.to_json()}
        return model

    def _choose(self, menu: Menu, strategy: Strategy | None) -> tuple[str, Choice]:
        name = getattr(strategy, "__name__", plugins.short_name(self.settings.strategy))
        if len(menu.taken) < self.settings.initial_runs(self.space.dimension):
            return "initial", sobol(menu)
        try:
            choice = (strategy or self._strategy)(menu)
            if not isinstance(choice, Choice) or np.shape(choice.point) != (menu.dimension,):
                raise TypeError("it must return menu.best(scores), or a Choice of a point in the unit cube")
        except NoModelError:
            return "space-filling", sobol(menu)
        except ActiveRmiError:
            raise
        except Exception as error:
            raise InputError(f"The strategy {name} failed: {error!r}") from error
        return name, choice

    def _rng(self, stream: int, step: int) -> np.random.Generator:
        return np.random.default_rng([self.settings.seed, stream, step])
