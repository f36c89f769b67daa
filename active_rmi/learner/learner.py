"""Holds a surrogate, indicators and a strategy, and answers "which points next?"."""

import copy
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from scipy.spatial.distance import cdist

from active_rmi import plugins
from active_rmi.config import LearnerSettings, Physics
from active_rmi.data.assessment import Assessment
from active_rmi.data.fields import InitialState, Layout, Prediction
from active_rmi.data.run import Proposal, point_key
from active_rmi.data.sample import Sample
from active_rmi.data.space import Params, Space
from active_rmi.errors import ActiveRmiError, InputError
from active_rmi.io.sources import digest, plugin_version
from active_rmi.learner.checks import Checks
from active_rmi.learner.context import TrainingContext
from active_rmi.learner.dataset import Dataset
from active_rmi.learner.indicators import load_indicators
from active_rmi.learner.menu import Choice, Menu
from active_rmi.learner.model import Model
from active_rmi.learner.pool import CandidatePool
from active_rmi.learner.skipped_frames import skipped_frames_matter
from active_rmi.learner.strategies import Strategy
from active_rmi.learner.strategies.sobol import sobol
from active_rmi.learner.surrogates import build
from active_rmi.learner.uncertainty.assess import assess
from active_rmi.learner.uncertainty.failures import FailureModel
from active_rmi.learner.uncertainty.validation import Validation

FEWEST_RUNS = 3  # for a model, and for cross-validating it
FIRST_VALUES = 3
STATE_VERSION = 5
NUMERICAL = (ArithmeticError, np.linalg.LinAlgError, torch.linalg.LinAlgError)  # more runs may cure these
LASTING = ("history", "memory")  # the parts of a state that no refit could rebuild
FITTING, CHOOSING, FAILURES, FRAMES = range(4)  # separate streams of random numbers


class NoModelError(InputError):
    """Runs are too few, or the fit failed."""


class UnsuitedError(InputError):
    """The surrogate cannot learn runs of this kind."""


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
        self.context = context or TrainingContext(settings.options)
        self._strategy = plugins.load(settings.strategy, "strategies")
        self._indicators = load_indicators(physics.indicators)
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
            if state.get("version") != STATE_VERSION:
                state = {name: state[name] for name in LASTING if name in state}
            elif state.get("maker") != self._blank["maker"]:
                state = {}
            # A round's state is older than the last assessment.
            history = max(state.get("history", []), self._state.get("history", []), key=len)
            self._state = copy.deepcopy(state | {"history": history}) | self._blank
            self._model = None

    def adopt(self, fitted: dict[str, Any]) -> None:
        """Take a state as that of the runs told, whatever settings made it. An exported model needs this."""
        assert self._layout is not None
        keys = sorted(self._samples, key=lambda key: (point_key(self._samples[key].params), key))
        self._state = copy.deepcopy(fitted) | self._blank | {"layout": self._layout.digest, "runs": keys}
        self._model = None

    def tell(
        self,
        layout: Layout | None,
        completed: Sequence[Sample],
        failed: Sequence[Params] = (),
        void: Sequence[Params] = (),
    ) -> None:
        """Give every run that has ended so far, in any order. Those that are known are not read again.

        Args:
            layout: The campaign's, or None while no run has completed.
            completed: The runs with results.
            failed: The points at which the simulator failed.
            void: Points that failed for a reason that says nothing of them.
        """
        samples = {sample.key: sample for sample in sorted(completed, key=lambda s: point_key(s.params))}
        failed = sorted(failed, key=point_key)
        if samples.keys() != self._samples.keys() or failed != self.failed or layout != self._layout:
            self._model = None
        self._layout, self._samples, self.failed, self._void = layout, samples, failed, list(void)

    def ask(
        self,
        count: int,
        pending: Sequence[Params] = (),
        *,
        budget: int = 0,
        pool: list[Params] | None = None,
        strategy: Strategy | None = None,
        tolerance: float | None = None,
    ) -> list[Proposal]:
        """The next points. There are fewer only when none is left.

        Args:
            count: How many.
            pending: Points that are being simulated, or will be.
            budget: The campaign's total, for strategies that plan ahead.
            pool: The only points that may be chosen.
            strategy: Stands in for the campaign's own. Its `__name__` is the points' origin.
            tolerance: Once the error's bound nears this, a few points are random, to check it.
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
            spent=len(taken) - len({point_key(s.params) for s in self._samples.values() if s.free}),
            budget=budget,
            seed=self.settings.seed,
            rng=self._rng(CHOOSING, len(taken)),
            memory=self._state.setdefault("memory", {}),
        )
        proposals: list[Proposal] = []
        checks = self._checks()
        while len(proposals) < count and not menu.pool.exhausted:
            checking = tolerance is not None and checks.are_due(self.assess(), tolerance)
            origin, choice = ("check", checks.draw(menu)) if checking else self._choose(menu, strategy)
            if (point := menu.pool.settle(choice.point, menu.rng)) is None:
                break
            proposals.append(Proposal(menu.pool.params(point), origin, choice.scores))
            menu.take(point)
            if checking:
                checks.add(proposals[-1].params, len(menu.taken))
        return proposals

    def assess(self) -> Assessment | None:
        """None while there is no model."""
        try:
            model = self.model()
        except NoModelError:
            return None
        if "assessment" not in self._state:
            with self._blaming_the_surrogate():
                checked = {"checked_error": self._checks().error(model.data, model.validation)}
                self._state["assessment"] = asdict(assess(model, self.settings.seed)) | checked
            self._state["validation"] = model.validation.to_json()
            if self._state["assessment"] not in (history := self._state.get("history", []))[-1:]:
                self._state["history"] = [*history, self._state["assessment"]]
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
            with self._blaming_the_surrogate():
                self._model = self._fit()
        return self._model

    def _describe_settings(self) -> str:
        """All that a fitted state depends on, besides the runs."""
        state = self._initial_state(self.space.centre) if self._initial_state else {}
        parts = [
            build(self.settings.surrogate, self.context).identity(),
            list(self._indicators),
            [plugin_version(spec) for spec in self._physics.indicators],
            self._physics.model_dump(exclude={"indicators"}),
            [p.model_dump(exclude={"units", "format"}) for p in self.space.parameters.values()],
            [self.space.sobol(64, 0).round(9).tolist()] if self.space.constraints else [],
            {str(name): f"{np.nanmean(np.abs(np.ma.filled(state[name], 0))):.4g}" for name in state},
        ]
        return digest(parts)

    def _fit(self) -> Model:
        assert self._layout is not None
        saved = self._state if self._state.get("layout") == self._layout.digest else {}
        data = Dataset(self.space, self._layout, self._samples.values(), self._initial_state, self._physics)
        data = data.resuming(saved.get("runs", ()), saved.get("statistics", {}), self._data)
        unchanged, check_runs = saved.get("runs") == data.keys, self._checks().runs(data)
        frames = saved.get("frames", {"every": False, "tested_on": 0, "with_checks": False})
        due = len(data) >= 2 * frames["tested_on"] or bool(check_runs) > frames["with_checks"]
        if due and not (unchanged or frames["every"]):
            every = skipped_frames_matter(data, self._rng(FRAMES, len(data)))
            frames = {"every": every, "tested_on": len(data), "with_checks": bool(check_runs)}
        data = data.on_every_frame() if frames["every"] else data
        data = self._data = data.caching(self.context.cache_folder if unchanged else None)
        surrogate = build(self.settings.surrogate, self.context)
        if reason := surrogate.unsuited(data):
            raise UnsuitedError(reason)
        surrogate.prepared(data, copy.deepcopy(saved.get("surrogate", {})), self._rng(FITTING, len(data)))
        try:
            (surrogate.restore if unchanged else surrogate.fit)(data)
        except NUMERICAL as error:
            self.trouble = f"{type(error).__name__}: {error}"
            raise NoModelError(f"The model could not be fitted: {self.trouble}") from error
        self.trouble = None
        failures = FailureModel(data.points, self.space.to_unit(self.failed), self._rng(FAILURES, len(data)))
        model = Model(surrogate, self._physics, self._indicators, failures)
        model.check_runs = check_runs
        if not unchanged:
            self._state = {k: v for k, v in self._state.items() if k not in ("assessment", "validation")}
            self._state |= {"layout": self._layout.digest, "runs": data.keys, "surrogate": surrogate.state}
            self._state |= {"statistics": data.statistics.to_json(), "frames": frames}
        elif "validation" in self._state:
            model.validation = Validation.from_json(self._state["validation"])
        return model

    @contextmanager
    def _blaming_the_surrogate(self) -> Iterator[None]:
        """A bug or a full GPU would recur at every fit, so the budget must not be spent meanwhile."""
        try:
            yield
        except (ActiveRmiError, OSError):
            raise
        except Exception as error:
            where = traceback.extract_tb(error.__traceback__)[-1]
            raise ActiveRmiError(
                f"The surrogate {plugins.short_name(self.settings.surrogate)} failed: {error!r}, at "
                f"{where.filename}, line {where.lineno}. The runs and the rest of the budget are kept."
            ) from error

    def _choose(self, menu: Menu, strategy: Strategy | None) -> tuple[str, Choice]:
        name = getattr(strategy, "__name__", plugins.short_name(self.settings.strategy))
        if len(menu.taken) < self.settings.initial_runs(len(self.space.free)):
            return "initial", sobol(menu)
        # No model can tell what a parameter does that was fixed until now, or a choice that no run has made.
        if not menu.pool.is_given and len(untried := self.space.untried(menu.taken, FIRST_VALUES)):
            return "initial", Choice(untried[cdist(untried, menu.taken).min(axis=1).argmax()])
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

    def _checks(self) -> Checks:
        return Checks(self._state.setdefault("memory", {}), len(self._samples), self.failed)

    def _rng(self, stream: int, step: int) -> np.random.Generator:
        return np.random.default_rng([self.settings.seed, stream, step])
