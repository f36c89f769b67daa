"""Runs that the model predicts without having learned them: fresh ones, or its own, left out."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from active_rmi.config import LearnerSettings
from active_rmi.data.assessment import Headline
from active_rmi.data.fields import Fields
from active_rmi.data.fills import without_fills
from active_rmi.data.progress import Report
from active_rmi.data.space import Params
from active_rmi.errors import InputError
from active_rmi.store import Store
from active_rmi.viz.forms import is_trace
from active_rmi.viz.pictures.style import spread
from active_rmi.workflows.changes import check_changes
from active_rmi.workflows.evaluation.scores import unseen_runs

if TYPE_CHECKING:
    from active_rmi.learner import Sample
    from active_rmi.learner.model import Model

MOST_VALUES = 2e7  # of one run at a time; larger runs are compared on some of their frames
EXHIBIT_FRAMES = 4


@dataclass(frozen=True)
class ScoredRun:
    sample: "Sample"
    error: float
    estimate: float
    without: int | None = None  # its place among the model's runs, if it is one of them


@dataclass(frozen=True)
class ValidationSet:
    runs: list[ScoredRun]
    frames: int | None = None  # how many were compared, if that is not all of them
    headline: Headline | None = None

    @property
    def errors(self) -> np.ndarray:
        return np.array([run.error for run in self.runs])

    @property
    def typical(self) -> ScoredRun:
        return sorted(self.runs, key=lambda run: run.error)[(len(self.runs) - 1) // 2]

    @property
    def worst(self) -> ScoredRun:
        return max(self.runs, key=lambda run: run.error)


def left_out(model: "Model") -> ValidationSet:
    validation = model.validation
    rows = zip(model.validated_runs, validation.errors.tolist(), validation.signs, strict=True)
    return ValidationSet(
        [
            ScoredRun(model.data.samples[run], error, validation.error_model.estimate(signs), run)
            for run, error, signs in rows
        ]
    )


def stored_held_out(store: Store) -> Path | None:
    """Where `evaluate` has kept fresh runs. It raises InputError if they are of other settings."""
    cache = Store(store.folder / "held-out")
    if not cache.exists() or not any(run.file for run in cache.runs()):
        return None
    config = store.config.model_copy(update={"learner": LearnerSettings()})
    check_changes(
        cache.manifest, store.manifest.model_copy(update={"config": config}), accepted=False, proven=True
    )
    return cache.folder


def fresh(store: Store, model: "Model", folder: Path, progress: Report) -> ValidationSet:
    from active_rmi.learner.scoring import headline_of, measure

    data, samples = model.data, unseen_runs(store, store.config, model, folder, progress)
    if len(samples) < 2:
        raise InputError(
            f"A test needs two runs that the campaign has not learned, and {folder} holds one. "
            "Give another folder, or simulate some with `evaluate --held-out 16`."
        )
    frames = spread(len(data.layout.t), max(2, int(MOST_VALUES / math.prod(data.layout.shape[1:]))))
    whole, estimates = len(frames) == len(data.layout.t), list[float]()

    def predicted(params: Params) -> np.ndarray:
        progress("Held-out runs", len(estimates), len(samples))
        estimates.append(model.estimated_error(data.space.to_unit([params])[0]))
        return model.fields(params, None if whole else data.layout.t[frames].tolist(), holes=False).flat

    found = measure(data, (predicted(s.params) for s in samples), samples, frames)
    errors = found.by_run
    tested = [ScoredRun(*row) for row in zip(samples, errors.tolist(), estimates, strict=True)]
    return ValidationSet(
        tested, None if whole else len(frames), Headline(**headline_of(data, found, samples, frames))
    )


def exhibit(model: "Model", run: ScoredRun) -> tuple[Fields, Fields]:
    """A few frames of the run, or all of a trace, as simulated and as predicted. Holes are NaN."""
    data, layout = model.data, model.data.layout
    times = (layout.t if is_trace(layout) else layout.t[spread(len(layout.t), EXHIBIT_FRAMES)]).tolist()
    predicted = model.fields(run.sample.params, times, run.without)
    values = without_fills(predicted.flat, data.statistics.fills[:, None])
    return data.fields(run.sample, times), Fields(predicted.layout, values)
