"""What the viewer shows for one setting of its controls. This knows nothing of Bokeh."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from scipy.spatial.distance import cdist

from active_rmi.data.fields import Layout
from active_rmi.data.run import point_key
from active_rmi.data.space import Space
from active_rmi.errors import ActiveRmiError, InputError
from active_rmi.store import Store, running_loop
from active_rmi.viz.pictures.style import Scale, describe_point, percent, spread
from active_rmi.workflows.campaign import Campaign
from active_rmi.workflows.status import Status, saved_assessment

if TYPE_CHECKING:
    from active_rmi.learner.model import Model

SCALE_RUNS, SCALE_FRAMES = 3, 4
MEAN_MISS = math.sqrt(2 / math.pi)  # the mean size of a normal error, in standard deviations


@dataclass(frozen=True, eq=False)
class Stage:
    """What the controls and plots are built for. It outlasts refits."""

    space: Space
    layout: Layout
    units: Mapping[str, str]
    scales: list[Scale]  # of each field

    def suits(self, model: "Model") -> bool:
        return self.space == model.data.space and self.layout == model.data.layout


@dataclass(frozen=True)
class Query:
    """Text is as the user typed it, and has yet to be checked."""

    stage: Stage
    params: Mapping[str, float | str]
    time: float | str
    field: int


@dataclass(frozen=True)
class Scene:
    """Arrays are (ny, nx)."""

    fit: int  # changes with the model
    field: int
    predicted: np.ndarray
    std: np.ndarray
    nearest: np.ndarray
    caption: str


@dataclass(frozen=True)
class Answer:
    name: str
    standing: str
    warning: str
    stage: Stage | None
    scene: Scene | None = None  # None if the query was for another stage, or could not be answered


class Scenes:
    """Only one thread may use this: a refit changes the data under the model that it replaces."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._name = folder, folder.name
        self._campaign: Campaign | None = None
        self._fits = 0
        self._model: Model | None = None
        self._stage: Stage | None = None
        self._standing = self._trouble = ""
        self._ids: dict[tuple[float, ...], int] = {}
        self._points = np.empty(0)

    def refresh(self) -> bool:
        """Catch up with the campaign, and say whether anything has changed."""
        before = self._model, self._standing, self._trouble
        try:
            self._catch_up()
            self._trouble = ""
        except (ActiveRmiError, OSError) as error:
            self._model, self._trouble = None, str(error)
        return before != (self._model, self._standing, self._trouble)

    def answer(self, query: Query | None) -> Answer:
        answer = Answer(self._name, self._standing, self._trouble, self._stage)
        if self._model is None or query is None or query.stage is not self._stage:
            return answer
        try:
            scene, warnings = self._scene(self._model, query)
        except (ActiveRmiError, OSError) as error:
            return replace(answer, warning=str(error))
        return replace(answer, warning=" ".join(warnings), scene=scene)

    def _scene(self, model: "Model", query: Query) -> tuple[Scene, list[str]]:
        stage, field = query.stage, query.field
        params, times = stage.space.parse(query.params), [_time(query.time)]
        prediction = next(model.predict([params], times))
        sample = model.data.samples[cdist(stage.space.to_unit([params]), self._points).argmin()]
        frames, stencil = stage.layout.time_stencil(times).sources()
        nearest = stencil.apply(model.data.fields(sample, frames).values, axis=0)
        mean, std, real = (values[0, field] for values in (prediction.values, prediction.std, nearest))
        span = model.data.ranges[field]
        here = percent(frame_error(std, span)) if span else "none (it is constant)"
        caption = (
            f"Estimated error, as a share of the range: {here} for this field at this time, and "
            f"{percent(prediction.estimated_error)} over the whole run.\n"
            f"The nearest run is {self._ids.get(point_key(sample.params), 'since withdrawn')}, "
            f"at {describe_point(sample.params, stage.units, stage.space)}."
        )
        return Scene(self._fits, field, mean, std, real, caption), prediction.warnings

    def _catch_up(self) -> None:
        config = Store(self._folder).config
        if self._campaign is None or config != self._campaign.config:
            self._campaign, self._name = Campaign.open(self._folder), config.name
        try:
            model = self._latest_model(self._campaign)
        finally:  # after the model, so that it lists every run that the model has
            status = self._campaign.status()
            self._standing = _describe(status)
        self._ids = {point_key(run.params): run.id for run in status.runs if run.file}
        self._standing += f" The model is {model.surrogate.name}, on {len(model.data.samples):,} runs."
        if model is not self._model:
            self._points, self._fits = model.data.points, self._fits + 1
            for time in model.data.layout.t[[0, -1]]:  # a model's first predictions are slow
                next(model.predict([model.data.space.centre], [time]))
        if self._stage is None or not self._stage.suits(model):
            self._stage = Stage(
                model.data.space, model.data.layout, self._campaign.config.units, _scales(model)
            )
        self._model = model

    def _latest_model(self, campaign: Campaign) -> "Model":
        """A fit of our own beside a loop could get ahead of the loop's first, which would be a step back."""
        if not running_loop(campaign.folder) or saved_assessment(campaign.store):
            return campaign.model()
        if self._model is None:
            raise InputError("The loop has yet to fit its first model.")
        return self._model


def frame_error(std: np.ndarray, span: float) -> float:
    """The mean absolute error that a calibrated `std` implies, as a share of the field's range."""
    return MEAN_MISS * float(std.mean(dtype=float)) / span


def _time(given: float | str) -> float:
    try:
        return float(given)
    except ValueError:
        raise InputError(f"t must be a number, not {given!r}.") from None


def _describe(status: Status) -> str:
    return f"Runs: {status.completed:,} completed, {status.failed:,} failed, {status.pending:,} pending."


def _scales(model: "Model") -> list[Scale]:
    """From a few frames of a few runs, so that a colour keeps its meaning as the sliders move."""
    samples, frames = model.data.samples, spread(len(model.data.layout.t), SCALE_FRAMES)
    runs = (model.data.fields(samples[index], frames).values for index in spread(len(samples), SCALE_RUNS))
    ends = np.vstack([(run.min(axis=(0, 2, 3)), run.max(axis=(0, 2, 3))) for run in runs])
    return [Scale.of_field(column) for column in ends.T]
