"""What the viewer shows for one setting of its controls. This knows nothing of Bokeh."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.spatial.distance import cdist

from active_rmi.data.fields import Layout
from active_rmi.data.run import point_key
from active_rmi.data.space import Params, Space
from active_rmi.errors import ActiveRmiError
from active_rmi.store import Store
from active_rmi.viz.pictures.style import Scale, describe_point, percent, spread
from active_rmi.workflows.campaign import Campaign
from active_rmi.workflows.status import Status

if TYPE_CHECKING:
    from active_rmi.learner.model import Model

SCALE_RUNS, SCALE_FRAMES = 3, 4


@dataclass(frozen=True, eq=False)
class Stage:
    """What the controls and plots are built for. It outlasts refits."""

    space: Space
    layout: Layout
    units: Mapping[str, str]
    scales: list[Scale]  # of each field

    def suits(self, model: "Model") -> bool:
        return self.space == model.data.space and self.layout.to_json() == model.data.layout.to_json()


@dataclass(frozen=True)
class Query:
    stage: Stage
    params: Params
    frame: int
    field: int


@dataclass(frozen=True)
class Scene:
    """Arrays are (ny, nx)."""

    field: int
    predicted: np.ndarray
    std: np.ndarray
    nearest: np.ndarray
    caption: str


@dataclass(frozen=True)
class Answer:
    standing: str
    warning: str
    stage: Stage | None
    scene: Scene | None = None  # None if the query was for another stage


class Scenes:
    """Only one thread may use this: a refit changes the data under the model that it replaces."""

    def __init__(self, campaign: Campaign) -> None:
        self.name = campaign.config.name
        self._campaign = campaign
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
        model, stage = self._model, self._stage
        if model is None or query is None or query.stage is not stage:
            return Answer(self._standing, self._trouble, stage)
        try:
            prediction = next(model.predict([query.params], [stage.layout.t[query.frame]]))
            sample = model.data.samples[cdist(stage.space.to_unit([query.params]), self._points).argmin()]
            nearest = sample.read(np.array([query.frame]))
        except (ActiveRmiError, OSError) as error:
            return Answer(self._standing, str(error), stage)
        run = self._ids.get(point_key(sample.params), "since withdrawn")
        caption = (
            f"Estimated error here: {percent(prediction.estimated_error)} of the range. "
            f"The nearest run is {run}, at {describe_point(sample.params, stage.units)}."
        )
        mean, std, real = (values[0, query.field] for values in (prediction.values, prediction.std, nearest))
        scene = Scene(query.field, mean, std, real, caption)
        return Answer(self._standing, " ".join(prediction.warnings), stage, scene)

    def _catch_up(self) -> None:
        if Store(self._campaign.folder).config != self._campaign.config:
            self._campaign = Campaign.open(self._campaign.folder)
        try:
            model = self._campaign.model()
        finally:  # after the model, so that it lists every run that the model has
            status = self._campaign.status()
            self._standing = _describe(status)
        self._ids = {point_key(run.params): run.id for run in status.runs if run.file}
        self._standing += f" The model is {model.surrogate.name}, on {len(model.data.samples):,} runs."
        if model is not self._model:
            self._points = model.data.points
            for time in model.data.layout.t[[0, -1]]:  # a model's first predictions are slow
                next(model.predict([model.data.space.centre], [time]))
        if self._stage is None or not self._stage.suits(model):
            self._stage = Stage(
                model.data.space, model.data.layout, self._campaign.config.units, _scales(model)
            )
        self._model = model


def _describe(status: Status) -> str:
    return f"Runs: {status.completed:,} completed, {status.failed:,} failed, {status.pending:,} pending."


def _scales(model: "Model") -> list[Scale]:
    """From a few frames of a few runs, so that a colour keeps its meaning as the sliders move."""
    samples, frames = model.data.samples, spread(len(model.data.layout.t), SCALE_FRAMES)
    runs = (samples[index].read(frames) for index in spread(len(samples), SCALE_RUNS))
    ends = np.vstack([(run.min(axis=(0, 2, 3)), run.max(axis=(0, 2, 3))) for run in runs])
    return [Scale.of_field(column) for column in ends.T]
