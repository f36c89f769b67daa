"""The generator as a surrogate like any other."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch

from active_rmi.learner.dataset import Dataset
from active_rmi.learner.selection import Selection
from active_rmi.learner.surrogates import Estimate, Surrogate
from active_rmi.learner.surrogates.generator.frames import inputs_at
from active_rmi.learner.surrogates.generator.settings import GeneratorSettings
from active_rmi.learner.surrogates.generator.stages import Curriculum, TrainingStage
from active_rmi.learner.uncertainty.belief import GaussianBelief
from active_rmi.learner.uncertainty.error_gp import ErrorGP, fit_error_gp

SCORED_RUNS = 64
BATCH_CELLS = 2**20
SMOOTH_SHARE = 0.3  # of a frame's mean steepness, which even its smooth parts are given


class GeneratorSurrogate(Surrogate):
    continuous, needs_runs = True, False

    def __init__(self, **options: Any) -> None:
        self.settings = GeneratorSettings(**options)
        self.workers = self.settings.workers

    def unsuited(self, data: Dataset) -> str | None:
        if len(data.layout.domain.axes) in (1, 2):
            return None
        return f"The generator needs a line or a plane of cells, and the runs have {data.layout.domain.kind}."

    def fit(self, data: Dataset) -> None:
        last = TrainingStage(**self.state["stage"]) if self.state else None
        stage = Curriculum(data, self.settings, self.context).next_stage(last, self.rng)
        self._load(stage)
        runs = np.union1d(self.unseen_runs, data.spread_runs(SCORED_RUNS))
        predictions = (self.predict(data.points[run], data.subsample) for run in runs)
        errors = [
            data.error(data.encoding.decode(predicted, data.subsample.cells), data.truth(run))
            for run, predicted in zip(runs, predictions, strict=True)
        ]
        record = fit_error_gp(data.points[runs], np.array(errors), np.isin(runs, self.unseen_runs), self.rng)
        self.state, self._errors = {"stage": asdict(stage), "errors": record}, ErrorGP(record, data.points)

    def restore(self, data: Dataset) -> None:
        self._load(TrainingStage(**self.state["stage"]))
        self._errors = ErrorGP(self.state["errors"], data.points)

    def predict(self, point: np.ndarray, selection: Selection) -> np.ndarray:
        return GeneratorSurrogate.estimate(self, point, selection).mean

    def estimate(self, point: np.ndarray, selection: Selection, without: int | None = None) -> Estimate:
        data, layout = self.data, self.data.layout
        inputs = inputs_at(point, np.interp(selection.frames, data.all_frames, layout.t), layout)
        batches = inputs.to(self.network.low.device).split(max(1, BATCH_CELLS // layout.domain.size))
        frames = torch.cat([self.network(batch).cpu() for batch in batches]).flatten(2).numpy()

        def selected(values: np.ndarray) -> np.ndarray:
            return data.encoding.with_material(
                values if selection.cells is None else values[..., selection.cells]
            )

        def uncertainty() -> float:
            return self._errors.at(point, left_out=without is not None)

        def std() -> np.ndarray:
            """Its errors lie where the fields are steep."""
            steepness = layout.domain.local_range(frames)
            return uncertainty() * selected(steepness + SMOOTH_SHARE * steepness.mean(axis=2, keepdims=True))

        return Estimate(selected(frames), uncertainty, std)

    def belief(self, points: np.ndarray) -> GaussianBelief:
        return self._errors.belief(points)

    @property
    def unseen_runs(self) -> Sequence[int]:
        """A network cannot leave a run out, so these are the ones that it was never trained on."""
        return [run for run, key in enumerate(self.data.keys) if key in self._stage.held_out]

    @property
    def files(self) -> list[Path]:
        return [self._file]

    def frame_bytes(self) -> np.ndarray:
        return super().frame_bytes() * 4 // (len(self.data) + 4)  # it holds no runs

    def identity(self) -> list[Any]:
        return [self.name, self.settings.deciding()]

    def _load(self, stage: TrainingStage) -> None:
        curriculum = Curriculum(self.data, self.settings, self.context)
        self._stage, self._file, self.network = stage, curriculum.file(stage.name), curriculum.network(stage)
