"""A sheet of panels, each of which may be of another kind."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from active_rmi.io.atomic import publishing
from active_rmi.viz.forms import Raster
from active_rmi.viz.pictures.panels import drawing, wrapped
from active_rmi.viz.pictures.style import BLUE, ORANGE, Scale, aspect_of, label

PANEL_INCHES, COLUMNS, DPI = (3.7, 2.8), 3, 130
MOST_ROWS = 12


@contextmanager
def sheet(file: Path, rows: int, heading: str) -> Iterator[np.ndarray]:
    """Axes, (rows, COLUMNS). Those that stay empty are hidden."""
    with drawing(), publishing(file) as draft:
        figure = Figure(figsize=(COLUMNS * PANEL_INCHES[0], rows * PANEL_INCHES[1] + 0.4))
        grid = figure.subplots(rows, COLUMNS, squeeze=False)
        yield grid
        for axes in grid.flat:
            axes.set_visible(axes.has_data())
        figure.suptitle(heading)
        figure.savefig(draft, format=file.suffix[1:].lower(), dpi=DPI)


def image(
    axes: Axes, form: Raster, values: np.ndarray, scale: Scale, title: str, units: Mapping[str, str]
) -> None:
    extent = form.x.low, form.x.high, form.y.low, form.y.high
    shown = axes.imshow(
        form.sample(values),
        scale.colours,
        vmin=scale.low,
        vmax=scale.high,
        origin="lower",
        aspect="auto",
        extent=extent,
    )
    axes.set(title=wrapped(title, 40), xlabel=label(form.x.name, units), ylabel=label(form.y.name, units))
    axes.set_box_aspect(aspect_of(form.x, form.y, units))
    axes.figure.colorbar(shown, ax=axes)


def histogram(axes: Axes, values: np.ndarray, model_error: float, caption: str) -> None:
    """The bar above it is the model's error, to the same scale."""
    width = np.ptp(values) or np.abs(values).max() or 1.0
    ends = (
        (values.min(), values.max())
        if np.ptp(values) > 1e-9 * np.abs(values).max()
        else (values[0] - width, values[0] + width)
    )
    heights = axes.hist(values, bins=24, range=ends, color=BLUE, alpha=0.6, label="From the inputs")[0]
    axes.errorbar(
        values.mean(),
        1.1 * np.max(heights),
        xerr=model_error,
        color=ORANGE,
        capsize=4,
        label="± the model's error",
    )
    axes.set(xlabel=wrapped(caption, 40), yticks=[], ylim=(0, 1.55 * np.max(heights)))
    axes.legend(loc="upper left", fontsize="small")
