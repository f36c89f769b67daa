"""Limits on other quantities than the one that is optimised."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from active_rmi.analysis.lookup import QuantitySource, find_quantity
from active_rmi.config import Config
from active_rmi.data.quantity import Quantity
from active_rmi.errors import InputError

Ends = tuple[float | None, float | None]
LimitSource = str | Iterable[str] | Mapping[QuantitySource, Ends]


@dataclass(frozen=True)
class Limit:
    quantity: Quantity
    low: float
    high: float

    def margins(self, values: np.ndarray | float) -> np.ndarray:
        """How far each value is within it. One that breaks it has less than zero."""
        return np.minimum(np.subtract(values, self.low), np.subtract(self.high, values))

    def __str__(self) -> str:
        ends = ((">=", self.low), ("<=", self.high))
        return " and ".join(
            f"{self.quantity.name} {sign} {end:g}" for sign, end in ends if math.isfinite(end)
        )


def find_limits(config: Config, given: LimitSource) -> list[Limit]:
    """From texts such as "speed >= 0.1", or each quantity's low and high end, of which one may be None."""
    pairs = (
        given.items()
        if isinstance(given, Mapping)
        else map(_parsed, [given] if isinstance(given, str) else given)
    )
    limits: dict[str, Limit] = {}
    for source, (low, high) in pairs:
        quantity = find_quantity(config, source)
        was = limits.get(quantity.name, Limit(quantity, -math.inf, math.inf))
        if callable(source) and quantity.name in limits:
            raise InputError(f"Two limits are on functions named {quantity.name}. Rename one.")
        limit = Limit(
            quantity,
            was.low if low is None else max(low, was.low),
            was.high if high is None else min(high, was.high),
        )
        if not (limit.low < limit.high and str(limit)):
            raise InputError(f"The limits on {quantity.name} must leave it a range, with a finite end.")
        limits[quantity.name] = limit
    return list(limits.values())


def _parsed(text: str) -> tuple[str, Ends]:
    try:
        name, sign, number = re.split(r"([<>])=?", text)
        return name.strip(), (float(number), None) if sign == ">" else (None, float(number))
    except ValueError as error:
        raise InputError(
            f"Write a limit as 'NAME >= NUMBER' or 'NAME <= NUMBER', in quotes, not {text!r}."
        ) from error
