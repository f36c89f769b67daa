"""Models of the whole field history. A new one needs only `fit` and `predict`."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from pydantic import ConfigDict, ValidationError, validate_call

from active_rmi import plugins
from active_rmi.config.loading import explain
from active_rmi.config.schema import table_name
from active_rmi.errors import InputError
from active_rmi.io.sources import plugin_version
from active_rmi.learner.context import TrainingContext
from active_rmi.learner.dataset import Dataset
from active_rmi.learner.selection import Selection
from active_rmi.learner.uncertainty.belief import Belief

if TYPE_CHECKING:
    from active_rmi.learner.surrogates.defaults import Defaults


@dataclass(frozen=True)
class Estimate:
    """A prediction with its uncertainty, which is worked out only on demand.

    The learner calibrates both measures, so each need only be in proportion to the error.

    Attributes:
        mean: (frames, channels, cells).
        uncertainty: Of the whole history, whichever frames were asked for.
        std: Shaped like `mean`.
        violations: Indicators that the surrogate can measure better than its frames show them, by name.
    """

    mean: np.ndarray
    uncertainty: Callable[[], float]
    std: Callable[[], np.ndarray]
    violations: Callable[[], dict[str, float]] = dict


class Surrogate(ABC):
    """The base of every surrogate. A fresh one is made for each fit, with its table of options as keywords.

    All but `fit` and `predict` have defaults, which a surrogate may replace with quicker or better ones.
    These attributes are set before `fit` or `restore` is called:

    Attributes:
        data: The runs.
        state: JSON that is saved with the model. It comes as the last fit left it, and empty at first.
        rng: The only source of random numbers to use, so that a seed fixes the model.
        context: Room for checkpoints, and more workers.
    """

    data: Dataset
    state: dict[str, Any]
    rng: np.random.Generator
    context: TrainingContext
    spec: str  # as the user named it

    continuous = False  # it takes any time, and is then asked for fractional frames
    needs_runs = True  # to be restored; if not, an exported model holds just its state and `files`
    workers = 1  # the Ray actors that it trains on

    def __init__(self) -> None:  # noqa: B027  (a surrogate with no options needs none of its own)
        pass

    def __init_subclass__(cls) -> None:
        if "predict" in vars(cls) and "estimate" not in vars(
            cls
        ):  # a parent's would pass over this `predict`
            cls.estimate = Surrogate.estimate  # type: ignore[method-assign]

    @abstractmethod
    def fit(self, data: Dataset) -> None:
        """Learn from `data.points`, (runs, dimension), and `data.table()`, (runs, frames, channels, cells).

        Raise ArithmeticError or LinAlgError where more runs may help. Anything else halts the loop.
        """

    @abstractmethod
    def predict(self, point: np.ndarray, selection: Selection) -> np.ndarray:
        """The channels at one point, shaped like one run of `data.table(selection)`.

        Args:
            point: (dimension,), a row of the unit cube, or beyond it in an extrapolation.
            selection: The frames and cells that are wanted. `selection.of` cuts them from a whole history.
        """

    @property
    def name(self) -> str:
        return table_name(self.spec)

    def unsuited(self, data: Dataset) -> str | None:
        """Why it cannot learn `data`, if so. `auto` then does without it."""
        return None

    def can_rival(self, data: Dataset, error: Callable[[], float]) -> bool:
        """Whether it might come near the `error()` that `auto`'s earlier members have on left-out runs.

        One that is slow to fit can find out cheaply, and be spared. What it puts in `state` is kept.
        """
        return True

    def restore(self, data: Dataset) -> None:
        """Become again the model that `fit` made of this same `data`, which left `state`."""
        self.fit(data)

    def estimate(self, point: np.ndarray, selection: Selection, without: int | None = None) -> Estimate:
        """A prediction with its uncertainty. By default that is POD + GP's, plus how far the two differ.

        Args:
            point: As for `predict`.
            selection: As for `predict`.
            without: One of `unseen_runs`, which lies at `point` and is to be predicted from the others.
                By default five more models are fitted for this, each without a fifth of the runs.
        """
        return self._defaults.estimate(point, selection, without)

    def belief(self, points: np.ndarray) -> Belief:
        """The joint uncertainty at `points`, (points, dimension), for strategies. By default POD + GP's."""
        return self._defaults.gp.belief(points)

    @property
    def unseen_runs(self) -> Sequence[int]:
        """The runs that `estimate` can do without."""
        return range(len(self.data))

    def runs_learned(self, without: int) -> int:
        """By the model that `estimate` uses for one of `unseen_runs`."""
        return len(self.data) - 1

    @property
    def files(self) -> list[Path]:
        """Those in `context.folder` that `restore` needs."""
        return []

    def frame_bytes(self) -> np.ndarray:
        """(frames,): the memory that predicting each takes. Frames are asked for in groups that fit."""
        return np.full(len(self.data.all_frames), self.data.frame_bytes)

    def identity(self) -> list[Any]:
        """JSON that changes whenever the same runs would give another model."""
        options = self.context.options.get(table_name(self.spec), {})
        return [plugins.short_name(self.spec), plugin_version(self.spec), options]

    def prepared(self, data: Dataset, state: Mapping[str, Any], rng: np.random.Generator) -> Self:
        """Itself, ready for `fit` or `restore`. This is the learner's to call."""
        self.data, self.state, self.rng = data, dict(state), rng
        return self

    @cached_property
    def _defaults(self) -> "Defaults":
        from active_rmi.learner.surrogates.defaults import Defaults  # they are made of surrogates

        return Defaults(self)


def build(spec: str, context: TrainingContext) -> Surrogate:
    """The surrogate that a user names, with its options checked against its constructor's annotations."""
    kind, table = plugins.load(spec, "surrogates"), table_name(spec)
    if not (isinstance(kind, type) and issubclass(kind, Surrogate)) or kind.__abstractmethods__:
        raise InputError(
            f"{plugins.short_name(spec)} must be a subclass of active_rmi.Surrogate, with fit and predict."
        )
    surrogate = object.__new__(kind)
    surrogate.spec, surrogate.context = spec, context
    checked = validate_call(config=ConfigDict(arbitrary_types_allowed=True))(kind.__init__)
    options = context.options.get(table, {})
    spelled = {name.lower(): name for name in inspect.signature(kind).parameters}
    try:
        checked(surrogate, **{spelled.get(key.lower(), key): value for key, value in options.items()})
    except ValidationError as error:
        raise InputError(f"Please mend the config:\n{explain(error, f'learner.{table}')}") from error
    return surrogate


def due_for_tuning(surrogate: Surrogate, growth: float) -> bool:
    """Hyperparameters are kept until the runs have grown by this factor since `state["tuned_on"]`."""
    tuned_on = surrogate.state.get("tuned_on", 0)
    return not tuned_on <= len(surrogate.data) < growth * tuned_on
