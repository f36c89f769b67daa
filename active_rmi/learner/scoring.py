"""Scores a model against runs that it has not seen."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from active_rmi.data.assessment import Headline
from active_rmi.data.fields import Layout
from active_rmi.data.sample import Sample
from active_rmi.learner.dataset import Dataset
from active_rmi.learner.measure import ALIKE, Extremes, cell_sums, field_means, relative_error
from active_rmi.learner.model import Model
from active_rmi.learner.uncertainty.calibration import HALF_WIDTH, frontness
from active_rmi.learner.uncertainty.headline import beside_guesses, worst_frame

VARYING_RUNS = 16  # of those learned, which show where runs vary, and what their mean is


@dataclass(frozen=True)
class Errors:
    sums: np.ndarray  # (runs, 2, frames, fields): the `cell_sums` of the absolute differences
    ranges: np.ndarray  # of each field, over those runs

    @property
    def differences(self) -> np.ndarray:
        """(runs, fields): the mean absolute ones."""
        return np.array([field_means(run) for run in self.sums])

    @property
    def by_run(self) -> np.ndarray:
        return np.array([relative_error(row, self.ranges) for row in self.differences])


@dataclass(frozen=True)
class FieldScore:
    range: float
    mean_difference: float  # in the field's own units
    worst_difference: float
    mean_error: float | None  # as a share of the range; None for a constant field
    interface_error: float | None
    coverage: float


@dataclass(frozen=True)
class Evaluation(Headline):
    model: str
    trained_on: int
    held_out: int
    mean_error: float
    worst_error: float
    interface_error: float | None  # None if the runs have no sharp edge
    coverage: float  # of 90% intervals, over cells that hold material and vary between runs
    frame_coverage: list[float | None]  # the same in each frame
    interface_coverage: float | None
    nearest_run_mean_error: float
    nearest_run_worst_error: float
    fields: dict[str, FieldScore]
    correlations: dict[str, float | None]  # Pearson's, with the true error
    runs: list[dict[str, object]]


class _Truths:
    """Reads held-out runs a few frames at a time, and finds their ranges on the way."""

    def __init__(self, data: Dataset) -> None:
        self._data = data
        self._extremes: Extremes | None = None

    def read(self, sample: Sample, frames: np.ndarray) -> np.ndarray:
        truth = sample.on(self._data.layout.at(frames), self._data.statistics.fills)
        present = np.isin(self._data.layout.names, sample.layout.names)
        self._extremes = (self._extremes or Extremes.of(truth[0].copy())).including(truth, present)
        return truth

    def weights(self, sample: Sample) -> np.ndarray:
        return (sample.layout if self._data.layout.moving else self._data.layout).domain.weights

    @property
    def ranges(self) -> np.ndarray:
        """The campaign's own stand in where the held-out runs happen to be all alike."""
        assert self._extremes is not None
        return np.where(self._extremes.ranges > 0, self._extremes.ranges, self._data.ranges)


def measure(
    data: Dataset,
    predictions: Iterable[np.ndarray],
    held_out: Sequence[Sample],
    frames: np.ndarray | None = None,
) -> Errors:
    """The errors of predictions, which are looked at one at a time.

    Args:
        data: The runs that were learned.
        predictions: Each (frames, fields, cells).
        held_out: The true runs.
        frames: The rising indices of the predictions' frames. By default, all.
    """
    truths, rows, frames = _Truths(data), [], data.all_frames if frames is None else frames
    for predicted, sample in zip(predictions, held_out, strict=True):
        sums = [
            cell_sums(
                np.abs(predicted[frames.searchsorted(some)] - truths.read(sample, some)),
                truths.weights(sample),
            )
            for some in data.batches(frames)
        ]
        rows.append(np.concatenate(sums, axis=1))
    return Errors(np.array(rows), truths.ranges)


def headline_of(
    data: Dataset, errors: Errors, held_out: Sequence[Sample], frames: np.ndarray
) -> dict[str, Any]:
    """The fields of a `Headline`, for `errors` that were measured on these runs and frames."""
    centre = np.concatenate([_mean_and_variation(data, some)[0] for some in data.batches(frames)])
    nearest = (data.reader(data.samples[run], frames) for run in _nearest_runs(data, held_out))
    guesses = (measure(data, guess, held_out, frames) for guess in ([centre] * len(held_out), nearest))
    return _headline(errors, next(guesses), next(guesses), data.layout.at(frames))


def evaluate(model: Model, held_out: Sequence[Sample]) -> Evaluation:
    data, params = model.data, [sample.params for sample in held_out]
    points, truths = data.space.to_unit(params), _Truths(data)
    nearest = _nearest_runs(data, held_out)
    sums, estimates, batches = [], [], data.batches(data.all_frames)
    spreads = [_mean_and_variation(data, frames) for frames in batches]
    predictions = model.predict(params, holes=False)
    for sample, neighbour in zip(held_out, nearest, strict=True):
        prediction, parts = next(predictions), []
        std = prediction.std.reshape(prediction.flat.shape)
        # A large run is never held whole beside its prediction.
        for frames, (centre, varying) in zip(batches, spreads, strict=True):
            truth, some = truths.read(sample, frames), slice(frames[0], frames[-1] + 1)
            miss = np.abs(prediction.flat[some] - truth)
            from_mean, at_interface = (
                np.abs(centre - truth),
                frontness(data, data.layout.domain, truth) >= 1,
            )
            judged = data.encoding.is_scored(truth) & (varying | (from_mean > ALIKE * data.ranges[:, None]))
            inside = np.where(judged, miss <= HALF_WIDTH * std[some], np.float32(np.nan))
            measured = (
                miss,
                np.abs(data.reader(data.samples[neighbour], frames) - truth),
                from_mean,
                np.where(at_interface, miss, np.nan),
                inside,
                np.where(at_interface, inside, np.nan),
            )
            parts.append([cell_sums(values, truths.weights(sample)) for values in measured])
        sums.append(np.concatenate(parts, axis=2))
        estimates.append(prediction.estimated_error)
        del prediction, std
    ranges, pooled = truths.ranges, np.concatenate(sums, axis=2)
    errors, baseline, of_mean = (Errors(np.array([run[k] for run in sums]), ranges) for k in range(3))
    mean, _, _, at_edges, coverage, edge_coverage = map(field_means, pooled)
    by_run, coverage, has_edges = errors.by_run, np.nan_to_num(coverage, nan=1), ~np.isnan(at_edges)
    signs = [model.signs(point) for point in points]
    columns = {"estimated_error": estimates} | {
        name: [row.get(name, 0.0) for row in signs] for name in signs[0]
    }
    fields = {
        name: FieldScore(
            range=float(span),
            mean_difference=float(np.nan_to_num(mean[index])),
            worst_difference=float(np.nan_to_num(errors.differences[:, index]).max()),
            mean_error=float(mean[index] / span) if span and not np.isnan(mean[index]) else None,
            interface_error=float(at_edges[index] / span) if span and has_edges[index] else None,
            coverage=float(coverage[index]),
        )
        for index, (name, span) in enumerate(zip(data.layout.names, ranges, strict=True))
    }
    return Evaluation(
        model=model.surrogate.name,
        trained_on=len(data),
        held_out=len(held_out),
        mean_error=float(by_run.mean()),
        worst_error=float(by_run.max()),
        interface_error=relative_error(at_edges, ranges) if has_edges.any() else None,
        coverage=float(coverage[ranges > 0].mean() if ranges.any() else coverage.mean()),
        frame_coverage=[
            _mean(field_means(frame[:, None])) for frame in np.sum(sums, axis=0)[4].swapaxes(0, 1)
        ],
        interface_coverage=_mean(edge_coverage),
        nearest_run_mean_error=float(baseline.by_run.mean()),
        nearest_run_worst_error=float(baseline.by_run.max()),
        fields=fields,
        correlations={name: correlation(np.array(values), by_run) for name, values in columns.items()},
        runs=[
            {"params": point, "error": float(error), "estimated_error": estimate}
            for point, error, estimate in zip(params, by_run, estimates, strict=True)
        ],
        **_headline(errors, of_mean, baseline, data.layout),
    )


def _headline(model: Errors, of_mean: Errors, of_nearest: Errors, layout: Layout) -> dict[str, Any]:
    means = (errors.by_run.mean() for errors in (model, of_mean, of_nearest))
    return beside_guesses(*means) | worst_frame(model.sums.sum(axis=0), layout, model.ranges)


def _nearest_runs(data: Dataset, samples: Sequence[Sample]) -> np.ndarray:
    return cdist(data.space.to_unit(sample.params for sample in samples), data.points).argmin(axis=1)


def _mean_and_variation(data: Dataset, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each (frames, fields, cells): the mean of some of the runs, and where those differ."""
    first, *others = (data.samples[run] for run in data.spread_runs(VARYING_RUNS))
    start = data.reader(first, frames)
    total, farthest = np.zeros_like(start), np.zeros_like(start)
    for sample in others:
        step = np.nan_to_num(data.reader(sample, frames) - start)
        total += step / (1 + len(others))
        np.maximum(farthest, np.abs(step), out=farthest)
    return start + total, farthest > ALIKE * data.ranges[:, None]


def _mean(values: np.ndarray) -> float | None:
    return None if np.isnan(values).all() else float(np.nanmean(values))


def correlation(values: np.ndarray, errors: np.ndarray) -> float | None:
    """Pearson's. None if there are too few, or either is constant."""
    if len(errors) < 3 or not np.ptp(values) or not np.ptp(errors):
        return None
    return float(np.corrcoef(values / values.max(), errors)[0, 1])
