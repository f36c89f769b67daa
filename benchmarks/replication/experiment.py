"""Trains and scores one generator, or our default surrogate, on the replication's runs."""

import time
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import torch

from active_rmi.data.evidence import Evidence
from active_rmi.data.fields import Fields
from active_rmi.io.atomic import read_json, write_json
from active_rmi.io.sources import digest
from active_rmi.learner.dataset import Dataset
from active_rmi.learner.device import best_device
from active_rmi.learner.indicators.totals import mass_variance, momentum_variance
from active_rmi.learner.scoring import measure
from active_rmi.learner.surrogates.checkpoint import Checkpoint
from active_rmi.learner.surrogates.generator.frames import Frames, inputs_at
from active_rmi.learner.surrogates.generator.loss import Continuity
from active_rmi.learner.surrogates.generator.settings import GeneratorSettings
from active_rmi.learner.surrogates.generator.training import Job, train
from active_rmi.workflows.learners import new_learner
from active_rmi.workflows.planner import teach
from benchmarks.runs import CACHE, runs

HELD_OUT, WATCHED, SCORED_TRAINING_RUNS = 64, 4, 64


@dataclass
class Experiment:
    """Results and checkpoints are kept in .cache/replication/, so that it resumes."""

    label: str
    problem: str
    sizes: tuple[int, ...]  # of the generator's learning curve; the last is that of every other training
    settings: dict = field(default_factory=dict)

    @cached_property
    def _runs(self):
        store, pool = runs(self.problem, "pool", self.sizes[-1])
        return store, pool, runs(self.problem, "held-out", HELD_OUT)[1]

    @property
    def store(self):
        return self._runs[0]

    @property
    def held_out(self):
        return self._runs[2]

    @cached_property
    def _continuity(self) -> Continuity:
        return Continuity(self.store.layout, {name: name for name in self.store.layout.names}).to(
            best_device()
        )

    def truth(self, run) -> np.ndarray:
        return self._frames(self.store.sample(run), np.arange(len(self.store.layout.t)))

    def job(self, size: int | None = None, **changes) -> Job:
        store, pool, _ = self._runs
        settings, training = GeneratorSettings(**self.settings | changes), pool[:size]
        ends = np.array([(v.min(axis=(0, 2, 3)), v.max(axis=(0, 2, 3))) for v in map(self.truth, training)])
        low, high = ends[:, 0].min(axis=0), ends[:, 1].max(axis=0)
        points = store.config.space.to_unit(run.params for run in training)
        frames = Frames(store.layout, points, [partial(self._frames, store.sample(run)) for run in training])
        file = self._file([len(training), settings.deciding()]).with_suffix(".safetensors")
        return Job(settings, frames, {name: name for name in store.layout.names}, low, high - low, 0, file)

    def generator(self, size: int | None = None, **changes) -> dict:
        job = self.job(size, **changes)
        record = job.file.with_suffix(".json")
        if not record.exists():
            began = time.process_time()
            train(job, best_device(), self._watch)
            minutes, network = (time.process_time() - began) / 60, job.trained(best_device())
            training = self._runs[1][: min(size or self.sizes[-1], SCORED_TRAINING_RUNS)]
            scores = {
                "core_minutes": minutes,
                "training_error": self._score(network, training)["error"].mean(),
                "curve": Checkpoint.read(job.file).curve,
                "runs": {
                    name: values.tolist() for name, values in self._score(network, self.held_out).items()
                },
            }
            write_json(record, scores)
        result = read_json(record)
        print(size, changes, np.mean(result["runs"]["error"]), result["training_error"], flush=True)
        return result

    def default_surrogate(self, size: int) -> float:
        record = self._file([size, "auto"])
        if not record.exists():
            learner = new_learner(self.store.config, threads=torch.get_num_threads())
            teach(learner, self.store, self._runs[1][:size])
            predictions = learner.model().means([run.params for run in self.held_out])
            write_json(record, self._errors(predictions, self.held_out).mean())
        return read_json(record)

    @torch.no_grad()
    def predicted(self, network, run) -> tuple[np.ndarray, float]:
        """The network's own output, with nothing clipped, and its mean continuity violation."""
        layout = self.store.layout
        inputs = inputs_at(self.store.config.space.to_unit([run.params]), layout.t, layout).to(best_device())
        parts = [self._continuity(network, batch) for batch in inputs.split(17)]
        fields, violations = (torch.cat(part).cpu() for part in zip(*parts, strict=True))
        return fields.numpy(), float(violations.mean())

    def _watch(self, network) -> dict[str, float]:
        scores = self._score(network, self.held_out[:WATCHED])
        return {"held_out_error": scores["error"].mean(), "held_out_violation": scores["continuity"].mean()}

    def _score(self, network, some) -> dict[str, np.ndarray]:
        layout, rows = self.store.layout, []
        roles, conserved = {name: name for name in layout.names}, self.store.config.physics.conserved

        def predictions():
            for run in some:
                values, violation = self.predicted(network, run)
                fields = Fields(layout, values)
                evidence = Evidence(run.params, fields, fields, np.arange(0), {}, {}, roles, conserved)
                rows.append([violation, mass_variance(evidence), momentum_variance(evidence)])
                yield fields.flat

        errors = self._errors(predictions(), some)
        return {"error": errors} | dict(
            zip(("continuity", "mass", "momentum"), np.transpose(rows), strict=True)
        )

    @staticmethod
    def _frames(sample, frames: np.ndarray) -> np.ndarray:
        return np.float32(sample.read(frames)).reshape(-1, *sample.layout.shape[1:])

    def _errors(self, predictions, some) -> np.ndarray:
        samples = [self.store.sample(run) for run in some]
        return measure(
            Dataset(self.store.config.space, self.store.layout, samples), predictions, samples
        ).by_run

    def _file(self, key):
        (CACHE / "replication").mkdir(exist_ok=True)
        return CACHE / "replication" / f"{self.problem}-{digest(key)}.json"
