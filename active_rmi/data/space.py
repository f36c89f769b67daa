"""The parameter space, which alone draws points, checks them, and maps them onto the learner's unit cube."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from active_rmi.data.section import Section
from active_rmi.errors import InputError

Params = dict[str, float]
Seed = int | list[int] | np.random.Generator
NUMBER_FORMAT = r"[<>]?[+ ]?#?\d{0,3}(\.\d{1,2})?[deEfFgG]?"


class Parameter(Section):
    low: float
    high: float
    scale: Literal["linear", "log"] = "linear"
    integer: bool = False
    units: str = ""
    format: str = Field(default="", pattern=f"^{NUMBER_FORMAT}$")  # to which every simulated value is rounded

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        if self.low > self.high:
            raise ValueError(f"low ({self.low:g}) must be below high ({self.high:g})")
        if self.scale == "log" and self.low <= 0:
            raise ValueError('scale = "log" needs a positive low')
        if self.integer and not (self.low.is_integer() and self.high.is_integer()):
            raise ValueError("an integer parameter needs whole numbers for low and high")
        middle = self.low if self.is_fixed else self._unwarp(0.5)
        if self.format and (self.integer or not self.low <= self.rounded(middle) <= self.high):
            raise ValueError(f"the format {self.format} does not suit this parameter")
        return self

    @property
    def is_fixed(self) -> bool:
        return self.low == self.high

    def rounded(self, value: float) -> float:
        return float(format(value, self.format)) if self.format else value

    @property
    def levels(self) -> float:
        """The number of distinct values, where an integer or a format leaves few."""
        if self.integer or self.is_fixed:
            return self.high - self.low + 1
        count = len({self.from_unit(step / 10_000) for step in range(10_001)}) if self.format else math.inf
        return count if count <= 10_000 else math.inf

    def _warp(self, value: float) -> float:
        return math.log(value) if self.scale == "log" else value

    def _ends(self) -> tuple[float, float]:
        if self.is_fixed and not self.integer:  # its one value lies in the middle, and any other elsewhere
            middle, reach = self._warp(self.low), abs(self._warp(self.low)) or 1.0
            return middle - reach, middle + reach
        margin = 0.5 if self.integer else 0.0  # so that the end values get their full share
        return self._warp(self.low - margin), self._warp(self.high + margin)

    def to_unit(self, value: float) -> float:
        start, end = self._ends()
        return (self._warp(value) - start) / (end - start)

    def from_unit(self, unit: float, clip: bool = True) -> float:
        value = self._unwarp(unit)
        if clip or 0 <= unit <= 1:
            value = min(max(value, self.low), self.high)
        if clip and self.format:
            step = 2.0**-40
            while not self.low <= self.rounded(value) <= self.high:  # rounded past a bound
                value, step = value + step * (self._unwarp(0.5) - value), min(2 * step, 0.25)
            value = self.rounded(value)
        return round(value) if self.integer else value

    def _unwarp(self, unit: float) -> float:
        start, end = self._ends()
        warped = start + float(unit) * (end - start)
        return math.exp(warped) if self.scale == "log" else warped


@dataclass(frozen=True)
class Space:
    parameters: Mapping[str, Parameter]

    @property
    def names(self) -> list[str]:
        return list(self.parameters)

    @property
    def dimension(self) -> int:
        return len(self.parameters)

    @property
    def freedom(self) -> int:
        """How many parameters are not fixed."""
        return sum(not parameter.is_fixed for parameter in self.parameters.values())

    @property
    def size(self) -> float:
        """The number of distinct points: finite only if every parameter is an integer or fixed."""
        return math.prod(
            p.high - p.low + 1 if p.integer or p.is_fixed else math.inf for p in self.parameters.values()
        )

    @property
    def centre(self) -> Params:
        return self.from_unit([0.5] * self.dimension)

    def rounded(self, point: Params) -> Params:
        """A user's point as a deck will write it."""
        return {name: self.parameters[name].rounded(value) for name, value in point.items()}

    def to_unit(self, points: Iterable[Params]) -> np.ndarray:
        """Points as rows of the unit cube, (points, dimension)."""
        rows = [[p.to_unit(point[name]) for name, p in self.parameters.items()] for point in points]
        return np.array(rows, dtype=float).reshape(-1, self.dimension)

    def from_unit(self, row: Iterable[float], clip: bool = True) -> Params:
        named = zip(self.parameters.items(), row, strict=True)
        return {name: parameter.from_unit(unit, clip) for (name, parameter), unit in named}

    def values(self, rows: np.ndarray) -> np.ndarray:
        """Rows of the unit cube, (..., dimension), in the user's own units."""
        flat = [list(self.from_unit(row, clip=False).values()) for row in rows.reshape(-1, self.dimension)]
        return np.array(flat, dtype=float).reshape(rows.shape)

    def snap(self, rows: np.ndarray) -> np.ndarray:
        """The nearest rows that can be simulated: inside the bounds, with integers whole."""
        return self.to_unit(self.from_unit(row) for row in rows)

    def sobol(self, count: int, seed: Seed, skip: int = 0) -> np.ndarray:
        """Evenly spread rows that can be simulated, (count, dimension): a scrambled Sobol sequence.

        Args:
            count: How many.
            seed: Which sequence. With the same seed, more rows begin with the fewer.
            skip: How many of its rows to pass over first.
        """
        from scipy.stats import qmc  # slow to import, and `status` draws nothing

        total = skip + count
        rows = qmc.Sobol(self.dimension, rng=seed).random_base2(max(total - 1, 0).bit_length())
        return self.snap(rows[skip:total])

    def random(self, count: int, seed: Seed) -> list[Params]:
        """Independent uniform points. With the same seed, more of them begin with the fewer."""
        return list(map(self.from_unit, np.random.default_rng(seed).random((count, self.dimension))))

    def resolve_name(self, name: str) -> str | None:
        """The parameter that a user means by `name`, in whatever letter case, if only one fits."""
        if name in self.parameters:
            return name
        matches = [known for known in self.parameters if known.casefold() == name.casefold()]
        return matches[0] if len(matches) == 1 else None

    def parse(self, given: Mapping[str, object]) -> Params:
        """A user's point, checked and in the space's order. It may lie outside the bounds."""
        expected = f"The parameters are {', '.join(self.names)}."
        values: Params = {}
        for key, raw in given.items():
            name = self.resolve_name(key)
            if name is None:
                raise InputError(f"Unknown parameter {key!r}. {expected}")
            if name in values:
                raise InputError(f"Parameter {name} is given twice.")
            values[name] = self._number(name, raw)
        if missing := [name for name in self.names if name not in values]:
            raise InputError(f"No value for {', '.join(missing)}. {expected}")
        return {name: values[name] for name in self.names}

    def parse_many(self, points: Any) -> list[Params]:
        """From mappings, or from a DataFrame, whose other columns are passed over."""
        if hasattr(points, "columns"):
            points = points[[name for name in points.columns if self.resolve_name(str(name))]].to_dict(
                "records"
            )
        return list(map(self.parse, points))

    def _number(self, name: str, raw: object) -> float:
        parameter = self.parameters[name]
        try:
            value = float(raw)  # type: ignore[arg-type]
        except (TypeError, ValueError):
            value = math.nan
        if not math.isfinite(value):
            raise InputError(f"{name} must be a finite number, not {raw!r}.")
        if parameter.scale == "log" and value <= 0:
            raise InputError(f"{name} is on a log scale, so it must be positive, not {raw!r}.")
        if parameter.integer and not value.is_integer():
            raise InputError(f"{name} must be a whole number, not {raw!r}.")
        return int(value) if parameter.integer else value

    def outside(self, point: Params) -> list[str]:
        """A sentence for each value beyond its bounds."""
        return [
            f"{name} = {point[name]:g} is outside its bounds, {p.low:g} to {p.high:g}."
            for name, p in self.parameters.items()
            if not p.low <= point[name] <= p.high
        ]
