"""How fields are labelled, coloured and fitted to a screen, whichever library draws them."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from active_rmi.data.fields import Layout
from active_rmi.data.space import Params, Space

# Lightness is even along each of these, and on each side of the diverging one's middle.
SEQUENTIAL, DIVERGING, STD = "viridis", "coolwarm", "magma"
# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, PURPLE, SKY, RED = "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"
INK, GREY = "#1c2530", "#8a94a0"
LOPSIDED = 0.25  # a field diverges if its lesser sign reaches this share of its greater
OUTLIERS = 0.002  # the share of cells that may saturate a scale of errors
MOST_STRETCH = 4.0  # a domain longer than this is not drawn to scale
ALONE_DIGITS = 10  # of a value with no others to tell it from


def label(name: str, units: Mapping[str, str]) -> str:
    return plain(f"{name} ({units[name]})" if units.get(name) else name)


def digits(values: Iterable[float]) -> int:
    """Significant digits that tell these values apart, and resolve their span on however large an offset."""
    distinct = sorted({float(value) for value in values})
    low, high = distinct[0], distinct[-1]
    least = 4 + max(int(math.log10(max(-low, high) / (high - low))), 0) if high > low else 4
    return next((n for n in range(least, 17) if len({f"{v:.{n}g}" for v in distinct}) == len(distinct)), 17)


def setting(name: str, value: float, units: Mapping[str, str], precision: int) -> str:
    number = value if isinstance(value, int) else f"{value:.{precision}g}"
    return plain(f"{name} = {number} {units.get(name, '')}".rstrip())


def describe_times(times: Iterable[float], units: Mapping[str, str]) -> list[str]:
    times = [float(time) for time in times]
    precision = digits(times) if len(times) > 1 else ALONE_DIGITS
    return [setting("t", time, units, precision) for time in times]


def describe_point(params: Params, units: Mapping[str, str], space: Space | None = None) -> str:
    """With its `space`, a value has just the digits that place it between its bounds."""
    precisions = {name: digits([p.low, p.high]) for name, p in space.parameters.items()} if space else {}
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
        low, high = min(float(a.min()) for a in arrays), max(float(a.max()) for a in arrays)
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


def _reach(sizes: np.ndarray) -> float:
    return float(np.quantile(sizes, 1 - OUTLIERS)) or float(sizes.max()) or 1.0


@dataclass(frozen=True)
class Pixels:
    """Even pixels along one axis, and the cell under each. Cells may be uneven, or outnumber them."""

    low: float
    high: float
    cells: np.ndarray

    @classmethod
    def over(cls, centres: np.ndarray, most: int) -> Self:
        gaps = np.diff(centres) if len(centres) > 1 else np.array([abs(centres[0]) or 1.0])
        low, high = centres[0] - gaps[0] / 2, centres[-1] + gaps[-1] / 2
        count = min(round((high - low) / gaps.min()), most) if np.ptp(gaps) < 0.01 * gaps.min() else most
        middles = low + (np.arange(count) + 0.5) * (high - low) / count
        return cls(float(low), float(high), ((centres[1:] + centres[:-1]) / 2).searchsorted(middles))


@dataclass(frozen=True)
class Raster:
    """A two-dimensional grid as an image."""

    x: Pixels
    y: Pixels
    aspect: float  # height over width

    @classmethod
    def over(cls, layout: Layout, units: Mapping[str, str], most: int) -> Self:
        assert "y" in layout.domain.axes
        x, y = Pixels.over(layout.domain.axes["x"], most), Pixels.over(layout.domain.axes["y"], most)
        aspect = (y.high - y.low) / (x.high - x.low) if units.get("x") == units.get("y") else 1.0
        return cls(x, y, min(max(aspect, 1 / MOST_STRETCH), MOST_STRETCH))

    def image(self, values: np.ndarray) -> np.ndarray:
        return values[np.ix_(self.y.cells, self.x.cells)]
