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
from active_rmi.learner.indicators import Indicator
from active_rmi.learner.surrogates import Estimate, Surrogate
from active_rmi.learner.uncertainty.error_model import UNCERTAINTY, Signs
from active_rmi.learner.uncertainty.failures import LIKELY_FAILURE, FailureModel
from active_rmi.learner.uncertainty.validation import Validation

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

    @property
    def validated_runs(self) -> list[int]:
        """The indices in `data.samples` of the runs that `validation` lists."""
        held_out = getattr(self.surrogate, "held_out", None)
        return held_out[:VALIDATED_RUNS] if held_out else self.data.some_runs(VALIDATED_RUNS)

    @cached_property
    def validation(self) -> Validation:
        data, runs = self.data, self.validated_runs
        signs, errors, misses = [], [], []
        calibrated = np.linspace(0, len(runs) - 1, CALIBRATED_RUNS).round()
        for place, run in enumerate(runs):
            estimate = self.surrogate.predict(data.points[run], data.sketched, without=run)
            miss = data.miss(estimate.mean, run)
            signs.append(self._signs_of(data.points[run], estimate))
            errors.append(data.sketch_error(miss))
            if place in calibrated:
                misses.append(self._some_material_cells(miss / self._std(estimate), data.sketch[run]))
        scores = torch.cat(misses, dim=1).numpy()
        factors = np.quantile(scores, COVERAGE, axis=1) / norm.ppf(0.5 + COVERAGE / 2)
        return Validation(signs, np.array(errors), np.where(factors > 0, factors, 1).tolist())

    def signs(self, point: np.ndarray) -> Signs:
        """The GP's uncertainty and every indicator that applies."""
        if point.tobytes() not in self._signs:
            estimate = self.surrogate.predict(point, self.data.sketched)
            self._signs[point.tobytes()] = self._signs_of(point, estimate)
        return self._signs[point.tobytes()]

    def estimated_error(self, point: np.ndarray) -> float:
        return self.validation.error_model.estimate(self.signs(point))

    def sketch(self, point: np.ndarray) -> Tensor:
        """The predicted fields, shaped like a run's sketch."""
        return self._mean(self.surrogate.predict(point, self.data.sketched))

    def embedding(self, point: np.ndarray) -> np.ndarray:
        """A count sketch of the predicted fields, which keeps their distances."""
        if point.tobytes() not in self._embeddings:
            mean = self.surrogate.predict(point, self.data.sketched).mean * self.data.inverse_ranges
            buckets, flips = self._sketch_hash
            self._embeddings[point.tobytes()] = np.bincount(buckets, flips * mean.flatten().numpy())
        return self._embeddings[point.tobytes()]

    def fields(
        self, params: Params, times: Sequence[float] | None = None, without: int | None = None
    ) -> Fields:
        """The predicted fields alone, which is the quickest call.

        `without` is one of `validated_runs`, at `params`, and is predicted as if it had not been run.
        """
        return next(self._histories([params], times, [self._mean], without))[0]

    def means(self, points: Sequence[Params]) -> Iterator[np.ndarray]:
        """The predicted histories alone, each (frames, fields, ny, nx)."""
        return (mean.values for (mean,) in self._histories(points, None, [self._mean]))

    def predict(self, points: Sequence[Params], times: Sequence[float] | None = None) -> Iterator[Prediction]:
        factors = torch.tensor(self.validation.std_factors)[:, None]
        histories = self._histories(
            points, times, [self._mean, lambda estimate, out: self._std(estimate, out).mul_(factors)]
        )
        return map(self._prediction, points, histories)

    def _prediction(self, params: Params, history: list[Fields]) -> Prediction:
        (mean, std), space = history, self.data.space
        point = space.to_unit([params])[0]
        warnings = [f"{sentence} This is an extrapolation." for sentence in space.outside(params)]
        if self.failures.chance(point[None])[0] >= LIKELY_FAILURE:
            warnings.append("Simulations near this point have failed, so this rests on distant runs.")
        return Prediction(mean.layout, mean.values, params, std.values, self.estimated_error(point), warnings)

    def _histories(
        self,
        points: Sequence[Params],
        times: Sequence[float] | None,
        writers: list[Callable[[Estimate, Tensor], object]],
        without: int | None = None,
    ) -> Iterator[list[Fields]]:
        """What each writer makes of each point. Where runs are read in parts, points share the reading."""
        data = self.data
        frames, stencil = data.layout.time_stencil(times).sources(
            getattr(self.surrogate, "continuous", False)
        )
        layout = (
            data.layout if times is None else replace(data.layout, t=np.array(times, dtype=float).ravel())
        )
        parts, shape = data.parts(frames), (len(writers), len(frames), *layout.shape[1:])
        size = 1 if len(parts) == 1 else max(1, BATCH_VALUES // math.prod(shape))
        for start in range(0, len(points), size):
            batch = data.space.to_unit(points[start : start + size])
            results = np.empty((len(batch), *shape), dtype=np.float32)
            for part in parts:
                first = int(frames.searchsorted(part.frames[0]))
                for point, result in zip(batch, torch.from_numpy(results), strict=True):
                    estimate = self.surrogate.predict(point, part, without)
                    for write, into in zip(writers, result, strict=True):
                        write(estimate, data.as_lines(into[first : first + len(part.frames)]))
                    del estimate, result, into  # these hold on to the table and the results
            parts.reverse()  # the last one read is still in memory
            yield from ([Fields(layout, stencil.apply(values, axis=0)) for values in row] for row in results)
            del results

    def _mean(self, estimate: Estimate, out: Tensor | None = None) -> Tensor:
        return self.data.channels.decode(estimate.mean, out)

    def _std(self, estimate: Estimate, out: Tensor | None = None) -> Tensor:
        floor = torch.tensor(STD_FLOOR * self.data.ranges + np.finfo(np.float32).tiny).float()[:, None]
        return torch.add(self.data.channels.fields(estimate.std()), floor, out=out)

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
        layout = data.sketch_layout
        values = torch.empty(layout.shape)
        self._mean(estimate, data.as_lines(values))
        evidence = Evidence(
            params=data.space.from_unit(point, clip=False),
            fields=Fields(layout, values.numpy()),
            unclipped=Fields(layout, data.as_fields(data.channels.fields(estimate.mean)).numpy()),
            pairs=np.flatnonzero(np.diff(data.sketched.frames) == 1),
            ranges=dict(zip(layout.names, data.ranges.tolist(), strict=True)),
            initial_state={name: data.thinned(values) for name, values in data.initial_state(point).items()},
            roles=data.channels.roles,
            conserved=self._physics.conserved,
        )
        signs = {UNCERTAINTY: estimate.uncertainty()}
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
        rng, size = np.random.default_rng(0), self.data.sketch[0].numel()
        return rng.integers(EMBEDDING_SIZE, size=size), rng.choice([-1.0, 1.0], size)
