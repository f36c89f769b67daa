"""One training after another as runs arrive, each from the last one's weights."""

from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from active_rmi.io.atomic import read_json, write_json
from active_rmi.io.sources import digest
from active_rmi.learner.context import TrainingContext
from active_rmi.learner.dataset import Dataset
from active_rmi.learner.device import best_device
from active_rmi.learner.surrogates.generator.frames import Frames
from active_rmi.learner.surrogates.generator.network import Network
from active_rmi.learner.surrogates.generator.training import Job, train

KEPT_CHECKPOINTS = 4  # a recorded round, or a command that reads beside the loop, may want an earlier one


@dataclass(frozen=True)
class TrainingStage:
    """One training. Runs are named by their keys."""

    trained: list[str]
    held_out: list[str]
    start: str | None  # the name of the lesson before
    share: float
    seed: int
    low: list[float]
    span: list[float]
    settings: dict[str, Any]

    @property
    def name(self) -> str:
        return digest(asdict(self))

    @property
    def runs(self) -> set[str]:
        return {*self.trained, *self.held_out}


class Curriculum:
    def __init__(self, data: Dataset, context: TrainingContext) -> None:
        self._data, self._context = data, context
        self._settings = context.generator.deciding()
        self._samples = {sample.key: sample for sample in data.samples}
        self._under_way = context.folder / "training.json"

    def next_lesson(self, last: TrainingStage | None, rng: np.random.Generator) -> TrainingStage:
        """A training that was cut short is finished first, even if more runs have come since."""
        seed = int(rng.integers(2**31))
        cut_short = TrainingStage(**record) if (record := read_json(self._under_way)) else None
        if cut_short and self._holds(cut_short) and cut_short.start == (last and last.name):
            self.network(last := cut_short)
        if last and last.runs == self._samples.keys():
            return last
        if not (last and self._holds(last) and self.file(last.name).exists()):
            last = None
        new, held_out = (
            sorted(self._samples.keys() - (last.runs if last else set())),
            last.held_out if last else [],
        )
        # Only a run that it has never trained on can test it.
        wanted = min(_held_out_count(len(self._samples)) - len(held_out), (len(new) + 1) // 2)
        held_out = [*held_out, *rng.permutation(new)[: max(wanted, 0)].tolist()]
        return TrainingStage(
            trained=sorted(self._samples.keys() - set(held_out)),
            held_out=held_out,
            start=last.name if last else None,
            share=max(self._context.generator.refresh, len(new) / len(self._samples)),
            seed=seed,
            low=self._data.survey.low.tolist(),
            span=self._data.ranges.tolist(),
            settings=self._settings,
        )

    def network(self, lesson: TrainingStage) -> Network:
        """The lesson's result, trained now unless its checkpoint is finished."""
        job, device = self._job(lesson), best_device()
        if (network := job.trained(device)) is None:
            self._context.folder.mkdir(parents=True, exist_ok=True)
            write_json(self._under_way, asdict(lesson))
            self._context.share(job.settings.workers, partial(_train_here, job))
            self._under_way.unlink(missing_ok=True)
            by_age = sorted(job.file.parent.glob("*.safetensors"), key=lambda file: file.stat().st_mtime_ns)
            for file in by_age[:-KEPT_CHECKPOINTS]:
                file.unlink(missing_ok=True)
            network = job.trained(device)
        assert network is not None
        return network

    def _holds(self, lesson: TrainingStage) -> bool:
        return lesson.runs <= self._samples.keys() and lesson.settings == self._settings

    def file(self, name: str) -> Path:
        return self._context.folder / f"{name}.safetensors"

    def _job(self, lesson: TrainingStage) -> Job:
        data, samples = self._data, [self._samples[key] for key in lesson.trained]
        frames = Frames(data.layout, data.space.to_unit(s.params for s in samples), [s.read for s in samples])
        ranges = np.array(lesson.low), np.array(lesson.span)
        files = self.file(lesson.name), self.file(lesson.start) if lesson.start else None
        return Job(
            self._context.generator, frames, data.channels.roles, *ranges, lesson.seed, *files, lesson.share
        )


def _train_here(job: Job) -> None:
    train(job, best_device())


def _held_out_count(runs: int) -> int:
    """The study's tenth, but enough early on to calibrate with."""
    return max(2, min(runs // 4, 8), runs // 10)
