"""Trains a network, alone or as one of the workers in torch's process group."""

import math
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, distributed
from torch.nn.parallel import DistributedDataParallel

from active_rmi.learner.device import has_bfloat16
from active_rmi.learner.encoding import Encoding
from active_rmi.learner.surrogates.checkpoint import Checkpoint
from active_rmi.learner.surrogates.generator.frames import Frames
from active_rmi.learner.surrogates.generator.loss import Continuity, Loss
from active_rmi.learner.surrogates.generator.network import Blueprint, Network
from active_rmi.learner.surrogates.generator.settings import GeneratorSettings

CURVE_POINTS = 40
CHECKPOINT_SECONDS = 30
CALIBRATION_PASSES = 32
WARM_UP = 0.03  # of the steps, over which a decaying learning rate first rises

Watcher = Callable[[Network], dict[str, float]]


@dataclass(frozen=True)
class Job:
    """All that decides the weights. The number of workers does not."""

    settings: GeneratorSettings
    frames: Frames
    roles: Mapping[str, str]
    low: np.ndarray  # each field's least value, and its range
    span: np.ndarray
    seed: int
    file: Path  # the checkpoint, which is resumed from if it exists
    start: Path | None = None  # earlier weights
    share: float = 1.0  # of a whole training
    encoding: Encoding | None = None  # of the frames, if they are not in physical units

    @property
    def steps(self) -> int:
        settings = self.settings
        whole = settings.epochs * len(self.frames) / settings.batch if settings.epochs else settings.steps
        return math.ceil(self.share * whole)

    @property
    def first_frozen_step(self) -> int:
        """From here batch norm keeps its statistics, since those of small batches jitter the fronts."""
        return round((1 - self.settings.frozen) * self.steps)

    def network(self, device: torch.device, weights: Checkpoint | None = None) -> Network:
        settings, (_, fields, rows, columns) = self.settings, self.frames.layout.shape
        sizes = self.frames.points.shape[1], fields, rows, columns, settings.widest, settings.narrowest
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self.seed)
            network = Network(Blueprint(*sizes, settings.shared))
        if weights:
            network.load_state_dict(weights.weights)
        network.low[:, 0, 0], network.span[:, 0, 0] = torch.from_numpy(self.low), torch.from_numpy(self.span)
        network.batched = device.type == "cuda" if settings.batched is None else settings.batched
        return network.to(device)

    def trained(self, device: torch.device) -> Network | None:
        """The finished network, ready to predict."""
        saved = Checkpoint.read(self.file)
        if saved is None or saved.step < self.steps:
            return None
        network = self.network(device, saved).requires_grad_(False).eval()
        if device.type == "cuda" and self.settings.mixed_precision:
            network.precision = torch.float16  # finer than bfloat16, and with no gradients its range will do
        return network


class Trainer:
    def __init__(self, job: Job, device: torch.device, weights: Checkpoint | None = None) -> None:
        settings, self._job = job.settings, job
        self.network = job.network(device, weights)
        if settings.mixed_precision and has_bfloat16(device):
            self.network.precision = torch.bfloat16
        continuity = Continuity(job.frames.layout, job.roles, job.encoding) if settings.penalty else None
        self._loss: torch.nn.Module = Loss(self.network, continuity).to(device)
        if settings.compile:
            # Graphs reuse their buffers, which would overwrite the gradients that passes add up.
            graphs = device.type == "cuda" and settings.all_passes == 1
            self._loss.compile(mode="reduce-overhead" if graphs else None, dynamic=False)
        if distributed.is_initialized():
            # Of a kernel with one output, both memory formats are the same memory.
            warnings.filterwarnings("ignore", "Grad strides do not match bucket view strides")
            self._loss = DistributedDataParallel(self._loss)
        self.optimiser = torch.optim.Adam(self.network.parameters(), settings.learning_rate, fused=True)

    def step(self, index: int, passes: Iterator[tuple[Tensor, Tensor]], count: int) -> Tensor:
        """One update from this worker's next `count` passes. Gives their mean error and violation."""
        settings, done = self._job.settings, (index + 0.5) / self._job.steps
        rate = min(done / WARM_UP, (1 + math.cos(math.pi * done)) / 2) if settings.decay else 1
        ramp = min(1, done / settings.ramp) if settings.ramp and not self._job.start else 1
        self.optimiser.param_groups[0]["lr"] = rate * settings.learning_rate
        if index == self._job.first_frozen_step:
            self.calibrate()
        self.network.train(index < self._job.first_frozen_step)
        self.optimiser.zero_grad()
        seen = []
        for left in reversed(range(count)):
            with getattr(self._loss, "no_sync", nullcontext)() if left else nullcontext():
                losses = self._loss(*next(passes)) / count
                (losses[0] + ramp * settings.penalty * losses[1]).backward()
            seen.append(losses.detach())
        self.optimiser.step()
        return torch.stack(seen).sum(dim=0)

    def calibrate(self) -> None:
        frames, settings = self._job.frames, self._job.settings
        some = frames.shuffled(
            self._job.seed, settings.batch // settings.all_passes, range(CALIBRATION_PASSES)
        )
        self.network.calibrate([frames.inputs(indices).to(self.network.low.device) for indices in some])


def train(job: Job, device: torch.device, watch: Watcher | None = None) -> None:
    """Finish the job's checkpoint. What `watch` measures is added to each point of its curve."""
    rank, workers = (
        (distributed.get_rank(), distributed.get_world_size()) if distributed.is_initialized() else (0, 1)
    )
    saved = Checkpoint.read(job.file)
    trainer = Trainer(job, device, saved or Checkpoint.read(job.start))
    first, curve = (saved.step, saved.curve) if saved else (0, [])
    if saved:
        saved.restore_moments(trainer.optimiser)
    steps, all_passes = range(first, job.steps), job.settings.all_passes
    batches = job.frames.shuffled(job.seed, job.settings.batch, steps)
    passes = job.frames.load(
        (part for b in batches for part in np.split(b, all_passes)[rank::workers]), device
    )
    recent, saved_at = [], time.monotonic()
    for index in steps:
        recent.append(trainer.step(index, passes, all_passes // workers))
        last, due = index + 1 == job.steps, time.monotonic() - saved_at > CHECKPOINT_SECONDS
        if last or (index + 1) % math.ceil(job.steps / CURVE_POINTS) == 0:
            error, violation = torch.stack(recent).mean(dim=0).tolist()
            if not math.isfinite(error + violation):
                raise ArithmeticError("training diverged: lower learner.generator.learning_rate")
            if (watch or last) and trainer.network.training:
                trainer.calibrate()
            watched = watch(trainer.network) if watch else {}
            curve.append({"step": index + 1, "error": error, "violation": violation} | watched)
            recent.clear()
        if rank == 0 and (last or due):
            moments = {} if last else trainer.optimiser.state_dict()["state"]
            Checkpoint(trainer.network.state_dict(), index + 1, curve, moments).write(job.file)
            saved_at = time.monotonic()
