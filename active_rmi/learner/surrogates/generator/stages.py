"""One training after another as runs arrive, each from the last one's weights."""

from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from active_rmi.data.sample import Sample
from active_rmi.io.atomic import read_json, write_json
from active_rmi.io.sources import digest
from active_rmi.learner.context import TrainingContext
from active_rmi.learner.dataset import Dataset
from active_rmi.learner.device import best_device
from active_rmi.learner.encoding import FARTHEST_HOLE, Encoding
from active_rmi.learner.reader import SampleReader
from active_rmi.learner.surrogates.checkpoint import keep_newest
from active_rmi.learner.surrogates.generator.frames import Frames
from active_rmi.learner.surrogates.generator.network import Network
from active_rmi.learner.surrogates.generator.settings import GeneratorSettings
from active_rmi.learner.surrogates.generator.training import Job, train


@dataclass(frozen=True)
class TrainingStage:
    """One training. Runs are named by their keys."""

    trained: list[str]
    held_out: list[str]
    start: str | None  # the name of the stage before
    share: float
    seed: int
    low: list[float]  # of each field, or of its logarithm
    span: list[float]
    settings: dict[str, Any]
    name: str = ""  # of its checkpoint

    @property
    def runs(self) -> set[str]:
        return {*self.trained, *self.held_out}


class Curriculum:
    def __init__(self, data: Dataset, settings: GeneratorSettings, context: TrainingContext) -> None:
        self._data, self._generator, self._context = data, settings, context
        self._outputs = data.encoding.channels - data.encoding.has_vacuum
        self._settings = settings.deciding() | {"layout": data.layout.digest, "outputs": self._outputs}
        self._samples = dict(zip(data.keys, data.samples, strict=True))
        self._under_way = context.folder / "training.json"

    def next_stage(self, last: TrainingStage | None, rng: np.random.Generator) -> TrainingStage:
        """A training that was cut short is finished first, even if more runs have come since."""
        seed = int(rng.integers(2**31))
        cut_short = TrainingStage(**record) if (record := read_json(self._under_way)) else None
        if cut_short and self._holds(cut_short) and cut_short.start == (last and last.name):
            self.network(last := cut_short)
        if last and last.runs == self._samples.keys() and self._holds(last):
            return last
        if not (last and self._holds(last) and self.file(last.name).exists()):
            last = None
        new, held_out = (
            [key for key in self._samples if not (last and key in last.runs)],
            last.held_out if last else [],
        )
        # Only a run that it has never trained on can test it.
        wanted = min(_held_out_count(len(self._samples)) - len(held_out), (len(new) + 1) // 2)
        held_out = [*held_out, *rng.permutation(new)[: max(wanted, 0)].tolist()]
        stage = TrainingStage(
            trained=[key for key in self._samples if key not in held_out],
            held_out=held_out,
            start=last.name if last else None,
            share=max(self._generator.refresh, len(new) / len(self._samples)),
            seed=seed,
            low=self._data.encoding.low.tolist(),
            span=self._data.encoding.span.tolist(),
            settings=self._settings,
        )
        return replace(stage, name=digest(asdict(stage)))

    def network(self, stage: TrainingStage) -> Network:
        """The stage's result, trained now unless its checkpoint is finished."""
        job, device = self._job(stage), best_device()
        if (network := job.trained(device)) is None:
            self._context.folder.mkdir(parents=True, exist_ok=True)
            write_json(self._under_way, asdict(stage))
            self._context.share(job.settings.workers, partial(_train_here, job))
            self._under_way.unlink(missing_ok=True)
            keep_newest(job.file.parent.glob("[0-9a-f]*.safetensors"))
            network = job.trained(device)
        assert network is not None
        return network

    def _holds(self, stage: TrainingStage) -> bool:
        return stage.runs <= self._samples.keys() and stage.settings == self._settings

    def file(self, name: str) -> Path:
        return self._context.folder / f"{name}.safetensors"

    def _job(self, stage: TrainingStage) -> Job:
        data, samples = self._data, [self._samples[key] for key in stage.trained]
        encoding, holes = data.encoding, self._outputs - len(stage.low)
        names = (*data.layout.names, *(f"distance to holes {index}" for index in range(holes)))
        readers = [partial(_read, data.reader, encoding, self._outputs, sample) for sample in samples]
        frames = Frames(
            replace(data.layout, names=names), data.space.to_unit(s.params for s in samples), readers
        )
        low = np.append((stage.low - encoding.offset) / encoding.scale, [-FARTHEST_HOLE] * holes)
        span = np.append(stage.span / encoding.scale, [2 * FARTHEST_HOLE] * holes)
        files = self.file(stage.name), self.file(stage.start) if stage.start else None
        return Job(self._generator, frames, data.roles, low, span, stage.seed, *files, stage.share, encoding)


def _read(
    reader: SampleReader, encoding: Encoding, outputs: int, sample: Sample, frames: np.ndarray
) -> np.ndarray:
    channels = encoding.encode(reader(sample, frames))[:, :outputs]
    return channels.reshape(len(frames), outputs, *reader.layout.shape[2:])


def _train_here(job: Job) -> None:
    train(job, best_device())


def _held_out_count(runs: int) -> int:
    """The study's tenth, but enough early on to calibrate with."""
    return max(2, min(runs // 4, 8), runs // 10)
