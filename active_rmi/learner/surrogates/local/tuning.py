"""Fits the metric by predicting lines from the other runs, which is the error that users care about."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam

from active_rmi.learner.dataset import Dataset
from active_rmi.learner.surrogates.local.geometry import Metric, window_kernel
from active_rmi.learner.surrogates.local.kriging import Kriging
from active_rmi.learner.surrogates.local.samples import Samples, View

LEARNING_RATES = {
    "mix": 0.03,
    "log_gain": 0.05,
    "log_decay": 0.05,
    "log_taps": 0.05,
    "log_extras": 0.15,
    "log_noise": 0.15,
}
COLD_STAGES, WARM_STAGES = 6, 3
STAGE_LINES, STAGE_STEPS, BATCH = 384, 12, 96  # neighbours are chosen afresh at each stage
TRIAL_LINES = 384
# Other starts to try, and the factor by which each must lower the error. Descent can move a weight itself,
# and an unfitted metric misjudges some, so those start elsewhere only if it is sure.
STARTS = {
    "hidden": ((2, 6), 1.0),
    "decay": ((3, 24), 0.85),
    "periodic": ((True,), 1.0),
    "shown": ((20,), 0.85),
}
STRUCTURE_RUNS = 64
CLOSE_AXES, RIVAL_STAGES = 1.15, 2
HOPELESS = 1.8  # no other start makes up for an axis whose error is so many times the best
MIRROR_LINES = 1024
MIRROR_SLACK = 1.15  # twice the samples are worth far more than this much extra error in half of them


def tune(data: Dataset, last: Metric | None, rng: np.random.Generator) -> tuple[View, Metric]:
    """The best metric that is found, with the runs seen along its axis.

    The axis and the ends are chosen afresh each time, since fewer runs may have misled. The `last` metric is
    carried on from if they stay the same, and is kept if nothing beats it.
    """
    some = data.subset(data.spread_runs(STRUCTURE_RUNS))
    views = {axis: View(some, axis) for axis in data.layout.domain.axes}
    start = choose_structure(list(views.values()), rng)
    warm = last is not None and (last.axis, last.periodic) == (start.axis, start.periodic)
    view = views[start.axis] if len(some) == len(data) else View(data, start.axis)
    first = choose_mirror(view, last if last and warm else start, rng)
    rivals = [descend(view, first, WARM_STAGES if warm else COLD_STAGES, rng), first]
    rivals += [] if last is None else [replace(start, parity=first.parity) if warm else last]
    seed = int(rng.integers(2**32))
    best = min(rivals, key=lambda metric: _trial(views[metric.axis], metric, seed))
    return view if best.axis == start.axis else View(data, best.axis), best


def choose_structure(views: list[View], rng: np.random.Generator) -> Metric:
    """Which way lines lie, and the metric to start from."""
    seed = int(rng.integers(2**32))
    plain = [_trial(view, view.geometry.first_metric(), seed) for view in views]
    hopeful = [
        (view, error) for view, error in zip(views, plain, strict=True) if error <= HOPELESS * min(plain)
    ]
    rivals = [(*_best_start(view, error, seed), view) for view, error in hopeful]
    least = min(error for error, *_ in rivals)
    close = [rival[1:] for rival in rivals if rival[0] <= CLOSE_AXES * least]
    if len(close) == 1:
        return close[0][0]
    # A metric that is not yet fitted can favour the wrong axis, so each gets a short descent.
    fitted = []
    for metric, view in close:
        metric = descend(view, choose_mirror(view, metric, rng), RIVAL_STAGES, rng)
        fitted.append((_trial(view, metric, seed), metric))
    return min(fitted, key=lambda rival: rival[0])[1]


def _best_start(view: View, least: float, seed: int) -> tuple[float, Metric]:
    """`least` is the error of the plainest start."""
    best: dict[str, Any] = {}
    for name, (values, gain) in STARTS.items():
        if name != "hidden" or view.geometry.hidden.any():
            options: list[dict[str, Any]] = [best | {name: value} for value in values]
            errors = [_trial(view, view.geometry.first_metric(**option), seed) for option in options]
            if min(errors) < gain * least:
                best, least = options[int(np.argmin(errors))], min(errors)
    return least, view.geometry.first_metric(**best)


def choose_mirror(view: View, metric: Metric, rng: np.random.Generator) -> Metric:
    """Use mirror images only if the runs bear them out. The runs also say which fields change sign.

    If they hold, real lines predict a line's mirror image as well as they predict the line itself.
    """
    both = Samples(view, replace(metric, parity=[1.0] * view.data.encoding.channels))
    plain = Samples(view, replace(metric, parity=None))
    lines = _draw(plain, MIRROR_LINES, rng)
    truth = view.digest.values[lines]
    itself, image = (
        _quick_prediction(plain, both.neighbours.known[lines + k], lines) for k in (0, both.real)
    )

    def by_channel(misses: Tensor) -> Tensor:
        return misses.new_zeros(view.data.encoding.channels).index_add_(
            0, view.digest.channel, misses.abs().sum(0)
        )

    even, odd = by_channel(image - truth), by_channel(image + truth)
    mirrored = replace(metric, parity=torch.where(odd < even, -1.0, 1.0).tolist())
    if torch.minimum(even, odd).sum() <= MIRROR_SLACK * by_channel(itself - truth).sum():
        return mirrored
    # With many runs, images lie farther from real lines than those do from each other, and may still help.
    seed = int(rng.integers(2**32))
    return min((plain.metric, mirrored), key=lambda option: _trial(view, option, seed))


def descend(view: View, metric: Metric, stages: int, rng: np.random.Generator) -> Metric:
    free: dict[str, Any] = {name: getattr(metric, name).clone().requires_grad_() for name in LEARNING_RATES}
    moments = {
        name: [torch.zeros_like(value), torch.zeros_like(value), torch.zeros(())]
        for name, value in free.items()
    }
    moving = replace(metric, **free)
    for stage in range(stages):
        samples = Samples(view, metric)
        lines = _draw(samples, STAGE_LINES, rng)
        chosen = samples.select(samples.neighbours.known[lines], samples.locate(lines)[0])
        group = torch.cat([lines[:, None], chosen], dim=1)  # each line, and then its neighbours
        run, line, mirrored = samples.locate(group)
        windows, values = view.geometry.windows(samples.profiles, run, line, mirrored), samples.digests(group)
        batches = torch.arange(len(lines)).split(BATCH)
        for step in range(STAGE_STEPS):
            some = batches[step % len(batches)]
            local = windows[some] @ window_kernel(moving, samples.axes).flatten(0, 1)
            extras = view.geometry.extras(samples.points[run[some]], line[some], mirrored[some], moving)
            features = torch.cat([local, extras], dim=-1)
            weights = Kriging(features[:, 1:] - features[:, :1], moving.noise).weights
            loss = (weights[:, None] @ values[some, 1:] - values[some, :1]).abs().mean()
            gradients = torch.autograd.grad(loss / (loss.detach() + 1e-30), list(free.values()))
            decay = (1 + math.cos(math.pi * (stage + step / STAGE_STEPS) / stages)) / 2
            for name, gradient in zip(free, gradients, strict=True):
                _adam_step(free[name], gradient, moments[name], decay * LEARNING_RATES[name])
        fitted: dict[str, Any] = {name: value.detach().clone() for name, value in free.items()}
        metric = replace(metric, **fitted)
    return metric


@torch.no_grad()
def _adam_step(value: Tensor, gradient: Tensor, moments: list[Tensor], rate: float) -> None:
    """The class `torch.optim.Adam` imports torch's compiler, which takes longer than a whole descent."""
    first, second, steps = ([moment] for moment in moments)
    usual: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "weight_decay": 0.0}
    adam([value], [gradient], first, second, [], steps, lr=rate, amsgrad=False, maximize=False, **usual)


def _draw(samples: Samples, count: int, rng: np.random.Generator) -> Tensor:
    return torch.as_tensor(rng.permutation(samples.real)[:count])


def _trial(view: View, metric: Metric, seed: int) -> float:
    samples = Samples(view, metric)
    lines = _draw(samples, TRIAL_LINES, np.random.default_rng(seed))
    predicted = _quick_prediction(samples, samples.neighbours.known[lines], lines)
    return float((predicted - view.digest.values[lines]).abs().mean())


def _quick_prediction(samples: Samples, queries: Tensor, lines: Tensor) -> Tensor:
    """The digests at the queries, each from runs other than its line's."""
    chosen = samples.select(queries, samples.locate(lines)[0])
    return (samples.krige(queries, chosen).weights[:, None] @ samples.digests(chosen))[:, 0]
