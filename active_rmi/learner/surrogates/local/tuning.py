"""Fits the metric by predicting lines from the other runs, which is the error that users care about."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from active_rmi.learner.dataset import Dataset
from active_rmi.learner.surrogates.local.geometry import Geometry, Metric, window_kernel
from active_rmi.learner.surrogates.local.kriging import Kriging
from active_rmi.learner.surrogates.local.samples import Digest, Samples

LEARNING_RATES = {
    "mix": 0.03,
    "log_gain": 0.05,
    "log_decay": 0.05,
    "log_taps": 0.05,
    "log_extras": 0.15,
    "log_noise": 0.15,
}
STAGE_LINES, STAGE_STEPS, BATCH = 384, 12, 96  # neighbours are chosen afresh at each stage
TRIAL_LINES, TRIAL_NEIGHBOURS = 384, 24
# How much a change must lower the error. Descent can move the weights, so they start elsewhere only if sure.
STRUCTURE_GAINS = {"decay": 0.85, "periodic": 1.0, "extras": 0.85}
MIRROR_LINES = 1024
MIRROR_SLACK = 1.15  # twice the samples are worth far more than this much extra error in half of them


def choose_structure(data: Dataset, rng: np.random.Generator) -> Metric:
    """Try each axis, and then each window width, kind of end and weight for the parameters."""
    seed, trials = int(rng.integers(2**32)), []
    for transposed in (False, True) if data.layout.y is not None else (False,):
        data.transpose(transposed)
        geometry, digest = Geometry(data, transposed), Digest(data)
        trials.append(
            (_trial(data, geometry, digest, geometry.first_metric(8), seed), transposed, geometry, digest)
        )
    _, transposed, geometry, digest = min(trials, key=lambda trial: trial[:2])
    data.transpose(transposed)
    tried: dict[tuple[Any, ...], float] = {}

    def error(option: dict[str, Any]) -> float:
        key = tuple(option.values())
        if key not in tried:
            tried[key] = _trial(data, geometry, digest, geometry.first_metric(**option), seed)
        return tried[key]

    best: dict[str, Any] = {"decay": 8, "periodic": False, "extras": 1}
    for name, values in (("decay", (3, 24)), ("periodic", (True,)), ("extras", (20,))):
        rival = min((best | {name: value} for value in values), key=error)
        if error(rival) < STRUCTURE_GAINS[name] * error(best):
            best = rival
    return geometry.first_metric(**best)


def choose_mirror(
    data: Dataset, geometry: Geometry, digest: Digest, metric: Metric, rng: np.random.Generator
) -> Metric:
    """Use mirror images only if the runs bear them out. The runs also say which fields change sign.

    If they hold, real lines predict a line's mirror image as well as they predict the line itself.
    """
    axes = geometry.principal_axes(metric)
    both = Samples(data, geometry, digest, replace(metric, parity=[1.0] * data.channels.count), axes)
    plain = Samples(data, geometry, digest, replace(metric, parity=None), axes)
    lines = _draw(plain, MIRROR_LINES, rng)
    truth = digest.values[lines]
    itself, image = (
        _quick_prediction(plain, both.neighbours.known[lines + k], lines) for k in (0, both.real)
    )

    def by_channel(misses: Tensor) -> Tensor:
        return misses.new_zeros(data.channels.count).index_add_(0, digest.channel, misses.abs().sum(0))

    even, odd = by_channel(image - truth), by_channel(image + truth)
    if torch.minimum(even, odd).sum() > MIRROR_SLACK * by_channel(itself - truth).sum():
        return plain.metric
    return replace(metric, parity=torch.where(odd < even, -1.0, 1.0).tolist())


def descend(
    data: Dataset, geometry: Geometry, digest: Digest, metric: Metric, stages: int, rng: np.random.Generator
) -> Metric:
    free: dict[str, Any] = {name: getattr(metric, name).clone().requires_grad_() for name in LEARNING_RATES}
    optimiser = torch.optim.Adam(
        [{"params": [free[name]], "lr": rate} for name, rate in LEARNING_RATES.items()]
    )
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, stages * STAGE_STEPS)
    moving = replace(metric, **free)
    for _ in range(stages):
        samples = Samples(data, geometry, digest, metric, geometry.principal_axes(metric))
        lines = _draw(samples, STAGE_LINES, rng)
        chosen = samples.select(samples.neighbours.known[lines], samples.locate(lines)[0])
        group = torch.cat([lines[:, None], chosen], dim=1)  # each line, and then its neighbours
        run, line, mirrored = samples.locate(group)
        windows, values = geometry.windows(samples.profiles, run, line, mirrored), samples.digests(group)
        batches = torch.arange(len(lines)).split(BATCH)
        for step in range(STAGE_STEPS):
            some = batches[step % len(batches)]
            local = windows[some] @ window_kernel(moving, samples.axes).flatten(0, 1)
            extras = geometry.extras(samples.points[run[some]], line[some], mirrored[some], moving)
            features = torch.cat([local, extras], dim=-1)
            weights = Kriging(features[:, 1:] - features[:, :1], moving.noise).weights
            loss = (weights[:, None] @ values[some, 1:] - values[some, :1]).abs().mean()
            optimiser.zero_grad()
            (loss / (loss.detach() + 1e-30)).backward()
            optimiser.step()
            schedule.step()
        fitted: dict[str, Any] = {name: value.detach().clone() for name, value in free.items()}
        metric = replace(metric, **fitted)
    return metric


def _draw(samples: Samples, count: int, rng: np.random.Generator) -> Tensor:
    return torch.as_tensor(rng.permutation(samples.real)[:count], device=samples.points.device)


def _trial(data: Dataset, geometry: Geometry, digest: Digest, metric: Metric, seed: int) -> float:
    samples = Samples(data, geometry, digest, metric, geometry.principal_axes(metric))
    lines = _draw(samples, TRIAL_LINES, np.random.default_rng(seed))
    predicted = _quick_prediction(samples, samples.neighbours.known[lines], lines)
    return float((predicted - digest.values[lines]).abs().mean())


def _quick_prediction(samples: Samples, queries: Tensor, lines: Tensor) -> Tensor:
    """The digests at the queries, each from runs other than its line's."""
    chosen = samples.neighbours.nearest(queries, TRIAL_NEIGHBOURS, samples.locate(lines)[0])
    return (samples.krige(queries, chosen).weights[:, None] @ samples.digests(chosen))[:, 0]
