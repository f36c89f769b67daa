"""A fitted surrogate with its indicators: physical predictions, and calibrated errors for them."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from active_rmi.config import Physics
from active_rmi.data.evidence import Evidence
from active_rmi.data.fields import Fields, Layout, Prediction
from active_rmi.data.run import point_key
from active_rmi.data.space import Params, written
from active_rmi.errors import InputError
from active_rmi.learner.indicators import Indicator
from active_rmi.learner.motion import DomainMotion
from active_rmi.learner.selection import Selection, in_groups
from active_rmi.learner.surrogates import Estimate, Surrogate
from active_rmi.learner.uncertainty.calibration import frame_means, frontness
from active_rmi.learner.uncertainty.cross_validation import cross_validate
from active_rmi.learner.uncertainty.error_model import UNCERTAINTY, Signs
from active_rmi.learner.uncertainty.failures import FailureModel
from active_rmi.learner.uncertainty.validation import Validation

BATCH_VALUES = 100_000_000
EMBEDDING_SIZE = 512


class Model:
    """A `point` is a row of the unit cube, and `params` are in the user's own units.

    Attributes:
        data: The runs.
        surrogate: Fitted to them.
        failures: Where simulations fail.
        check_runs: Indices of runs that `validation` must cover.
        repeats_runs: At a point that was simulated, it gives that run. This needs the runs at hand.
    """

    def __init__(
        self,
        surrogate: Surrogate,
        physics: Physics,
        indicators: Mapping[str, Indicator],
        failures: FailureModel,
    ) -> None:
        self.data, self.surrogate, self.failures = surrogate.data, surrogate, failures
        self.repeats_runs = True
        self.check_runs: list[int] = []
        self._physics, self._indicators = physics, indicators
        self._signs: dict[bytes, Signs] = {}
        self._embeddings: dict[bytes, np.ndarray] = {}

    @cached_property
    def validation(self) -> Validation:
        return cross_validate(self.surrogate, self._signs_of, self.check_runs)

    @property
    def validated_runs(self) -> list[int]:
        """The indices in `data.samples` of the runs that `validation` lists."""
        return [self.data.keys.index(key) for key in self.validation.runs]

    def fields(
        self,
        params: Params,
        times: Sequence[float] | None = None,
        without: int | None = None,
        *,
        holes: bool = True,
    ) -> Fields:
        """The predicted fields alone, which is the quickest call.

        Args:
            params: The point.
            times: Any between the campaign's first and last. By default, its own.
            without: One of `validated_runs`, at `params`, to predict as if it had not been run.
            holes: If false, holes that move are left with values in them.
        """
        return next(self._histories([params], times, holes=holes, without=without))[0]

    def histories(
        self, points: Sequence[Params], times: Sequence[float] | None = None, *, holes: bool = True
    ) -> Iterator[Fields]:
        """`fields` at each of many points."""
        return (mean for (mean,) in self._histories(points, times, holes=holes))

    def means(self, points: Sequence[Params], frames: np.ndarray | None = None) -> Iterator[np.ndarray]:
        """Histories to be scored, each (frames, fields, cells). They have values in holes that move."""
        times = None if frames is None else self.data.layout.t[frames].tolist()
        return (mean.flat for mean in self.histories(points, times, holes=False))

    def predict(
        self, points: Sequence[Params], times: Sequence[float] | None = None, *, holes: bool = True
    ) -> Iterator[Prediction]:
        """One prediction for each point. Without `holes`, those that move are left with values in them."""
        return map(self._prediction, points, self._histories(points, times, with_std=True, holes=holes))

    def warnings(self, params: Params) -> list[str]:
        """Why a prediction here should be doubted."""
        space = self.data.space
        sentences = [f"{sentence} This is an extrapolation." for sentence in space.outside(params)]
        sentences += [
            f"No run shows what {name} = {written(params[name])} does."
            for name, seen in self._values_seen.items()
            if params[name] not in seen and name in space.free and (name in space.choices or len(seen) == 1)
        ]
        if self.failures.is_suspect(space.to_unit([params]))[0]:
            sentences.append("Simulations at or near this point have failed, so this rests on distant runs.")
        return sentences

    def signs(self, point: np.ndarray, estimate: Estimate | None = None) -> Signs:
        """The GP's uncertainty and every indicator that applies. `estimate` is on the subsample."""
        if point.tobytes() not in self._signs:
            self._signs[point.tobytes()] = self._signs_of(point, estimate or self._on_subsample(point))
        return self._signs[point.tobytes()]

    def uncertainty(self, point: np.ndarray) -> float:
        return self._on_subsample(point).uncertainty()

    def probe(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        """`estimated_error` and `subsample`, from one prediction."""
        estimate = self._on_subsample(point)
        error = self.validation.error_model.estimate(self.signs(point, estimate))
        return error, self.data.encoding.decode(estimate.mean, self.data.subsample.cells)

    def estimated_error(self, point: np.ndarray) -> float:
        error_model = self.validation.error_model
        if point.tobytes() in self._signs or any(
            w for n, w in error_model.weights.items() if n != UNCERTAINTY
        ):
            return error_model.estimate(self.signs(point))
        return error_model.estimate({UNCERTAINTY: self.uncertainty(point)})  # indicators are slow

    def subsample(self, point: np.ndarray) -> np.ndarray:
        """The predicted fields at the dataset's subsample."""
        return self.data.encoding.decode(self._on_subsample(point).mean, self.data.subsample.cells)

    def embedding(self, point: np.ndarray) -> np.ndarray:
        """A count sketch of the predicted fields, which keeps their distances."""
        if point.tobytes() not in self._embeddings:
            buckets, factors = self._count_sketch
            self._embeddings[point.tobytes()] = np.bincount(
                buckets, factors * self._on_subsample(point).mean.ravel()
            )
        return self._embeddings[point.tobytes()]

    def _on_subsample(self, point: np.ndarray) -> Estimate:
        return self.surrogate.estimate(point, self.data.subsample)

    def _prediction(self, params: Params, history: list[Fields]) -> Prediction:
        (mean, std), error = history, self.estimated_error(self.data.space.to_unit([params])[0])
        return Prediction(mean.layout, mean.values, params, std.values, error, self.warnings(params))

    def _histories(
        self,
        points: Sequence[Params],
        times: Sequence[float] | None,
        *,
        with_std: bool = False,
        holes: bool = True,
        without: int | None = None,
    ) -> Iterator[list[Fields]]:
        """Each point's mean, and its std. Where runs are read in groups, points share the reading."""
        data = self.data
        frames, stencil = data.layout.time_stencil(times).sources(self.surrogate.continuous)
        layout = (
            data.layout if times is None else replace(data.layout, t=np.array(times, dtype=float).ravel())
        )
        groups = in_groups(frames, self.surrogate.frame_bytes()[frames.astype(int)])
        shape = 1 + with_std, len(frames), *layout.flat_shape[1:]
        size = 1 if len(groups) == 1 else max(1, BATCH_VALUES // math.prod(shape))
        for start in range(0, len(points), size):
            batch = points[start : start + size]
            results = np.empty((len(batch), *shape), data.encoding.dtype)
            for group in groups:
                first = int(frames.searchsorted(group.frames[0]))
                for place, params in enumerate(batch):
                    self._write(
                        params, group, results[place, :, first : first + len(group.frames)], holes, without
                    )
            groups.reverse()  # the last one read is still in memory
            for place, params in enumerate(batch):
                parts = [stencil.apply(values, axis=0) for values in results[place]]
                if holes:
                    data.encoding.restore_fills(*parts)
                own = self._layout_at(params, layout, without)
                yield [Fields(own, values) for values in parts]
                del parts  # two large histories need not fit in memory
            del results

    def _write(
        self, params: Params, selection: Selection, out: np.ndarray, holes: bool, without: int | None
    ) -> None:
        """Put the physical mean into `out[0]`, and its calibrated std into `out[1]` if there is one."""
        data, encoding, point = self.data, self.data.encoding, self.data.space.to_unit([params])[0]
        estimate = self.surrogate.estimate(point, selection, without)
        mean = encoding.decode(estimate.mean, out=out[0])
        state = data.initial_state(point) if selection.frames[0] == 0 else {}
        known = {
            data.layout.names.index(name): name for name in state if name in self.validation.initial_ratios
        }
        if len(out) > 1:
            factors = self.validation.factors(selection.frames)
            factors[0, list(known)] *= [self.validation.initial_ratios[name] for name in known.values()]
            std = estimate.std()
            if share := self.validation.even_share:
                std = std + share * frame_means(std, data.layout.domain)
            encoding.decode_std(std, mean, factors=factors, out=out[1])
            if gain := self.validation.front_gain:
                out[1] *= 1 + gain * frontness(data, data.layout.domain, mean)
        encoding.replace_frame(mean[0], {field: state[name] for field, name in known.items()})
        if holes:
            encoding.open_holes(estimate.mean, *out)
        if (run := self._run_at(params, without)) is not None:
            times = np.interp(selection.frames, data.all_frames, data.layout.t)
            truth = data.samples[run].on(replace(data.layout, t=times), data.statistics.fills)
            present = np.isin(data.layout.names, data.samples[run].layout.names)[:, None]
            np.copyto(mean, truth, where=present if holes else ~np.isnan(truth))
            np.copyto(out[1:], np.where(np.isnan(mean), np.nan, np.nan_to_num(out[1:])))

    def _run_at(self, params: Params, without: int | None) -> int | None:
        """Where a point was simulated more than once, the model's blend of those runs stands."""
        runs = self._runs_by_point.get(point_key(params), []) if self.repeats_runs and without is None else []
        return runs[0] if len(runs) == 1 else None

    @cached_property
    def _values_seen(self) -> dict[str, set[float | str]]:
        return {name: {sample.params[name] for sample in self.data.samples} for name in self.data.space.names}

    @cached_property
    def _runs_by_point(self) -> dict[tuple[float | str, ...], list[int]]:
        runs = defaultdict(list)
        for run, sample in enumerate(self.data.samples):
            runs[point_key(sample.params)].append(run)
        return runs

    def _layout_at(self, params: Params, layout: Layout, without: int | None) -> Layout:
        if not layout.moving:
            return layout
        run = self._run_at(params, None) if without is None else without
        if run is not None:
            return replace(layout, domain=self.data.samples[run].layout.domain)
        return replace(layout, domain=self._motion(self.data.space.to_unit([params])[0]))

    @cached_property
    def _motion(self) -> DomainMotion:
        return DomainMotion(self.data)

    def _signs_of(self, point: np.ndarray, estimate: Estimate) -> Signs:
        data, layout, cells = self.data, self.data.subsample_layout, self.data.subsample.cells
        values, unclipped = data.encoding.decode(estimate.mean, cells), data.encoding.unclipped(estimate.mean)
        data.encoding.open_holes(estimate.mean, values)
        if (empty := np.isnan(values)).any():
            values[empty] = unclipped[empty] = 0
        state = data.initial_state(point, cells)
        evidence = Evidence(
            params=data.space.from_unit(point, clip=False),
            fields=Fields(layout, values),
            unclipped=Fields(layout, unclipped),
            pairs=np.flatnonzero(np.diff(data.subsample.frames) == 1),
            ranges=dict(zip(layout.names, data.ranges.tolist(), strict=True)),
            initial_state={name: np.nan_to_num(v).reshape(layout.domain.shape) for name, v in state.items()},
            roles=data.roles,
            conserved=self._physics.conserved,
            laws=data.laws,
        )
        signs, own = {UNCERTAINTY: estimate.uncertainty()}, estimate.violations()
        for name, indicator in self._indicators.items():
            try:
                score = None if name in own else indicator(evidence)
                if score is not None and not 0 <= score < np.inf:
                    raise ValueError(f"its score must be finite and not negative, but is {score}")
            except Exception as error:
                raise InputError(f"The indicator {name} failed: {error!r}") from error
            if score is not None:
                signs[name] = float(score)
        return signs | own

    @cached_property
    def _count_sketch(self) -> tuple[np.ndarray, np.ndarray]:
        """Each value's bucket, and its factor: a random sign, times its weight in the error."""
        data, rng = self.data, np.random.default_rng(0)
        weights = data.encoding.importance[:, None] * np.sqrt(data.subsample_layout.domain.weights)
        weights = np.tile(weights.ravel(), len(data.subsample.frames))
        return rng.integers(EMBEDDING_SIZE, size=len(weights)), rng.choice(
            [-1.0, 1.0], len(weights)
        ) * weights
