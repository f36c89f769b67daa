"""Scores a model against runs that it has not seen."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial.distance import cdist
from scipy.stats import norm

from active_rmi.learner.dataset import Sample
from active_rmi.learner.measure import field_ranges, local_range, relative_error
from active_rmi.learner.model import COVERAGE, Model

INTERFACE_JUMP = 0.1  # of the range, between a cell's neighbours


@dataclass(frozen=True)
class Errors:
    """Mean absolute differences, (runs, fields), and each field's range over those runs."""

    differences: np.ndarray
    ranges: np.ndarray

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
class Evaluation:
    model: str
    trained_on: int
    held_out: int
    mean_error: float
    worst_error: float
    interface_error: float | None  # None if the runs have no sharp edge
    coverage: float  # of 90% intervals, over cells that hold material
    nearest_run_mean_error: float
    nearest_run_worst_error: float
    fields: dict[str, FieldScore]
    correlations: dict[str, float | None]  # Pearson's, with the true error
    runs: list[dict[str, object]]


def measure(predictions: Iterable[np.ndarray], truths: Iterable[np.ndarray]) -> Errors:
    """Arrays are (frames, fields, ny, nx), and are looked at one at a time."""
    rows = [_compare(predicted, truth) for predicted, truth in zip(predictions, truths, strict=True)]
    return _errors(rows)


def evaluate(model: Model, held_out: Sequence[Sample]) -> Evaluation:
    data, params = model.data, [sample.params for sample in held_out]
    points = data.space.to_unit(params)
    nearest = cdist(points, data.points).argmin(axis=1)
    rows, baseline, estimates = [], [], []
    edge_sums, covered = np.zeros((2, len(data.layout.names)))
    edge_cells = material_cells = 0
    predictions = model.predict(params)
    for sample, neighbour in zip(held_out, nearest, strict=True):
        prediction, own, others = next(predictions), [], []
        for frames in data.batches(data.all_frames):  # a large run is never held whole beside its prediction
            truth, some = sample.read(frames), slice(frames[0], frames[-1] + 1)
            own.append(_compare(prediction.values[some], truth))
            others.append(_compare(data.samples[neighbour].read(frames), truth))
            miss, edge = np.abs(prediction.values[some] - truth), _near_interfaces(model, truth)
            material = data.channels.holds_material(torch.from_numpy(truth).transpose(1, 2)).numpy()
            inside = miss <= np.float32(norm.ppf(0.5 + COVERAGE / 2)) * prediction.std[some]
            edge_sums += (miss * edge[:, None]).sum(axis=(0, 2, 3), dtype=float)
            covered += [np.count_nonzero(field & material) for field in inside.swapaxes(0, 1)]
            edge_cells += int(np.count_nonzero(edge))
            material_cells += int(np.count_nonzero(material))
        rows.append(np.concatenate(own))
        baseline.append(np.concatenate(others))
        estimates.append(prediction.estimated_error)
        del prediction
    errors, nearest_errors = _errors(rows), _errors(baseline).by_run
    by_run, coverage, varying = errors.by_run, covered / max(material_cells, 1), errors.ranges > 0
    signs = [model.signs(point) for point in points]
    columns = {"estimated_error": estimates} | {
        name: [row.get(name, 0.0) for row in signs] for name in signs[0]
    }
    fields = {
        name: FieldScore(
            range=float(span),
            mean_difference=float(errors.differences[:, index].mean()),
            worst_difference=float(errors.differences[:, index].max()),
            mean_error=float(errors.differences[:, index].mean() / span) if span else None,
            interface_error=float(edge_sums[index] / edge_cells / span) if span and edge_cells else None,
            coverage=float(coverage[index]),
        )
        for index, (name, span) in enumerate(zip(data.layout.names, errors.ranges, strict=True))
    }
    return Evaluation(
        model=model.surrogate.name,
        trained_on=len(data),
        held_out=len(held_out),
        mean_error=float(by_run.mean()),
        worst_error=float(by_run.max()),
        interface_error=relative_error(edge_sums / edge_cells, errors.ranges) if edge_cells else None,
        coverage=float(coverage[varying].mean() if varying.any() else coverage.mean()),
        nearest_run_mean_error=float(nearest_errors.mean()),
        nearest_run_worst_error=float(nearest_errors.max()),
        fields=fields,
        correlations={name: _correlation(np.array(values), by_run) for name, values in columns.items()},
        runs=[
            {"params": point, "error": float(error), "estimated_error": estimate}
            for point, error, estimate in zip(params, by_run, estimates, strict=True)
        ],
    )


def _compare(predicted: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """(frames, 3, fields): the mean absolute difference, and the truth's least and greatest values."""
    cells = (2, 3)
    return np.stack([np.abs(predicted - truth).mean(cells), truth.min(cells), truth.max(cells)], axis=1)


def _errors(rows: list[np.ndarray]) -> Errors:
    differences, lows, highs = np.moveaxis(np.array(rows, dtype=float), 2, 0)
    return Errors(differences.mean(axis=1), field_ranges(lows.min(axis=(0, 1)), highs.max(axis=(0, 1))))


def _near_interfaces(model: Model, truth: np.ndarray) -> np.ndarray:
    """(frames, ny, nx): where density, or else the first field, jumps within one cell."""
    data = model.data
    index = data.layout.names.index(data.channels.roles.get("density", data.layout.names[0]))
    jumps = local_range(torch.from_numpy(truth[:, index])).numpy()
    return jumps > INTERFACE_JUMP * (data.ranges[index] or np.inf)


def _correlation(values: np.ndarray, errors: np.ndarray) -> float | None:
    if len(errors) < 3 or not np.ptp(values) or not np.ptp(errors):
        return None
    return float(np.corrcoef(values / values.max(), errors)[0, 1])
