"""The two kinds of parameter. Each maps its values onto positions from 0 to 1, evenly on its own scale."""

import math
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from active_rmi.data.distribution import Distribution
from active_rmi.data.section import Section
from active_rmi.errors import InputError

NUMBER_FORMAT = r"[<>]?[+ ]?#?\d{0,3}(\.\d{1,2})?[deEfFgG]?"
MOST_CHOICES = 32


class Parameter(Section):
    """A number between bounds. `value = v` stands for low = high = v."""

    low: float
    high: float
    scale: Literal["linear", "log"] = "linear"
    integer: bool = False
    units: str = ""
    format: str = Field(default="", pattern=f"^{NUMBER_FORMAT}$")  # to which every simulated value is rounded
    distribution: Distribution | None = None

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        if self.low > self.high:
            raise ValueError(f"low ({self.low:g}) must be below high ({self.high:g})")
        if self.scale == "log" and self.low <= 0:
            raise ValueError('scale = "log" needs a positive low')
        if self.integer and not (self.low.is_integer() and self.high.is_integer()):
            raise ValueError("an integer parameter needs whole numbers for low and high")
        middle = self.low if self.is_fixed else float(self._unwarp(0.5))
        if self.format and (self.integer or not self.low <= self.rounded(middle) <= self.high):
            raise ValueError(f"the format {self.format} does not suit this parameter")
        if self.distribution and self.is_fixed:
            raise ValueError("a fixed parameter has no distribution")
        return self

    @property
    def is_fixed(self) -> bool:
        return self.low == self.high

    @property
    def is_uniform(self) -> bool:
        return self.distribution is None

    @property
    def size(self) -> float:
        """The number of its values, which is infinite for a real number."""
        return self.high - self.low + 1 if self.integer or self.is_fixed else math.inf

    @property
    def levels(self) -> float:
        """The same, or as many as a format leaves if those are few."""
        count = len(set(self.values(np.linspace(0, 1, 10_001)))) if self.format else math.inf
        return count if count <= 10_000 else self.size

    @property
    def limits(self) -> tuple[float, float]:
        """An integer's lie half a step out, so that its end values get their full share."""
        return self.low - self.integer / 2, self.high + self.integer / 2

    def uniform(self) -> Self:
        return self.model_copy(update={"distribution": None})

    def rounded(self, value: float) -> float:
        return float(format(value, self.format)) if self.format else value

    def positions(self, values: Any) -> np.ndarray:
        start, end = self._ends()
        return (self._warp(np.asarray(values, float)) - start) / (end - start)

    def values(self, positions: np.ndarray, clip: bool = True) -> np.ndarray:
        """With `clip` they can be simulated. Without, positions beyond 0 and 1 lie beyond the bounds."""
        values = self._unwarp(positions)
        inside = values.clip(self.low, self.high)
        values = inside if clip else np.where((positions >= 0) & (positions <= 1), inside, values)
        if clip and self.format:
            return np.array([self._rounded_inwards(value) for value in values.tolist()])
        return np.rint(values).astype(int) if self.integer else values

    def at_quantiles(self, quantiles: np.ndarray) -> np.ndarray:
        """The positions below which these shares of its probability lie."""
        if self.distribution is None:
            return quantiles
        return self.positions(self.distribution.values(quantiles, *self.limits).clip(self.low, self.high))

    def log_density(self, positions: np.ndarray) -> np.ndarray:
        """Over the positions, and up to a constant."""
        if self.distribution is None:
            return np.zeros(len(positions))
        values = self.values(positions, clip=False)
        return self.distribution.log_density(values) + (np.log(values) if self.scale == "log" else 0)

    def parse(self, name: str, raw: object) -> float:
        try:
            value = float(raw)  # type: ignore[arg-type]
        except (TypeError, ValueError):
            value = math.nan
        if not math.isfinite(value):
            raise InputError(f"{name} must be a finite number, not {raw!r}.")
        if self.scale == "log" and value <= 0:
            raise InputError(f"{name} is on a log scale, so it must be positive, not {raw!r}.")
        if self.integer and not value.is_integer():
            raise InputError(f"{name} must be a whole number, not {raw!r}.")
        return int(value) if self.integer else value

    def outside(self, name: str, value: float) -> str | None:
        if self.low <= value <= self.high:
            return None
        return f"{name} = {value:g} is outside its bounds, {self.low:g} to {self.high:g}."

    def _rounded_inwards(self, value: float) -> float:
        step = 2.0**-40
        while not self.low <= self.rounded(value) <= self.high:  # rounded past a bound
            value, step = value + step * (self._unwarp(0.5) - value), min(2 * step, 0.25)
        return self.rounded(value)

    def _warp(self, value: Any) -> Any:
        return np.log(value) if self.scale == "log" else value

    def _unwarp(self, position: Any) -> Any:
        start, end = self._ends()
        warped = start + position * (end - start)
        return np.exp(warped) if self.scale == "log" else warped

    def _ends(self) -> tuple[float, float]:
        if self.is_fixed and not self.integer:  # its one value lies in the middle, and any other elsewhere
            middle, reach = self._warp(self.low), abs(self._warp(self.low)) or 1.0
            return middle - reach, middle + reach
        low, high = self.limits
        return self._warp(low), self._warp(high)


class Categorical(Section):
    """A choice among names, with an equal stretch of positions for each. `weights` are their chances."""

    choices: list[str] = Field(min_length=1, max_length=MOST_CHOICES)
    weights: list[Annotated[float, Field(gt=0)]] | None = None
    units: str = ""

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        if not all(
            name and name == name.strip() and name.isprintable() and "=" not in name for name in self.choices
        ):
            raise ValueError("each choice is a name, with no = in it and no space at its ends")
        if len({name.casefold() for name in self.choices}) < len(self.choices):
            raise ValueError("a choice is listed twice, or differs from another only in letter case")
        if self.weights and len(self.weights) != len(self.choices):
            raise ValueError("give one weight for each choice")
        return self

    @property
    def is_fixed(self) -> bool:
        return self.size == 1

    @property
    def is_uniform(self) -> bool:
        return not self.weights

    @property
    def size(self) -> int:
        return len(self.choices)

    @property
    def levels(self) -> int:
        return self.size

    def uniform(self) -> Self:
        return self.model_copy(update={"weights": None})

    def rounded(self, value: str) -> str:
        return value

    def indices(self, positions: np.ndarray) -> np.ndarray:
        return (positions * self.size).astype(int).clip(0, self.size - 1)

    def positions(self, values: Any) -> np.ndarray:
        """A name that is no longer listed lies below zero."""
        return (
            np.array([self.choices.index(v) if v in self.choices else -1 for v in values]) + 0.5
        ) / self.size

    def values(self, positions: np.ndarray, clip: bool = True) -> np.ndarray:
        return np.array(self.choices)[self.indices(positions)]

    def at_quantiles(self, quantiles: np.ndarray) -> np.ndarray:
        totals = np.cumsum([0, *(self.weights or [1] * self.size)])
        return np.interp(quantiles, totals / totals[-1], np.linspace(0, 1, self.size + 1))

    def log_density(self, positions: np.ndarray) -> np.ndarray:
        return np.log(self.weights or [1] * self.size)[self.indices(positions)]

    def parse(self, name: str, raw: object) -> str:
        for choice in self.choices:
            if choice.casefold() == str(raw).strip().casefold():
                return choice
        raise InputError(f"{name} must be one of {', '.join(self.choices)}, not {raw!r}.")

    def outside(self, name: str, value: str) -> str | None:
        return None if value in self.choices else f"{name} = {value} is no longer among its choices."


def _of_its_kind(given: Any) -> Any:
    if not isinstance(given, dict):
        return given if isinstance(given, Categorical) else Parameter.model_validate(given)
    keys = {str(key).lower(): key for key in given}
    if "value" in keys:
        if keys.keys() & {"low", "high", "choices"}:
            raise ValueError("give a value, or low and high, or choices")
        table = dict(given)
        value = table.pop(keys["value"])
        if isinstance(value, str):
            return Categorical.model_validate(table | {"choices": [value]})
        whole = type(value) is int and "format" not in keys and "integer" not in keys
        return Parameter.model_validate(
            table | {"low": value, "high": value} | ({"integer": True} if whole else {})
        )
    return (Categorical if "choices" in keys else Parameter).model_validate(given)


AnyParameter = Annotated[Parameter | Categorical, BeforeValidator(_of_its_kind)]
