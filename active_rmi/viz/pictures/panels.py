"""Fields on matplotlib's axes. No window is opened, and pyplot's state is left alone."""

import math
import textwrap
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from active_rmi.viz.forms import Curve, Form, Raster, window
from active_rmi.viz.pictures.style import (
    BLUE,
    INK,
    INTERVAL,
    SKY,
    Scale,
    aspect_of,
    describe_number,
    digits,
    label,
    value_range,
)

MOST_PIXELS = 1024
PANEL_INCHES = 2.2  # the side of a square panel; others have its area
SCALE_INCHES = 1.1
LABEL_LETTERS, LABEL_LETTERS_PER_INCH = 30, 15
CURVE_ASPECT = 0.65
STYLE: dict[str, Any] = {
    "text.parse_math": False,  # users' names may hold $
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.limits": (-3, 6),
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
    "svg.fonttype": "none",
    **dict.fromkeys(["text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color"], INK),
}

Redraw = Callable[[np.ndarray], Artist]  # takes another frame, and gives what has changed


@contextmanager
def drawing() -> Iterator[None]:
    """Make and save figures inside this: the user's own matplotlibrc does not reach them."""
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # one warning for each letter helps nobody
        yield


def wrapped(caption: str, letters: int = LABEL_LETTERS) -> str:
    """Short enough for the side of a panel."""
    return textwrap.fill(caption, letters, break_long_words=False, break_on_hyphens=False)


def tick_bins(low: float, high: float) -> int:
    """Few where labels are long, as on a large offset, or they would run together."""
    return 2 if digits([low, high]) > 5 else 5


class Panels:
    """A grid of axes that all show one kind of form, and have room for each of the `forms`."""

    def __init__(
        self,
        forms: Sequence[Form],
        units: Mapping[str, str],
        rows: int,
        columns: int,
        scales: int = 1,
        most_inches: float = math.inf,
    ) -> None:
        """Each row has room for so many `scales`, which are colour bars or labelled axes.

        Panels shrink to keep the figure within `most_inches`, while its text keeps its size.
        """
        x, y, *_ = *window(forms), None, None
        self._aspect = aspect = aspect_of(x, y, units) if x and y else CURVE_ASPECT
        margins = columns * 0.25 + scales * SCALE_INCHES + 0.6
        width = min(PANEL_INCHES / aspect**0.5, (most_inches - margins) / columns)
        across, height = columns * width + margins, width * aspect
        self._letters = min(round(LABEL_LETTERS_PER_INCH * height), LABEL_LETTERS)  # up a panel's side
        self.figure = Figure(figsize=(max(across, 4.5), rows * (height + 0.3) + 1.0))
        self.axes: np.ndarray = self.figure.subplots(
            rows, columns, squeeze=False, sharex=bool(x), sharey=bool(y)
        )
        if x:
            for axes in self.axes.flat:
                axes.set_xlabel(wrapped(label(x.name, units)), visible=axes in self.axes[-1])
                axes.locator_params(axis="x", nbins=tick_bins(x.low, x.high))
        if x and y:
            self.axes[0, 0].set(xlim=(x.low, x.high), ylim=(y.low, y.high))
            for axes in self.axes[:, 0]:
                axes.set_ylabel(wrapped(label(y.name, units), self._letters))

    def show(
        self, where: Sequence[Axes], frames: Sequence[tuple[Form, np.ndarray]], scale: Scale, caption: str
    ) -> list[Redraw]:
        """One flat frame in its form on each of the axes, all on one scale."""
        redraws, shown = [], []
        for axes, (form, frame) in zip(where, frames, strict=True):
            if isinstance(form, Raster):
                redraws.append(self._image(axes, form, frame, scale))
                shown.append(form.visible(frame))
            elif isinstance(form, Curve):
                redraws.append(self._curve(axes, form, frame, scale))
        if not shown:
            where[0].set_ylabel(wrapped(caption, self._letters))
            return redraws
        low, high = value_range(*shown) or (scale.low, scale.high)
        thickness = 0.055 * self._aspect**0.5
        bar = where[-1].inset_axes((1 + thickness, 0, thickness, 1))
        extend = ("neither", "min", "max", "both")[(low < scale.low) + 2 * (high > scale.high)]
        self.figure.colorbar(
            where[-1].images[0], cax=bar, label=wrapped(caption, self._letters), extend=extend
        )
        return redraws

    def trace(
        self, axes: Axes, form: Curve, values: np.ndarray, std: np.ndarray | None, caption: str
    ) -> Redraw:
        """A history, in its 90% band. Redrawing puts a dot at a (time, value)."""
        axes.plot(form.places, values, color=BLUE)
        if std is not None:
            half = INTERVAL * std.astype(float)
            band = axes.fill_between(form.places, values - half, values + half, color=SKY, alpha=0.35, lw=0)
            axes.legend([band], ["90% interval"], loc="upper right", fontsize="small")
        axes.set_ylabel(wrapped(caption, self._letters))
        (dot,) = axes.plot([], [], "o", color=BLUE)

        def redraw(place: np.ndarray) -> Artist:
            dot.set_data(*place[:, None])
            return dot

        return redraw

    def numbers(self, axes: Axes, values: Mapping[str, float], std: float | None, caption: str) -> None:
        """Dots side by side, each above its name and its value. A `std` gives them a 90% interval."""
        places, half = range(len(values)), None if std is None else INTERVAL * std
        axes.errorbar(places, list(values.values()), half, fmt="o", color=BLUE, capsize=5)
        texts = [
            f"{name}\n{describe_number(value, std, values.values())}".strip()
            for name, value in values.items()
        ]
        axes.set_xticks(places, texts, fontsize="large" if len(values) == 1 else "medium")
        axes.set(xlim=(-0.5, len(values) - 0.5), ylabel=wrapped(caption, self._letters))
        axes.margins(y=0.2)

    def drop_empty(self) -> None:
        """The lowest panel that is left in each column takes the labels of x."""
        for column in self.axes.T:
            used = [axes for axes in column if axes.has_data()]
            for axes in column:
                axes.set_visible(axes in used)
            for axes in used[-1:]:
                axes.tick_params(labelbottom=True)
                axes.xaxis.label.set_visible(True)

    def _curve(self, axes: Axes, curve: Curve, frame: np.ndarray, scale: Scale) -> Redraw:
        (line,) = axes.plot(curve.places, curve.sample(frame), color=BLUE)
        margin = 0.05 * (scale.high - scale.low)
        axes.set_ylim(scale.low - margin, scale.high + margin)

        def redraw(values: np.ndarray) -> Artist:
            line.set_ydata(curve.sample(values))
            return line

        return redraw

    def _image(self, axes: Axes, raster: Raster, frame: np.ndarray, scale: Scale) -> Redraw:
        image = axes.imshow(
            raster.sample(frame),
            scale.colours,
            vmin=scale.low,
            vmax=scale.high,
            origin="lower",
            aspect="auto",
            extent=(raster.x.low, raster.x.high, raster.y.low, raster.y.high),
        )
        axes.set_box_aspect(self._aspect)
        axes.spines[:].set_visible(False)

        def redraw(values: np.ndarray) -> Artist:
            image.set_data(raster.sample(values))
            return image

        return redraw
