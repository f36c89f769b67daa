"""The generator's speed beside a plain float32 one, and the default surrogate's on the same device.

    python -m benchmarks.generator

It uses a GPU if there is one, and needs no Ray.
"""

import itertools
import platform
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from active_rmi.learner.device import best_device, has_bfloat16
from active_rmi.learner.surrogates.generator.network import Blueprint, Network
from active_rmi.learner.surrogates.generator.settings import GeneratorSettings
from active_rmi.learner.surrogates.generator.training import Job, Trainer
from active_rmi.workflows.learners import new_learner
from active_rmi.workflows.planner import teach
from benchmarks.plain_generator import PlainGenerators
from benchmarks.replication.experiment import Experiment
from benchmarks.results import save
from benchmarks.runs import runs
from benchmarks.timing import median_seconds, seconds

DEVICE = best_device()
ON_GPU = DEVICE.type == "cuda"
STEPS, TIMED_STEPS = (3000, 30) if ON_GPU else (80, 2)
STUDY = {"preset": "study", "penalty": 0, "steps": STEPS, "batch": 64 if ON_GPU else 16, "passes": 1}


def finished(work):
    def call():
        work()
        if ON_GPU:
            torch.cuda.synchronize()

    return call


class PlainTrainer:
    """The same weights, batches, loss and learning rate. It has TF32 where torch defaults to it."""

    def __init__(self, job: Job) -> None:
        self.network = PlainGenerators.like(job.network(torch.device("cpu"))).to(DEVICE)
        self._optimiser = torch.optim.Adam(self.network.parameters(), job.settings.learning_rate)

    def step(self, index: int, passes, count: int) -> torch.Tensor:
        inputs, truth = next(passes)
        self._optimiser.zero_grad()
        loss = ((self.network(inputs) - truth).abs() / self.network.span).mean()
        loss.backward()
        self._optimiser.step()
        return loss.detach()[None]


def stepper(trainer, job: Job):
    passes = job.frames.load(job.frames.shuffled(0, job.settings.batch, range(10**9)), DEVICE)
    indices = itertools.count()
    return lambda steps: [trainer.step(next(indices), passes, 1)[0].clone() for _ in range(steps)]


def training(folder: Path) -> dict:
    """The study's widths on the default grid. Trainers take turns, so that a busy spell favours none."""
    job = replace(Experiment("", "impact", (32,), STUDY).job(), file=folder / "unused")
    variants = {
        f"batched={batched}, compile={compiled}": replace(
            job, settings=GeneratorSettings(**STUDY, batched=batched, compile=compiled)
        )
        for batched, compiled in itertools.product((False, True), repeat=2)
    }
    steppers = {"plain": stepper(PlainTrainer(job), job)}
    steppers |= {name: stepper(Trainer(each, DEVICE), each) for name, each in variants.items()}
    times = {name: [] for name in steppers}
    for _ in range(9):
        for name, steps in steppers.items():
            times[name].append(seconds(finished(lambda steps=steps: steps(TIMED_STEPS))))
    rates = {name: TIMED_STEPS * job.settings.batch / np.median(row[2:]) for name, row in times.items()}
    best = max(variants, key=rates.get)
    errors = {
        name: float(torch.stack(steppers[name](STEPS - 9 * TIMED_STEPS)[-STEPS // 4 :]).mean())
        for name in ("plain", best)
    }
    return {"frames_per_second": rates, "ratio": rates[best] / rates["plain"], "training_error": errors}


@torch.no_grad()
def one_frame() -> dict:
    """Milliseconds for all three fields at 1024 × 1024, left on the device."""
    network = Network(Blueprint(3, 3, 1024, 1024, 512, 32, False)).eval()
    plain, inputs = PlainGenerators.like(network).eval().to(DEVICE), torch.rand(1, 4, device=DEVICE)
    network.to(DEVICE).precision = (
        torch.float16 if ON_GPU else torch.bfloat16 if has_bfloat16(DEVICE) else None
    )
    record = {"plain": 1e3 * median_seconds(finished(lambda: plain(inputs)))}
    for network.batched in (False, True):
        record[f"batched={network.batched}"] = 1e3 * median_seconds(finished(lambda: network(inputs)))
        if ON_GPU:
            graphed = torch.compile(network, mode="reduce-overhead")
            timed = median_seconds(finished(lambda graphed=graphed: graphed(inputs)), 30)
            record[f"batched={network.batched}, compiled"] = 1e3 * timed
    return record


def default_surrogate() -> dict:
    store, pool = runs("impact", "pool", 32)
    learner, rng = new_learner(store.config), np.random.default_rng(0)
    teach(learner, store, pool)
    return {
        "runs": len(pool),
        "fit_seconds": seconds(learner.assess),
        "history_seconds": median_seconds(
            lambda: learner.predict(store.config.space.from_unit(rng.random(3)))
        ),
    }


def main() -> None:
    torch.backends.cudnn.benchmark = True
    name = (
        torch.cuda.get_device_name() if ON_GPU else f"{platform.machine()}, {torch.get_num_threads()} threads"
    )
    with tempfile.TemporaryDirectory() as folder:
        record = {"device": name, "training": training(Path(folder))}
    record |= {"frame_ms": one_frame(), "default_surrogate": default_surrogate()}
    save(f"generator-{DEVICE.type}", record)
    print(record)


if __name__ == "__main__":
    main()
