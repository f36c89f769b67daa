"""Measurements held against the model.

A state is each parameter's position between its bounds, and then the same for each time that is unknown.
All measured values stand in one vector, in blocks: one for each field of an observation, and each quantity.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from active_rmi.analysis.invert.measurements import Measurements
from active_rmi.analysis.quantities.estimator import Estimator
from active_rmi.data.observation import Observation
from active_rmi.data.parameter import Categorical, Parameter
from active_rmi.data.space import Params, Space
from active_rmi.data.stencil import Stencil
from active_rmi.errors import InputError
from active_rmi.learner.model import Model

SUBFRAMES = 4
CLOSE_ENOUGH = 1e-3  # of a field's range: a field that is matched exactly must not drown out the others
MOST_VALUES = 32_768
FEW_LEVELS = 8  # an integer with no more is tried value by value, as a choice is
PRIOR_DRAWS = 1024


@dataclass(frozen=True)
class Block:
    """`visible`, (frames, cells), marks its values within its observation. A quantity has neither."""

    name: str
    values: slice
    span: float
    observation: int | None = None
    visible: np.ndarray | None = None

    @property
    def count(self) -> int:
        return self.values.stop - self.values.start


class Problem:
    def __init__(self, model: Model, prior: Space, measurements: Measurements) -> None:
        """What is known of the parameters is in the `prior`, where they are fixed."""
        self.model, self.prior, self.measurements = model, prior, measurements
        self.observations, self.frames = measurements.observations, model.data.layout.t
        self.estimators = [Estimator(model, quantity) for quantity in measurements.quantities]
        self.untimed = [index for index, own in enumerate(self.observations) if own.times is None]
        self._visible = self._find_visible()
        parts = [
            own.values.swapaxes(0, 1)[seen]
            for own, seen in zip(self.observations, self._visible, strict=True)
        ]
        self.observed = np.concatenate([*parts, list(measurements.quantities.values())])
        self.blocks = self._find_blocks()
        self.counts = np.array([block.count for block in self.blocks])
        parameters, times = prior.parameters.values(), [True] * len(self.untimed)
        self.free = np.array([*(not p.is_fixed for p in parameters), *times])
        self.levels = np.array([*(p.size for p in parameters), *[math.inf] * len(times)])
        self.smooth = (self.levels > FEW_LEVELS) & [*(isinstance(p, Parameter) for p in parameters), *times]

    @cached_property
    def prior_draws(self) -> np.ndarray:
        """States."""
        positions = self.prior.positions(self.prior.sobol(PRIOR_DRAWS, 0))
        return np.hstack([positions, np.random.default_rng(0).random((PRIOR_DRAWS, len(self.untimed)))])

    @cached_property
    def prior_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the standard deviation of each smooth unknown."""
        draws = self.prior_draws[:, self.smooth]
        return draws.mean(axis=0), np.maximum(draws.std(axis=0), 0.3 / self.levels[self.smooth] + 1e-9)

    def log_prior(self, states: np.ndarray) -> np.ndarray:
        inside = ((states >= 0) & (states <= 1)).all(axis=1)
        return np.where(
            inside, self.prior.log_density(states[:, : len(self.prior.names)].clip(0, 1)), -np.inf
        )

    def snapped(self, states: np.ndarray) -> np.ndarray:
        """With integers whole."""
        discrete = self.levels < math.inf
        levels = np.where(discrete, self.levels, 1)
        return np.where(discrete, (np.floor(states * levels).clip(0, levels - 1) + 0.5) / levels, states)

    def params(self, state: np.ndarray, *, whole: bool = False) -> Params:
        """Unless it must be `whole`, an integer of many values is a real number, so that it has slopes."""
        space = self.prior if whole else self._relaxed
        return space.points(space.rows(state[None, : len(space.names)].clip(0, 1)), clip=False)[0]

    def times(self, state: np.ndarray) -> list[np.ndarray]:
        """Of each observation's frames."""
        unknown = iter(np.interp(state[len(self.prior.names) :], (0, 1), self.frames[[0, -1]]))
        return [np.array([next(unknown)]) if own.times is None else own.times for own in self.observations]

    def predicted(self, states: np.ndarray, fixed: Params | None = None) -> np.ndarray:
        """(states, values). `fixed` replaces some parameters."""
        points = self.allowed([self.params(state) | (fixed or {}) for state in states])
        rows = self.model.data.space.to_unit(points)
        fields = [self.fields(point, self.times(state)) for point, state in zip(points, states, strict=True)]
        return np.column_stack([fields, *(estimator.means(rows) for estimator in self.estimators)])

    def allowed(self, points: list[Params]) -> list[Params]:
        """Moved within the campaign's constraints, since its initial state may not exist beyond them."""
        space = self.model.data.space
        if space.constraints and not (met := space.is_feasible(rows := space.to_unit(points))).all():
            moved = space.points(space.within_constraints(rows))
            return [own if fine else other for own, fine, other in zip(points, met, moved, strict=True)]
        return points

    def fields(self, params: Params, times: Sequence[np.ndarray], without: int | None = None) -> np.ndarray:
        """The predicted values of the observations, each at its times."""
        parts = [np.empty(0)]
        for index, own in enumerate(times):
            frames = self._frames(index, params, own, without)
            parts.append(frames.swapaxes(0, 1)[self._visible[index]])
        return np.concatenate(parts)

    def simulated(self, run: int, times: Sequence[np.ndarray]) -> np.ndarray:
        """The same of a run. It is cubic in time, so that the model's line between two frames is charged."""
        from scipy.interpolate import make_interp_spline

        data, parts = self.model.data, [np.empty(0)]
        for observation, visible, own in zip(self.observations, self._visible, times, strict=True):
            frames = np.unique(np.abs(self.frames - own[:, None]).argsort(axis=1)[:, :4])
            cells = np.nan_to_num(held := observation.cells_of(data.reader(data.samples[run], frames)))
            if len(frames) > 1:
                cells = make_interp_spline(self.frames[frames], cells, min(3, len(frames) - 1))(own)
            parts.append(np.where(np.isnan(held).any(axis=0), np.nan, cells).swapaxes(0, 1)[visible])
        return np.concatenate(parts)

    def means(self, values: np.ndarray) -> np.ndarray:
        """From (..., values) to (..., blocks)."""
        return np.add.reduceat(values, self.counts.cumsum() - self.counts, axis=-1) / self.counts

    def weights(self, residual: np.ndarray) -> np.ndarray:
        """For each value, one over the size of its block's residual."""
        return np.repeat((self.means(residual**2) + self._floors) ** -0.5, self.counts)

    def cost(self, state: np.ndarray, mean_squares: np.ndarray) -> np.ndarray:
        """Twice minus the log posterior for each value, with each block's own variance at its best."""
        mean, std = self.prior_moments
        pull = np.square((state[self.smooth] - mean) / std).sum()
        return (np.log(mean_squares.clip(0) + self._floors) @ self.counts + pull) / self.counts.sum()

    def scan(self, index: int, params: Params, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Times at and between these for one untimed observation, and its mean squares at each, by block."""
        blocks = [block for block in self.blocks if block.observation == index]
        counts = np.array([block.count for block in blocks])
        observed = self.observed[blocks[0].values.start : blocks[-1].values.stop]
        frames = self._frames(index, params, times).reshape(len(times), -1)
        misses = frames.compress(self._visible[index].ravel(), axis=1) - observed
        squares, products = (
            np.add.reduceat(values, counts.cumsum() - counts, axis=1) / counts
            for values in (misses**2, misses[:-1] * misses[1:])
        )
        share = (np.arange(SUBFRAMES) / SUBFRAMES)[:, None]
        between = (
            (1 - share) ** 2 * squares[:-1, None]
            + 2 * share * (1 - share) * products[:, None]
            + share**2 * squares[1:, None]
        )
        table = np.vstack([between.reshape(-1, len(counts)), squares[-1:]])
        return np.interp(np.arange(len(table)) / SUBFRAMES, np.arange(len(times)), times), table

    def around(self, state: np.ndarray, moves: np.ndarray) -> np.ndarray:
        """The states of central differences: one step along each of the `moves`, and then one back."""
        centres = np.where(moves != 0, state.clip(np.abs(moves), 1 - np.abs(moves)), state)
        return np.vstack([centres + moves, centres - moves])

    def slopes(self, state: np.ndarray, moves: np.ndarray, fixed: Params | None = None) -> np.ndarray:
        """(values, smooth unknowns), by central differences over the rows of `moves`."""
        if not len(moves):
            return np.empty((len(self.observed), 0))
        ahead, behind = np.split(self.predicted(self.around(state, moves), fixed), 2)
        return np.linalg.solve(moves[:, self.smooth], (ahead - behind) / 2).T

    def _frames(
        self, index: int, params: Params, times: np.ndarray, without: int | None = None
    ) -> np.ndarray:
        """(times, fields, cells). Times that are closer than the campaign's are interpolated from those."""
        frames, stencil = Stencil.between(self.frames, times).sources()
        dense = len(times) > len(frames)
        wanted = self.frames[frames] if dense else times
        cells = self.observations[index].cells_of(
            self.model.fields(params, wanted.tolist(), without, holes=False).flat
        )
        return stencil.apply(cells.astype(float), axis=0) if dense else cells

    def _find_visible(self) -> list[np.ndarray]:
        """For each observation, (fields, frames, cells): the values that are used."""
        (centre,) = self.allowed([self.prior.centre])
        visible = [
            (np.isfinite(own.values) & np.isfinite(self._frames(index, centre, self.frames[:1]))).swapaxes(
                0, 1
            )
            for index, own in enumerate(self.observations)
        ]
        for index, own in enumerate(visible):
            if not own.any():
                raise InputError(f"Observation {index + 1} lies wholly where the simulations hold no value.")
            if (count := own.sum()) > (most := MOST_VALUES // len(visible)):
                own[own] = np.random.default_rng(0).permutation(count) < most
        return visible

    def _find_blocks(self) -> list[Block]:
        data, blocks, start = self.model.data, [], 0
        for index, (observation, visible) in enumerate(zip(self.observations, self._visible, strict=True)):
            for name, own in zip(observation.layout.names, visible, strict=True):
                if own.any():
                    values = slice(start, start := start + int(own.sum()))
                    span = data.ranges[data.layout.names.index(name)] or np.abs(self.observed[values]).mean()
                    blocks.append(Block(name, values, span + 1e-150, index, own))
        for estimator in self.estimators:
            span = np.ptp(estimator.values) or np.abs(estimator.values).max()
            blocks.append(Block(estimator.quantity.name, slice(start, start := start + 1), span + 1e-150))
        return blocks

    def pixels(self, block: Block) -> float:
        return 1.0 if block.observation is None else self.observations[block.observation].pixels

    def observation_of(self, block: Block) -> Observation | None:
        return None if block.observation is None else self.observations[block.observation]

    @cached_property
    def _floors(self) -> np.ndarray:
        """The least variance of each block. A few values can be matched exactly, whatever their noise."""
        given = self.measurements
        known = [
            given.noise.get(b.name, 0) ** 2 / self.pixels(b) + given.discrepancy.get(b.name, 0) ** 2
            for b in self.blocks
        ]
        errors = [np.square(own.left_out[own.method].misses).mean() for own in self.estimators]
        spans = np.array([block.span for block in self.blocks])
        return known + np.pad(errors, (len(spans) - len(errors), 0)) + (CLOSE_ENOUGH * spans) ** 2

    @cached_property
    def _relaxed(self) -> Space:
        def relaxed(parameter: Parameter | Categorical) -> Parameter | Categorical:
            if isinstance(parameter, Categorical) or parameter.size <= FEW_LEVELS:
                return parameter
            return Parameter(low=parameter.limits[0], high=parameter.limits[1], scale=parameter.scale)

        return replace(self.prior, parameters={name: relaxed(p) for name, p in self.prior.parameters.items()})
