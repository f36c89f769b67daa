"""How fields are labelled, coloured and fitted to a screen, whichever library draws them."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from active_rmi.data.fields import Layout
from active_rmi.data.parameter import Parameter
from active_rmi.data.space import Params, Space, written
from active_rmi.viz.forms import Extent, Form, Raster

# Lightness is even along each of these, and on each side of the diverging one's middle.
SEQUENTIAL, DIVERGING, STD = "viridis", "coolwarm", "magma"
# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, PURPLE, SKY, RED = "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"
INK, GREY = "#1c2530", "#8a94a0"
LOPSIDED = 0.25  # a field diverges if its lesser sign reaches this share of its greater
OUTLIERS = 0.002  # the share of cells that may saturate a scale of errors
MOST_STRETCH = 4.0  # a domain longer than this is not drawn to scale
ALONE_DIGITS = 10  # of a value with no others to tell it from
INTERVAL = 1.645  # standard deviations to each side, for 90%


def label(name: str, units: Mapping[str, str]) -> str:
    return plain(f"{name} ({units[name]})" if units.get(name) else name)


def with_components(units: Mapping[str, str], layout: Layout) -> dict[str, str]:
    """A component that has no units of its own takes its vector's."""
    units = {**layout.units, **units}
    inherited = {
        part: units[name] for name, parts in layout.vectors.items() if name in units for part in parts
    }
    return inherited | dict(units)


def digits(values: Iterable[float]) -> int:
    """Significant digits that tell these values apart, and resolve their span on however large an offset."""
    distinct = sorted({float(value) for value in values})
    low, high = distinct[0], distinct[-1]
    least = 4 + max(int(math.log10(max(-low, high) / (high - low))), 0) if high > low else 4
    return next((n for n in range(least, 17) if len({f"{v:.{n}g}" for v in distinct}) == len(distinct)), 17)


def setting(name: str, value: float | str, units: Mapping[str, str], precision: int) -> str:
    return plain(f"{name} = {written(value, precision)} {units.get(name, '')}".rstrip())


def describe_times(times: Iterable[float], units: Mapping[str, str]) -> list[str]:
    times = [float(time) for time in times]
    precision = digits(times) if len(times) > 1 else ALONE_DIGITS
    return [setting("t", time, units, precision) for time in times]


def describe_slice(form: Form, units: Mapping[str, str]) -> str:
    if not (isinstance(form, Raster) and form.slice):
        return ""
    axis, position = form.slice
    precision = digits([position, position + form.x.high - form.x.low])
    place = setting(axis, position, units, precision)
    return f"Seen from {place}, looking down {axis}" if form.projected else f"Slice at {place}"


def describe_number(value: float, std: float | None = None, beside: Iterable[float] = ()) -> str:
    """With a `std`, the 90% interval too. It has the digits to resolve that, or its gap to those `beside`."""
    if np.isnan(value):
        return "no value"
    if std is None:
        distinct = {value, *(other for other in beside if not np.isnan(other))}
        return f"{value:.{digits(distinct) if len(distinct) > 1 else ALONE_DIGITS}g}"
    ends = value - INTERVAL * std, value + INTERVAL * std
    middle, low, high = (f"{number:.{digits(ends) - 1}g}" for number in (value, *ends))
    return f"{middle}\n90%: {low} to {high}"


def parameter_digits(space: Space) -> dict[str, int]:
    numbers = {name: p for name, p in space.parameters.items() if isinstance(p, Parameter)}
    return {name: ALONE_DIGITS if p.is_fixed else digits([p.low, p.high]) for name, p in numbers.items()}


def describe_point(params: Params, units: Mapping[str, str], space: Space | None = None) -> str:
    """With its `space`, a value has just the digits that place it between its bounds."""
    precisions = parameter_digits(space) if space else {}
    return ", ".join(
        setting(name, value, units, precisions.get(name, ALONE_DIGITS)) for name, value in params.items()
    )


def plain(text: str) -> str:
    """With no control characters, which SVG forbids."""
    return re.sub(r"[\x00-\x1f\x7f]", " ", text)


def percent(share: float) -> str:
    """Two significant figures, which is all that an estimate of an error has."""
    exponent = int(f"{100 * share:.1e}".partition("e")[2]) if 0 < share < 1 else 1
    return f"{100 * share:.{max(1 - exponent, 0)}f}%"


def spread(count: int, most: int) -> np.ndarray:
    """At most so many evenly spread indices below `count`, the last among them."""
    return np.unique(np.linspace(count - 1, 0, min(count, most)).round().astype(int))


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    colours: str

    @classmethod
    def of_field(cls, *arrays: np.ndarray) -> Self:
        low, high = value_range(*arrays) or (0.0, 0.0)
        reach = max(-low, high)
        if min(-low, high) > LOPSIDED * reach:
            return cls(-reach, reach, DIVERGING)
        return cls(low, high if high > low else low + (abs(low) or 1.0), SEQUENTIAL)

    @classmethod
    def of_std(cls, std: np.ndarray) -> Self:
        return cls(0.0, _reach(std), STD)

    @classmethod
    def of_difference(cls, difference: np.ndarray) -> Self:
        reach = _reach(np.abs(difference))
        return cls(-reach, reach, DIVERGING)


def value_range(*arrays: np.ndarray) -> tuple[float, float] | None:
    """The least and the greatest, unless all are NaN."""
    low = min(float(np.fmin.reduce(a, axis=None, initial=np.inf)) for a in arrays)
    high = max(float(np.fmax.reduce(a, axis=None, initial=-np.inf)) for a in arrays)
    return (low, high) if low <= high else None


def _reach(sizes: np.ndarray) -> float:
    sizes = sizes[~np.isnan(sizes)]
    return (float(np.quantile(sizes, 1 - OUTLIERS)) or float(sizes.max())) if sizes.any() else 1.0


def aspect_of(x: Extent, y: Extent, units: Mapping[str, str]) -> float:
    """An image's height over its width."""
    aspect = (y.high - y.low) / (x.high - x.low) if units.get(x.name) == units.get(y.name) else 1.0
    return min(max(aspect, 1 / MOST_STRETCH), MOST_STRETCH)
