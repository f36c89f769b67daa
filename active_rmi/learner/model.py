"""A fitted surrogate with its indicators: physical predictions, and calibrated errors for them."""

from collections.abc import Mapping, Sequence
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
from active_rmi.learner.admissible import Admissible
from active_rmi.learner.dataset import Dataset
from active_rmi.learner.error_model import UNCERTAINTY, Signs
from active_rmi.learner.failures import LIKELY_FAILURE, FailureModel
from active_rmi.learner.indicators import Indicator
from active_rmi.learner.surrogates import Estimate, Surrogate
from active_rmi.learner.validation import Validation

VALIDATED_RUNS = 64
COVERAGE = 0.9
CALIBRATION_CELLS = 20_000  # of each run and field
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
        self._admissible = Admissible(data, physics)
        self._signs: dict[bytes, Signs] = {}
        self._embeddings: dict[bytes, np.ndarray] = {}

    @cached_property
    def validation(self) -> Validation:
        data, frames = self.data, self.data.sketch_frames
        runs = np.unique(np.linspace(0, len(data) - 1, VALIDATED_RUNS).round().astype(int)).tolist()
        points, signs, errors, misses = data.points, [], [], []
        for run in runs:
            estimate = self.surrogate.predict(points[run], frames, without=run)
            mean, truth = self._admissible(estimate.mean), data.table(frames)[run]
            miss = (mean - truth).abs_()
            signs.append(self._signs_of(points[run], estimate, mean))
            errors.append(data.sketch_error(miss))
            misses.append(self._some_material_cells(miss / self._floored(estimate.std()), truth))
        scores = torch.cat(misses, dim=1).cpu().numpy()
        factors = np.quantile(scores, COVERAGE, axis=1) / norm.ppf(0.5 + COVERAGE / 2)
        return Validation(signs, np.array(errors), factors.tolist())

    def signs(self, point: np.ndarray) -> Signs:
        """The GP's uncertainty and every indicator that applies."""
        if point.tobytes() not in self._signs:
            estimate = self.surrogate.predict(point, self.data.sketch_frames)
            self._signs[point.tobytes()] = self._signs_of(point, estimate, self._admissible(estimate.mean))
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

    def mean(self, params: Params) -> np.ndarray:
        """The predicted history alone, (frames, fields, ny, nx)."""
        point = self.data.space.to_unit([params])[0]
        chunks = self.data.chunks(self.data.all_frames)
        return self._joined([self._admissible(self.surrogate.predict(point, c).mean) for c in chunks])

    def predict(self, params: Params, times: Sequence[float] | None = None) -> Prediction:
        data, point = self.data, self.data.space.to_unit([params])[0]
        stencil = data.layout.time_stencil(times)
        frames = np.union1d(stencil.below, stencil.above)
        stencil = replace(
            stencil, below=frames.searchsorted(stencil.below), above=frames.searchsorted(stencil.above)
        )
        factors = torch.tensor(self.validation.std_factors, device=data.device)[:, None]
        means, stds = [], []
        for chunk in data.chunks(frames):
            estimate = self.surrogate.predict(point, chunk)
            means.append(self._admissible(estimate.mean))
            stds.append(factors * self._floored(estimate.std()))
        warnings = [f"{sentence} This is an extrapolation." for sentence in data.space.outside(params)]
        if self.failures.chance(point[None])[0] >= LIKELY_FAILURE:
            warnings.append(
                "Simulations near this point have failed, so the prediction rests on distant runs."
            )
        layout = (
            data.layout if times is None else replace(data.layout, t=np.array(times, dtype=float).ravel())
        )
        mean, std = (stencil.apply(self._joined(parts), axis=0) for parts in (means, stds))
        return Prediction(layout, mean, params, std, self.estimated_error(point), warnings)

    def _joined(self, chunks: list[Tensor]) -> np.ndarray:
        return torch.cat([self.data.as_fields(lines) for lines in chunks]).cpu().numpy()

    def _floored(self, std: Tensor) -> Tensor:
        return std + std.new_tensor(STD_FLOOR * self.data.ranges + np.finfo(np.float32).tiny)[:, None]

    def _some_material_cells(self, values: Tensor, truth: Tensor) -> Tensor:
        """(fields, cells), drawn so that each frame of the sketch counts for the frames it stands for."""
        rng = np.random.default_rng(0)
        lines, frames, _, width = values.shape
        line, cell = rng.integers(lines, size=CALIBRATION_CELLS), rng.integers(width, size=CALIBRATION_CELLS)
        frame = rng.choice(frames, CALIBRATION_CELLS, p=self.data.sketch_weights)
        material = self._admissible.holds_material(truth)[line, frame, cell]
        drawn = values[line, frame, :, cell]
        return (drawn[material] if material.any() else drawn).T

    def _signs_of(self, point: np.ndarray, estimate: Estimate, mean: Tensor) -> Signs:
        data = self.data
        layout = data.layout.at(data.sketch_frames)
        evidence = Evidence(
            params=data.space.from_unit(point, clip=False),
            fields=Fields(layout, self._joined([mean])),
            unclipped=Fields(layout, data.as_fields(estimate.mean).cpu().numpy()),
            pairs=np.flatnonzero(np.diff(data.sketch_frames) == 1),
            ranges=dict(zip(layout.names, data.ranges.tolist(), strict=True)),
            initial_state=data.initial_state(point),
            roles=self._admissible.roles,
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
