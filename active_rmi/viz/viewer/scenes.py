"""What the viewer shows for one setting of its controls. This knows nothing of Bokeh."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from scipy.spatial.distance import cdist

from active_rmi.data.fields import Fields, Layout, Prediction
from active_rmi.data.fills import without_fills
from active_rmi.data.run import point_key
from active_rmi.data.space import Params, Space
from active_rmi.errors import ActiveRmiError, InputError
from active_rmi.store import Store, running_loop
from active_rmi.viz.forms import Extent, Form, chosen_slice, extents, form_beside, form_of, is_trace
from active_rmi.viz.pictures.style import (
    Scale,
    describe_point,
    describe_slice,
    percent,
    spread,
    value_range,
    with_components,
)
from active_rmi.workflows.campaign import Campaign
from active_rmi.workflows.status import Status, saved_assessment

if TYPE_CHECKING:
    from active_rmi.learner.model import Model

SCALE_RUNS, SCALE_FRAMES = 3, 4
MOST_PIXELS = 512
MEAN_MISS = math.sqrt(2 / math.pi)  # the mean size of a normal error, in standard deviations


@dataclass(frozen=True, eq=False)
class Stage:
    """What the controls and plots are built for. It outlasts refits."""

    space: Space
    layout: Layout
    units: Mapping[str, str]
    scales: list[Scale]  # of each field
    extents: Mapping[str, Extent]  # of all the runs, where their domain moves

    def suits(self, model: "Model") -> bool:
        return self.space == model.data.space and self.layout == model.data.layout


@dataclass(frozen=True)
class Query:
    """Text is as the user typed it, and has yet to be checked."""

    stage: Stage
    params: Mapping[str, float | str]
    time: float | str | None  # None for every time
    field: int
    slice: Mapping[str, float | str] | None = None


@dataclass(frozen=True)
class Scene:
    """Arrays are as their forms have sampled them. The nearest run's domain may lie elsewhere."""

    fit: int  # changes with the model
    field: int
    predicted: np.ndarray
    std: np.ndarray
    nearest: np.ndarray
    form: Form
    nearest_form: Form
    caption: str


@dataclass(frozen=True)
class Answer:
    name: str
    standing: str
    warning: str
    stage: Stage | None
    scene: Scene | None = None  # None if the query was for another stage, or could not be answered


class Scenes:
    """Only one thread may use this, since a model's caches have no locks."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._name = folder, folder.name
        self._campaign: Campaign | None = None
        self._fits = 0
        self._model: Model | None = None
        self._stage: Stage | None = None
        self._standing = self._trouble = ""
        self._ids: dict[tuple[float | str, ...], int] = {}
        self._points = np.empty(0)
        self._last: tuple[object, tuple[Prediction, Params, Fields]] | None = None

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
        times = stage.layout.t.tolist() if query.time is None else [_time(query.time)]
        prediction, neighbour, run = self._runs(model, stage.space.parse(query.params), times)
        cut = chosen_slice(query.slice, prediction.layout.domain)
        form = form_of(prediction.layout, MOST_PIXELS, cut)
        nearest_form = form_beside(form, run.layout, MOST_PIXELS, cut)
        mean = without_fills(prediction.flat[:, field], model.data.statistics.fills[field])
        std = np.where(np.isnan(mean), np.nan, prediction.std[:, field].reshape(mean.shape))
        error = frame_error(std, stage.layout.domain.weights, model.data.ranges[field])
        here = "none (it is constant or empty)" if error is None else percent(error)
        lines = [
            f"Estimated error, as a share of the range: {here} for this field"
            f"{'' if query.time is None else ' at this time'}, and "
            f"{percent(prediction.estimated_error)} over the whole run.",
            f"The nearest run is {self._ids.get(point_key(neighbour), 'since withdrawn')}, "
            f"at {describe_point(neighbour, stage.units, stage.space)}.",
            describe_slice(form, stage.units),
        ]
        predicted, std = form.sample(mean.ravel()), form.sample(std.ravel())
        nearest, caption = nearest_form.sample(run.flat[:, field].ravel()), "\n".join(lines).strip()
        return Scene(
            self._fits, field, predicted, std, nearest, form, nearest_form, caption
        ), prediction.warnings

    def _runs(self, model: "Model", params: Params, times: list[float]) -> tuple[Prediction, Params, Fields]:
        """The prediction, and the nearest run's point and fields. Another slice or field reuses them."""
        key = self._fits, params, times
        if self._last is None or self._last[0] != key:
            data, prediction = model.data, next(model.predict([params], times))
            sample = data.samples[cdist(data.space.to_unit([params]), self._points).argmin()]
            self._last = key, (prediction, sample.params, data.fields(sample, times))
        return self._last[1]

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
            units = with_components(self._campaign.config.units, model.data.layout)
            self._stage = Stage(model.data.space, model.data.layout, units, _scales(model), _extents(model))
        self._model = model

    def _latest_model(self, campaign: Campaign) -> "Model":
        """A fit of our own beside a loop could get ahead of the loop's first, which would be a step back."""
        if not running_loop(campaign.folder) or saved_assessment(campaign.store):
            return campaign.model()
        if self._model is None:
            raise InputError("The loop has yet to fit its first model.")
        return self._model


def frame_error(std: np.ndarray, weights: np.ndarray, span: float) -> float | None:
    """The mean absolute error that a calibrated `std`, (frames, cells), implies, as a share of the range."""
    from active_rmi.learner.measure import cell_sums, field_means

    mean = field_means(cell_sums(std[:, None], weights)).item()
    return MEAN_MISS * mean / span if span and not math.isnan(mean) else None


def _time(given: float | str) -> float:
    try:
        return float(given)
    except ValueError:
        raise InputError(f"t must be a number, not {given!r}.") from None


def _describe(status: Status) -> str:
    return f"Runs: {status.completed:,} completed, {status.failed:,} failed, {status.pending:,} pending."


def _scales(model: "Model") -> list[Scale]:
    """From a few frames of a few runs, so that a colour keeps its meaning as the sliders move."""
    data, layout = model.data, model.data.layout
    times = (layout.t if is_trace(layout) else layout.t[spread(len(layout.t), SCALE_FRAMES)]).tolist()
    count = len(data) if layout.domain.size == 1 else SCALE_RUNS
    runs = (data.fields(data.samples[index], times).flat for index in spread(len(data), count))
    ends = np.array(
        [[value_range(field) or (np.nan, np.nan) for field in run.swapaxes(0, 1)] for run in runs]
    )
    return [Scale.of_field(field) for field in ends.swapaxes(0, 1)]


def _extents(model: "Model") -> dict[str, Extent]:
    layout = model.data.layout
    moved = [extents(sample.layout.domain) for sample in model.data.samples] if layout.moving else []
    return {
        name: extent.including(*(each.get(name, extent) for each in moved))
        for name, extent in extents(layout.domain).items()
    }
