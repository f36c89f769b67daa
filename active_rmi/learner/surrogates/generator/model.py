"""The generator as a surrogate like any other."""

import math
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from torch import Tensor

from active_rmi.learner.context import TrainingContext
from active_rmi.learner.dataset import Dataset, Part
from active_rmi.learner.measure import local_range
from active_rmi.learner.surrogates import Estimate
from active_rmi.learner.surrogates.generator.frames import inputs_at
from active_rmi.learner.surrogates.generator.stages import Curriculum, TrainingStage
from active_rmi.learner.uncertainty.belief import GaussianBelief
from active_rmi.learner.uncertainty.error_gp import Doubt, fit_doubt

SCORED_RUNS = 64
BATCH_CELLS = 2**20
SMOOTH_SHARE = 0.3  # of a frame's mean steepness, which even its smooth parts are given


class GeneratorSurrogate:
    name = "generator"
    continuous = True

    def __init__(self, context: TrainingContext) -> None:
        self._context = context

    def fit(self, data: Dataset, state: dict[str, Any], rng: np.random.Generator | None) -> dict[str, Any]:
        course, lesson = Curriculum(data, self._context), TrainingStage(**state["lesson"]) if state else None
        if rng:
            lesson = course.next_lesson(lesson, rng)
        assert lesson is not None
        self._data, self.network = data, course.network(lesson)
        self.held_out = [run for run, sample in enumerate(data.samples) if sample.key in lesson.held_out]
        if rng:
            runs = np.union1d(self.held_out, data.some_runs(SCORED_RUNS))
            errors = [data.sketch_error(data.miss(self._sketch_at(data.points[run]), run)) for run in runs]
            doubt = fit_doubt(data.points[runs], np.array(errors), np.isin(runs, self.held_out), rng)
            state = {"lesson": asdict(lesson), "doubt": doubt}
        self._doubt = Doubt(state["doubt"], data.points)
        self.files = [course.file(lesson.name)]
        return state

    def predict(self, point: np.ndarray, part: Part, without: int | None = None) -> Estimate:
        fields = self._fields(point, part)

        def uncertainty() -> float:
            return self._doubt.at(point, left_out=without is not None)

        def std() -> Tensor:
            """Its errors lie where the fields are steep."""
            steepness = local_range(fields)
            steepness += SMOOTH_SHARE * steepness.mean(dim=(2, 3), keepdim=True)
            return uncertainty() * self._data.as_lines(steepness)[..., part.cells]

        return Estimate(self._channels(fields, part), uncertainty, std)

    def belief(self, points: np.ndarray) -> GaussianBelief:
        return self._doubt.belief(points)

    def _sketch_at(self, point: np.ndarray) -> Tensor:
        return self._channels(self._fields(point, self._data.sketched), self._data.sketched)

    def _channels(self, fields: Tensor, part: Part) -> Tensor:
        return self._data.channels.encode(self._data.as_lines(fields)[..., part.cells], exact=False)

    def _fields(self, point: np.ndarray, part: Part) -> Tensor:
        layout = self._data.layout
        inputs = inputs_at(point, np.interp(part.frames, self._data.all_frames, layout.t), layout)
        batches = inputs.to(self.network.low.device).split(max(1, BATCH_CELLS // math.prod(layout.shape[2:])))
        return torch.cat([self.network(batch).cpu() for batch in batches])
