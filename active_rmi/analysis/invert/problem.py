"""An observation held against the model. A state is a row of the unit cube, with the time appended."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from active_rmi.data.fields import Fields
from active_rmi.data.observation import Observation
from active_rmi.data.space import Params
from active_rmi.learner.model import Model

SUBFRAMES = 4
CLOSE_ENOUGH = 1e-3  # of a field's range: a field that is matched exactly must not drown out the others


@dataclass(frozen=True, eq=False)
class Problem:
    model: Model
    observation: Observation
    known: Params
    time: float | None

    @property
    def times(self) -> np.ndarray:
        return self.model.data.layout.t

    @cached_property
    def visible(self) -> np.ndarray:
        """(fields, cells): those that were observed, and for which the model has a value."""
        centre = self.model.fields(self.model.data.space.centre, self.times[:1].tolist(), holes=False)
        return np.isfinite(self.observation.values) & np.isfinite(self.observation.cells_of(centre)[0])

    @cached_property
    def observed(self) -> np.ndarray:
        """The visible cells, field after field."""
        return self.observation.values[self.visible]

    @cached_property
    def counts(self) -> np.ndarray:
        return self.visible.sum(axis=1)

    @cached_property
    def spans(self) -> np.ndarray:
        data = self.model.data
        spans = data.ranges[[data.layout.names.index(name) for name in self.observation.layout.names]]
        return np.where(spans > 0, spans, self.means(np.abs(self.observed)) + 1e-150)

    @cached_property
    def free(self) -> np.ndarray:
        """Which parts of a state are unknown."""
        unknown = [name not in self.known for name in self.model.data.space.names]
        return np.array([*unknown, self.time is None and len(self.times) > 1])

    @cached_property
    def levels(self) -> np.ndarray:
        """How many values each part of a state can take if it is an integer, and otherwise zero."""
        return np.array(
            [*(p.levels * 1.0 if p.integer else 0 for p in self.model.data.space.parameters.values()), 0]
        )

    @property
    def smooth(self) -> np.ndarray:
        return self.free & (self.levels == 0)

    def params(self, state: np.ndarray) -> Params:
        return self.model.data.space.from_unit(state[:-1], clip=False) | self.known

    def time_of(self, state: np.ndarray) -> float:
        return float(np.interp(state[-1], (0, 1), self.times[[0, -1]])) if self.time is None else self.time

    def state(self, params: Params, time: float) -> np.ndarray:
        share = (time - self.times[0]) / (np.ptp(self.times) or 1)
        return np.append(self.model.data.space.to_unit([params])[0], share)

    def seen(self, fields: Fields) -> np.ndarray:
        """(frames, visible cells)"""
        cells = self.observation.cells_of(fields)
        cells = cells.reshape(len(cells), -1)
        return cells if self.visible.all() else cells.compress(self.visible.ravel(), axis=1)

    def predicted(self, params: Params, time: float, without: int | None = None) -> np.ndarray:
        return self.seen(self.model.fields(params, [time], without, holes=False))[0].astype(float)

    def residual(self, state: np.ndarray) -> np.ndarray:
        return self.observed - self.predicted(self.params(state), self.time_of(state))

    def means(self, cells: np.ndarray) -> np.ndarray:
        """From (..., visible cells) to (..., fields)."""
        return np.add.reduceat(cells, self.counts.cumsum() - self.counts, axis=-1) / self.counts

    def weights(self, residual: np.ndarray) -> np.ndarray:
        """For each cell, one over the size of its field's residual."""
        return np.repeat(self._floored(self.means(residual**2)) ** -0.5, self.counts)

    def cost(self, mean_squares: np.ndarray) -> np.ndarray:
        """Minus the log likelihood for each cell, with each field's own variance at its best."""
        return np.log(self._floored(mean_squares)) @ self.counts / self.counts.sum()

    def scan(self, params: Params, times: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
        """Times at and between the given ones, and the cost at each, for the price of one prediction."""
        misses = self.seen(self.model.fields(params, times, holes=False)) - self.observed
        squares, products = self.means(misses**2), self.means(misses[:-1] * misses[1:])
        share = (np.arange(SUBFRAMES) / SUBFRAMES)[:, None]
        between = (
            (1 - share) ** 2 * squares[:-1, None]
            + 2 * share * (1 - share) * products[:, None]
            + share**2 * squares[1:, None]
        )
        costs = self.cost(np.vstack([between.reshape(-1, len(self.counts)), squares[-1:]]))
        return np.interp(np.arange(len(costs)) / SUBFRAMES, np.arange(len(times)), times), costs

    def slopes(self, state: np.ndarray, moves: np.ndarray, own: np.ndarray | None = None) -> np.ndarray:
        """(cells, smooth unknowns), by differences over the rows of `moves`, one for each unknown.

        They are central, or else one-sided from the state's `own` prediction. The state's known parts are
        taken as it gives them, so that this serves at any run too.
        """

        def at(moved: np.ndarray) -> np.ndarray:
            params = self.model.data.space.from_unit(moved[:-1], clip=False)
            return self.predicted(params, self.time_of(moved))

        changes = np.empty((len(moves), len(self.observed)))
        for move, change in zip(moves, changes, strict=True):
            if own is None:
                centre = np.where(move != 0, state.clip(np.abs(move), 1 - np.abs(move)), state)
                change[:] = (at(centre + move) - at(centre - move)) / 2
            else:
                inward = np.sign((0.5 - state) @ move) or 1
                change[:] = inward * (at(state + inward * move) - own)
        return np.linalg.solve(moves[:, self.smooth], changes).T

    def _floored(self, mean_squares: np.ndarray) -> np.ndarray:
        return np.maximum(mean_squares, 0) + (CLOSE_ENOUGH * self.spans) ** 2
