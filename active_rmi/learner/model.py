"""A fitted surrogate with its indicators: physical predictions, and calibrated errors for them."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from scipy.stats import norm
from torch import Tensor

from active_rmi.config import Physics
from active_rmi.data.evidence import Evidence
from active_rmi.data.fields import Fields, Prediction
from active_rmi.data.space import Params
from active_rmi.errors import InputError
from active_rmi.learner.dataset import Dataset
from active_rmi.learner.error_model import UNCERTAINTY, Signs
from active_rmi.learner.failures import LIKELY_FAILURE, FailureModel
from active_rmi.learner.indicators import Indicator
from active_rmi.learner.surrogates import Estimate, Surrogate
from active_rmi.learner.validation import Validation

VALIDATED_RUNS = 48
CALIBRATED_RUNS = 22
BATCH_VALUES = 100_000_000
COVERAGE = 0.9
CALIBRATION_CELLS = 8_000  # of each run and field
STD_FLOOR = 1e-6  # of the range: float32 resolves no better
EMBEDDING_SIZE = 512


class Model:
    def __init__(
        self,
        data: Dataset,
        surrogate: Surrogate,
        physics: Physics,
        indicators: Mapping[str, Indicator],
        failures: FailureModel,
    ) -> None:
        self.data, self.surrogate, self.failures = data, surrogate, failures
        self._physics, self._indicators = physics, indicators
        self._signs: dict[bytes, Signs] = {}
        self._embeddings: dict[bytes, np.ndarray] = {}

    @cached_property
    def validation(self) -> Validation:
        data, frames = self.data, self.data.sketch_frames
        points, signs, errors, misses = data.points, [], [], []
        for run in data.some_runs(VALIDATED_RUNS):
            estimate = self.surrogate.predict(points[run], frames, without=run)
            miss = data.miss(estimate.mean, run)
            signs.append(self._signs_of(points[run], estimate))
            errors.append(data.sketch_error(miss))
            if run in data.some_runs(CALIBRATED_RUNS):
                misses.append(self._some_material_cells(miss / self._std(estimate), data.table(frames)[run]))
        scores = torch.cat(misses, dim=1).cpu().numpy()
        factors = np.quantile(scores, COVERAGE, axis=1) / norm.ppf(0.5 + COVERAGE / 2)
        return Validation(signs, np.array(errors), factors.tolist())

    def signs(self, point: np.ndarray) -> Signs:
        """The GP's uncertainty and every indicator that applies."""
        if point.tobytes() not in self._signs:
            estimate = self.surrogate.predict(point, self.data.sketch_frames)
            self._signs[point.tobytes()] = self._signs_of(point, estimate)
        return self._signs[point.tobytes()]

    def estimated_error(self, point: np.ndarray) -> float:
        return self.validation.error_model.estimate(self.signs(point))

    def embedding(self, point: np.ndarray) -> np.ndarray:
        """A count sketch of the predicted fields, which keeps their distances."""
        if point.tobytes() not in self._embeddings:
            mean = self.surrogate.predict(point, self.data.sketch_frames).mean * self.data.inverse_ranges
            buckets, flips = self._sketch_hash
            self._embeddings[point.tobytes()] = np.bincount(buckets, flips * mean.flatten().cpu().numpy())
        return self._embeddings[point.tobytes()]

    def means(self, points: Sequence[Params]) -> Iterator[np.ndarray]:
        """The predicted histories alone, each (frames, fields, ny, nx)."""
        return (mean for _, (mean,) in self._in_chunks(points, self.data.all_frames, [self._mean]))

    def fields(
        self, params: Params, times: Sequence[float] | None = None, without: int | None = None
    ) -> Fields:
        """The predicted fields alone, which is the quickest call.

        `without` is one of `validated_runs`, at `params`, and is predicted as if it had not been run.
        """
        data = self.data
        stencil = data.layout.time_stencil(times)
        frames = np.union1d(stencil.below, stencil.above)
        stencil = replace(
            stencil, below=frames.searchsorted(stencil.below), above=frames.searchsorted(stencil.above)
        )
        point = data.space.to_unit([params])[0]
        parts = [self._mean(self.surrogate.predict(point, chunk, without)) for chunk in data.chunks(frames)]
        values = data.as_fields(torch.cat(parts, dim=1)).contiguous().cpu().numpy()
        layout = (
            data.layout if times is None else replace(data.layout, t=np.array(times, dtype=float).ravel())
        )
        return Fields(layout, stencil.apply(values, axis=0))

    @property
    def validated_runs(self) -> list[int]:
        """The indices in `data.samples` of the runs that `validation` lists."""
        return self.data.some_runs(VALIDATED_RUNS)

    def predict(self, points: Sequence[Params], times: Sequence[float] | None = None) -> Iterator[Prediction]:
        data = self.data
        stencil = data.layout.time_stencil(times)
        frames = np.union1d(stencil.below, stencil.above)
        stencil = replace(
            stencil, below=frames.searchsorted(stencil.below), above=frames.searchsorted(stencil.above)
        )
        layout = (
            data.layout if times is None else replace(data.layout, t=np.array(times, dtype=float).ravel())
        )
        factors = torch.tensor(self.validation.std_factors, device=data.device)[:, None]
        for params, parts in self._in_chunks(points, frames, [self._mean, lambda e: factors * self._std(e)]):
            point = data.space.to_unit([params])[0]
            warnings = [f"{sentence} This is an extrapolation." for sentence in data.space.outside(params)]
            if self.failures.chance(point[None])[0] >= LIKELY_FAILURE:
                warnings.append("Simulations near this point have failed, so this rests on distant runs.")
            mean, std = (stencil.apply(part, axis=0) for part in parts)
            yield Prediction(layout, mean, params, std, self.estimated_error(point), warnings)

    def _in_chunks(
        self, points: Sequence[Params], frames: np.ndarray, parts: list[Callable[[Estimate], Tensor]]
    ) -> Iterator[tuple[Params, np.ndarray]]:
        """Each point with its `parts`. Where runs must be read chunk by chunk, points share the reading."""
        chunks, shape = self.data.chunks(frames), (len(parts), len(frames), *self.data.layout.shape[1:])
        size = 1 if len(chunks) == 1 else max(1, BATCH_VALUES // math.prod(shape))
        for start in range(0, len(points), size):
            batch = points[start : start + size]
            results = np.empty((len(batch), *shape), dtype=np.float32)
            for chunk in chunks:
                first = int(frames.searchsorted(chunk[0]))
                for point, result in zip(self.data.space.to_unit(batch), results, strict=True):
                    estimate = self.surrogate.predict(point, chunk)
                    for part, into in zip(parts, torch.from_numpy(result), strict=True):
                        into[first : first + len(chunk)] = self.data.as_fields(part(estimate))
                    del estimate  # it holds on to the chunk
            chunks.reverse()  # the last one read is still in memory
            yield from zip(batch, results, strict=True)

    def _mean(self, estimate: Estimate) -> Tensor:
        return self.data.channels.decode(estimate.mean)

    def _std(self, estimate: Estimate) -> Tensor:
        std = self.data.channels.fields(estimate.std())
        return std + std.new_tensor(STD_FLOOR * self.data.ranges + np.finfo(np.float32).tiny)[:, None]

    def _some_material_cells(self, values: Tensor, truth: Tensor) -> Tensor:
        """(fields, cells), drawn so that each frame of the sketch counts for the frames it stands for."""
        rng = np.random.default_rng(0)
        lines, frames, _, width = values.shape
        line, cell = rng.integers(lines, size=CALIBRATION_CELLS), rng.integers(width, size=CALIBRATION_CELLS)
        frame = rng.choice(frames, CALIBRATION_CELLS, p=self.data.sketch_weights)
        material = self.data.channels.holds_material(truth)[line, frame, cell]
        drawn = values[line, frame, :, cell]
        return (drawn[material] if material.any() else drawn).T

    def _signs_of(self, point: np.ndarray, estimate: Estimate) -> Signs:
        data = self.data
        layout = data.layout.at(data.sketch_frames)
        evidence = Evidence(
            params=data.space.from_unit(point, clip=False),
            fields=Fields(layout, data.as_fields(self._mean(estimate)).contiguous().cpu().numpy()),
            unclipped=Fields(layout, data.as_fields(data.channels.fields(estimate.mean)).cpu().numpy()),
            pairs=np.flatnonzero(np.diff(data.sketch_frames) == 1),
            ranges=dict(zip(layout.names, data.ranges.tolist(), strict=True)),
            initial_state=data.initial_state(point),
            roles=data.channels.roles,
            conserved=self._physics.conserved,
        )
        signs = {UNCERTAINTY: estimate.uncertainty}
        for name, indicator in self._indicators.items():
            try:
                score = indicator(evidence)
                if score is not None and not 0 <= score < np.inf:
                    raise ValueError(f"its score must be finite and not negative, but is {score}")
            except Exception as error:
                raise InputError(f"The indicator {name} failed: {error!r}") from error
            if score is not None:
                signs[name] = float(score)
        return signs

    @cached_property
    def _sketch_hash(self) -> tuple[np.ndarray, np.ndarray]:
        rng, size = np.random.default_rng(0), self.data.table(self.data.sketch_frames)[0].numel()
        return rng.integers(EMBEDDING_SIZE, size=size), rng.choice([-1.0, 1.0], size)
