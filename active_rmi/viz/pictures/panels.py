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

from active_rmi.data.fields import Layout
from active_rmi.viz.pictures.style import BLUE, INK, Raster, Scale, digits, label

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

Redraw = Callable[[np.ndarray], Artist]  # takes another (ny, nx) frame, and gives what has changed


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
    """A grid of axes that all show the same domain: as images, or with one space dimension as curves."""

    def __init__(
        self,
        layout: Layout,
        units: Mapping[str, str],
        rows: int,
        columns: int,
        scales: int = 1,
        most_inches: float = math.inf,
    ) -> None:
        """Each row has room for so many `scales`, which are colour bars or labelled axes.

        Panels shrink to keep the figure within `most_inches`, while its text keeps its size.
        """
        self._layout, self._units = layout, units
        self._raster = None if "y" not in layout.domain.axes else Raster.over(layout, units, MOST_PIXELS)
        aspect = self._raster.aspect if self._raster else CURVE_ASPECT
        margins = columns * 0.25 + scales * SCALE_INCHES + 0.6
        width = min(PANEL_INCHES / aspect**0.5, (most_inches - margins) / columns)
        across, height = columns * width + margins, width * aspect
        self._letters = min(round(LABEL_LETTERS_PER_INCH * height), LABEL_LETTERS)  # up a panel's side
        self.figure = Figure(figsize=(max(across, 4.5), rows * (height + 0.3) + 1.0))
        self.axes: np.ndarray = self.figure.subplots(
            rows, columns, squeeze=False, sharex=True, sharey=bool(self._raster)
        )
        for axes in self.axes[-1]:
            axes.set_xlabel(wrapped(label("x", units)))
            axes.locator_params(
                axis="x", nbins=tick_bins(layout.domain.axes["x"][0], layout.domain.axes["x"][-1])
            )
        for axes in self.axes[:, 0] if self._raster else []:
            axes.set_ylabel(wrapped(label("y", units), self._letters))

    def show(
        self, where: Sequence[Axes], frames: Sequence[np.ndarray], scale: Scale, caption: str
    ) -> list[Redraw]:
        """One (ny, nx) frame on each of the axes, all on one scale."""
        if self._raster is None:
            where[0].set_ylabel(wrapped(caption, self._letters))
            return [self._curve(axes, frame, scale) for axes, frame in zip(where, frames, strict=True)]
        redraws = [self._image(axes, frame, scale) for axes, frame in zip(where, frames, strict=True)]
        clipped = min(f.min() for f in frames) < scale.low, max(f.max() for f in frames) > scale.high
        thickness = 0.055 * self._raster.aspect**0.5
        bar = where[-1].inset_axes((1 + thickness, 0, thickness, 1))
        extend = ("neither", "min", "max", "both")[int(clipped[0]) + 2 * int(clipped[1])]
        self.figure.colorbar(
            where[-1].images[0], cax=bar, label=wrapped(caption, self._letters), extend=extend
        )
        return redraws

    def _curve(self, axes: Axes, frame: np.ndarray, scale: Scale) -> Redraw:
        (line,) = axes.plot(self._layout.domain.axes["x"], frame[0], color=BLUE)
        margin = 0.05 * (scale.high - scale.low)
        axes.set_ylim(scale.low - margin, scale.high + margin)

        def redraw(values: np.ndarray) -> Artist:
            line.set_ydata(values[0])
            return line

        return redraw

    def _image(self, axes: Axes, frame: np.ndarray, scale: Scale) -> Redraw:
        raster = self._raster
        assert raster
        image = axes.imshow(
            raster.image(frame),
            scale.colours,
            vmin=scale.low,
            vmax=scale.high,
            origin="lower",
            aspect="auto",
            extent=(raster.x.low, raster.x.high, raster.y.low, raster.y.high),
        )
        axes.set_box_aspect(raster.aspect)
        axes.spines[:].set_visible(False)

        def redraw(values: np.ndarray) -> Artist:
            image.set_data(raster.image(values))
            return image

        return redraw
