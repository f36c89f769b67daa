"""The parameter space, which alone draws points, checks them, and maps them onto the learner's unit cube.

A point is written in four ways:

    params      a value for each parameter, in the user's units
    quantiles   for each parameter, the share of its distribution below that value
    positions   for each parameter, where the value lies from 0 to 1 between its bounds
    a row       the positions, with a choice spread over a column for each of its names (one-hot)
"""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from active_rmi.data.parameter import Categorical, Parameter
from active_rmi.errors import InputError

Params = dict[str, Any]  # numbers, and the names of choices
Seed = int | list[int] | np.random.Generator
Columns = dict[str, np.ndarray]  # each parameter's values at some points
Constraint = Callable[[Columns], np.ndarray]  # true for the points that meet it

LEAST_SHARE, SHARE_DRAWS = 1e-3, 32_768  # of the space that must be feasible, and the draws that tell
LISTED_POINTS = 20_000
ANCHORS, BISECTIONS = 64, 14
TAIL = 0.002  # of a distribution, on each side of where it mostly lies


def written(value: float | str, digits: int = 6) -> str:
    """A parameter's value, for people to read."""
    return str(value) if isinstance(value, str | int) else f"{value:.{digits}g}"


@dataclass(frozen=True)
class Space:
    parameters: Mapping[str, Parameter | Categorical]
    constraints: Mapping[str, Constraint] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        return list(self.parameters)

    @property
    def free(self) -> list[str]:
        return [name for name, parameter in self.parameters.items() if not parameter.is_fixed]

    @property
    def choices(self) -> dict[str, list[str]]:
        return {name: p.choices for name, p in self.parameters.items() if isinstance(p, Categorical)}

    @property
    def dimension(self) -> int:
        """The length of a row."""
        return len(self._owners)

    @property
    def size(self) -> float:
        """The number of distinct points: finite only if no parameter is a real number between bounds."""
        return self._box_size if self.listed is None else len(self.listed)

    @cached_property
    def listed(self) -> np.ndarray | None:
        """Every feasible row, where those are few."""
        if self._box_size > LISTED_POINTS:
            return None
        axes = (
            p.positions(p.choices if isinstance(p, Categorical) else p.low + np.arange(p.size))
            for p in self.parameters.values()
        )
        rows = self.rows(np.reshape(np.meshgrid(*axes, indexing="ij"), (len(self.parameters), -1)).T)
        return rows[self.is_feasible(rows)]

    @property
    def centre(self) -> Params:
        """Each parameter's median, or else a point in the midst of the feasible part."""
        middle = self.at_quantiles(np.full((1, len(self.parameters)), 0.5))
        if self.is_feasible(middle)[0]:
            return self.from_unit(middle[0])
        return self.from_unit(self._anchors[np.square(self._anchors - self._anchors.mean(0)).sum(1).argmin()])

    @property
    def uniform(self) -> Self:
        """The same points, all equally likely."""
        return replace(self, parameters={name: p.uniform() for name, p in self.parameters.items()})

    @cached_property
    def bulk(self) -> np.ndarray:
        """(2, dimension): the box of rows that holds nearly all the probability."""
        ends = np.array([TAIL, 1 - TAIL])
        box = [
            (0, 1) if p.is_uniform or p.size < math.inf else p.at_quantiles(ends)
            for p in self.parameters.values()
        ]
        return np.array(box, float)[self._owners].T

    def to_unit(self, points: Iterable[Params]) -> np.ndarray:
        """Points as rows of the unit cube, (points, dimension)."""
        points = list(points)
        return self._encoded({name: [point[name] for point in points] for name in self.parameters})

    def from_unit(self, row: Iterable[float], clip: bool = True) -> Params:
        return self.points(np.array([row], float), clip)[0]

    def points(self, rows: np.ndarray, clip: bool = True) -> list[Params]:
        """With `clip`, they are within the bounds and rounded to their formats."""
        columns = (values.tolist() for values in self._columns(rows, clip).values())
        return [dict(zip(self.parameters, values, strict=True)) for values in zip(*columns, strict=True)]

    def rows(self, positions: np.ndarray) -> np.ndarray:
        """From (points, parameters) to (points, dimension)."""
        rows = positions[:, self._owners]
        for index, p in enumerate(self.parameters.values()):
            if isinstance(p, Categorical):
                rows[:, self._owners == index] = np.eye(p.size)[p.indices(positions[:, index])] * (
                    positions[:, index, None] >= 0
                )
        return rows

    def positions(self, rows: np.ndarray) -> np.ndarray:
        """From (points, dimension) to (points, parameters)."""
        positions = rows[:, self._owners.searchsorted(range(len(self.parameters)))]
        for index, p in enumerate(self.parameters.values()):
            if isinstance(p, Categorical):
                positions[:, index] = (rows[:, self._owners == index].argmax(axis=1) + 0.5) / p.size
        return positions

    def values(self, rows: np.ndarray) -> np.ndarray:
        """From (..., dimension) to (..., parameters), in the user's units. A choice is its index."""
        named = zip(self.parameters.values(), self.positions(rows.reshape(-1, self.dimension)).T, strict=True)
        columns = [p.indices(own) if isinstance(p, Categorical) else p.values(own, False) for p, own in named]
        return np.array(columns, float).T.reshape(*rows.shape[:-1], -1)

    def numbers(self, point: Params) -> list[float]:
        """Its values, for a file that holds only numbers. A choice is given by its index."""
        choices = self.choices
        return [
            (choices[n].index(v) if v in choices[n] else -1) if n in choices else v for n, v in point.items()
        ]

    def at_quantiles(self, quantiles: np.ndarray) -> np.ndarray:
        """From (points, parameters) to rows within the bounds, which may break the constraints."""
        named = zip(self.parameters.items(), quantiles.T, strict=True)
        return self._encoded({name: p.values(p.at_quantiles(own)) for (name, p), own in named})

    def quantiles(self, rows: np.ndarray) -> np.ndarray:
        steps = np.linspace(0, 1, 257)
        named = zip(self.parameters.values(), self.positions(rows).T, strict=True)
        return np.transpose(
            [own if p.is_uniform else np.interp(own, p.at_quantiles(steps), steps) for p, own in named]
        )

    def log_density(self, positions: np.ndarray) -> np.ndarray:
        """Up to a constant, and minus infinity outside the constraints."""
        parts = [p.log_density(own) for p, own in zip(self.parameters.values(), positions.T, strict=True)]
        return np.where(self.is_feasible(self.rows(positions)), np.sum(parts, axis=0), -np.inf)

    def is_feasible(self, rows: np.ndarray) -> np.ndarray:
        """Which rows meet every constraint."""
        if not self.constraints:
            return np.ones(len(rows), bool)
        columns = self._columns(rows)
        return np.all([constraint(columns) for constraint in self.constraints.values()], axis=0)

    def snap(self, rows: np.ndarray) -> np.ndarray:
        """Nearby rows that can be simulated: within the bounds and constraints, with integers whole."""
        return self.within_constraints(self._encoded(self._columns(rows)))

    def within_constraints(self, rows: np.ndarray) -> np.ndarray:
        """A row that breaks one moves to the edge of the feasible part, towards its nearest known point."""
        if not (broken := ~self.is_feasible(rows)).any():
            return rows
        outer = rows[broken]
        start = self._anchors[np.square(outer[:, None] - self._anchors).sum(axis=2).argmin(axis=1)]
        inner, reached = start.copy(), np.zeros((len(outer), 1))
        for step in 0.5 ** np.arange(1, BISECTIONS + 1):
            trial = self._encoded(self._columns(start + (reached + step) * (outer - start)))
            met = self.is_feasible(trial)
            inner[met], reached[met] = trial[met], reached[met] + step
        rows = rows.copy()
        rows[broken] = inner
        return rows

    def sobol(self, count: int, seed: Seed, skip: int = 0) -> np.ndarray:
        """(count, dimension): feasible rows of a scrambled Sobol sequence, spread by the distributions.

        Args:
            count: How many.
            seed: Which sequence. With the same seed, more rows begin with the fewer.
            skip: How many of its rows to pass over first.
        """
        return self.at_quantiles(self.sobol_quantiles(skip + count, seed)[skip:])

    def sobol_quantiles(self, count: int, seed: Seed) -> np.ndarray:
        from scipy.stats import qmc  # slow to import, and `status` draws nothing

        sequence = qmc.Sobol(len(self.parameters), rng=seed)
        return self._drawn(lambda n: sequence.random_base2(max(n - 1, 0).bit_length()), count)

    def random(self, count: int, seed: Seed) -> list[Params]:
        """Independent feasible points from the distributions. With one seed, more begin with the fewer."""
        rng = np.random.default_rng(seed)
        quantiles = self._drawn(lambda n: rng.random((n, len(self.parameters))), count)
        named = zip(self.parameters.values(), quantiles.T, strict=True)
        rows = self.rows(np.transpose([p.at_quantiles(own) for p, own in named]))
        return self.points(rows)

    def untried(self, rows: np.ndarray, values: int) -> np.ndarray:
        """Rows that give a new value to a parameter which has at most so many `values` among these.

        A choice that none of these has is new too.
        """
        spread, known = self.positions(self.sobol(ANCHORS, 0)), self.positions(rows)
        new = np.zeros(len(spread), bool)
        for p, own, seen in zip(self.parameters.values(), spread.T, map(np.unique, known.T), strict=True):
            if isinstance(p, Categorical) or len(seen) <= min(values, len(rows) - 1):
                new |= ~np.isclose(own[:, None], seen, rtol=0, atol=1e-12).any(axis=1)
        return self.rows(spread[new])

    def check_constraints(self) -> None:
        """Refuse a feasible part that is empty, or too small to draw from."""
        if not self.constraints or (
            self.listed is not None and len(self.listed) >= LEAST_SHARE * self._box_size
        ):
            return
        columns = self._columns(
            self.at_quantiles(np.random.default_rng(0).random((SHARE_DRAWS, len(self.names))))
        )
        met = {name: constraint(columns) for name, constraint in self.constraints.items()}
        if (share := np.all(list(met.values()), axis=0).mean()) < LEAST_SHARE:
            found = (
                f"Only {share:.2%} of the space meets"
                if share
                else f"None of {SHARE_DRAWS:,} random points meets"
            )
            each = "; ".join(f"{name} holds in {100 * own.mean():.3g}%" for name, own in met.items())
            raise InputError(
                f"{found} the constraints, and the feasible part must be at least {LEAST_SHARE:.1%} "
                f"({each}). Narrow the bounds around it. In place of an equality, leave a parameter out and "
                "work it out in the simulator."
            )

    def rounded(self, point: Params) -> Params:
        """A user's point as a deck will write it."""
        return {name: self.parameters[name].rounded(value) for name, value in point.items()}

    def resolve_name(self, name: str) -> str | None:
        """The parameter that a user means by `name`, in whatever letter case, if only one fits."""
        if name in self.parameters:
            return name
        matches = [known for known in self.parameters if known.casefold() == name.casefold()]
        return matches[0] if len(matches) == 1 else None

    def parse(self, given: Mapping[str, object]) -> Params:
        """A user's point, checked and in the space's order. It may lie outside, and omit what is fixed."""
        values = self.parse_some(given)
        if missing := [name for name in self.free if name not in values]:
            raise InputError(f"No value for {', '.join(missing)}. {self._expected}")
        return {
            n: values[n] if n in values else p.values(np.array([0.5])).item()
            for n, p in self.parameters.items()
        }

    def parse_some(self, given: Mapping[str, object]) -> Params:
        values: Params = {}
        for key, raw in given.items():
            name = self.resolve_name(key)
            if name is None:
                raise InputError(f"Unknown parameter {key!r}. {self._expected}")
            if name in values:
                raise InputError(f"Parameter {name} is given twice.")
            values[name] = self.parameters[name].parse(name, raw)
        return values

    def parse_many(self, points: Any) -> list[Params]:
        """From mappings, or from a DataFrame, whose other columns are passed over."""
        if hasattr(points, "columns"):
            points = points[[name for name in points.columns if self.resolve_name(str(name))]].to_dict(
                "records"
            )
        return list(map(self.parse, points))

    def out_of_bounds(self, point: Params) -> list[str]:
        """A sentence for each value beyond its bounds."""
        return list(filter(None, (p.outside(name, point[name]) for name, p in self.parameters.items())))

    def broken(self, point: Params) -> list[str]:
        """The constraints that it breaks."""
        columns = {name: np.array([value]) for name, value in point.items()}
        return [name for name, constraint in self.constraints.items() if not constraint(columns)[0]]

    def outside(self, point: Params) -> list[str]:
        """A sentence for each bound or constraint that it breaks."""
        return self.out_of_bounds(point) + [
            f"The constraint {name} is broken." for name in self.broken(point)
        ]

    @cached_property
    def _owners(self) -> np.ndarray:
        """For each column of a row, its parameter's index."""
        widths = [p.size if isinstance(p, Categorical) else 1 for p in self.parameters.values()]
        return np.arange(len(widths)).repeat(widths)

    @cached_property
    def _anchors(self) -> np.ndarray:
        return self.to_unit(self.random(ANCHORS, 0))

    @property
    def _box_size(self) -> float:
        return math.prod(p.size for p in self.parameters.values())

    @property
    def _expected(self) -> str:
        return f"The parameters are {', '.join(self.names)}."

    def _columns(self, rows: np.ndarray, clip: bool = True) -> Columns:
        named = zip(self.parameters.items(), self.positions(rows).T, strict=True)
        return {name: p.values(own, clip) for (name, p), own in named}

    def _encoded(self, columns: Mapping[str, Any]) -> np.ndarray:
        return self.rows(np.column_stack([p.positions(columns[name]) for name, p in self.parameters.items()]))

    def _drawn(self, draw: Callable[[int], np.ndarray], count: int) -> np.ndarray:
        """The first of `draw`'s quantiles that are feasible. Each call to it doubles those that are tried."""
        found, tried = np.empty((0, len(self.parameters))), 0
        while len(found) < count:
            if tried > SHARE_DRAWS + 100 * count / LEAST_SHARE:
                raise InputError("Next to no point meets the constraints. Narrow the bounds around those.")
            more = draw(tried or count)
            tried += len(more)
            found = np.vstack(
                [found, more[self.is_feasible(self.at_quantiles(more))] if self.constraints else more]
            )
        return found[:count]
