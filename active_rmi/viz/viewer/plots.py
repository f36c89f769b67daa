"""The predicted field, its uncertainty and the nearest run: as images, curves or numbers."""

from functools import cache
from typing import Any

import numpy as np
from bokeh.models import ColumnDataSource, LinearColorMapper, PlainText, Range1d
from bokeh.models.annotations.labels import Title
from bokeh.models.annotations.legends import ColorBar
from bokeh.models.ui.panes import Pane
from bokeh.plotting import figure
from matplotlib import colormaps
from matplotlib.colors import to_hex

from active_rmi.viz.forms import Curve, Extent, window
from active_rmi.viz.pictures import style
from active_rmi.viz.pictures.style import (
    INTERVAL,
    Scale,
    aspect_of,
    describe_number,
    digits,
    label,
    spread,
    value_range,
)
from active_rmi.viz.viewer.numbers import LETTER, hover_tool, tick_formatter, tick_room
from active_rmi.viz.viewer.scenes import Scene, Stage

MOST_POINTS = 8192  # of a curve
GROWTH = 0.1  # of an axis that a moving domain outgrows, so that it seldom has to grow again
# In pixels on the screen:
LONGEST = 480  # side of an image
AXIS_ROOM, BAR_ROOM = 36, 32  # beside their tick labels
STD_ROOM = LETTER * len("1.5e-24")
ABOVE, BELOW = 52, 80
HEADROOM = 1.25  # so that a scale of uncertainty seldom has to grow
PLACE = "x", "y", "dw", "dh"  # of an image
TITLES = {"predicted": "Predicted", "std": "Uncertainty (std)", "nearest": "Nearest simulated run"}


class Plots:
    """Scales stay as they are while the sliders move, but grow where they must.

    Each form has its own drawing, with a `pane`, `reach`, `rescale`, `relabel` and `show`.
    """

    def __init__(self, stage: Stage) -> None:
        self._stage, self._scales = stage, list(stage.scales)
        self._fit, self._std_highs = 0, dict[int, float]()
        self._drawing: Images | Curves | Numbers | None = None
        self._window: list[Extent] = []
        self._source = ColumnDataSource(name="scene")
        self._caption = ""
        self.pane = Pane(stylesheets=[":host { display: block }"])

    def show(self, scene: Scene) -> None:
        drawing, field, scale = self._drawing_for(scene), scene.field, self._scales[scene.field]
        slack = 0.05 * (scale.high - scale.low)
        low, high = value_range(scene.predicted, scene.nearest) or (scale.low, scale.high)
        if low < scale.low - slack or high > scale.high + slack:
            self._scales[field] = Scale.of_field(np.array([scale.low, scale.high, low, high]))
        if scene.fit != self._fit:  # the std shrinks as a campaign goes on
            self._fit, self._std_highs = scene.fit, {}
        reach = drawing.reach(scene.std) if (scene.std > 0).any() else 0.0
        if reach > self._std_highs.setdefault(field, 0.0):
            self._std_highs[field] = HEADROOM * reach
        caption = label(self._stage.layout.names[field], self._stage.units)
        if caption != self._caption:
            drawing.relabel(caption)
            self._caption = caption
        drawing.rescale(self._scales[field], Scale(0.0, self._std_highs[field] or 1.0, style.STD))
        drawing.show(scene)
        self.pane.elements = [drawing.pane]

    def _drawing_for(self, scene: Scene) -> "Images | Curves | Numbers":
        """It is made afresh for a slice across another axis, and for a domain that has moved out of view."""
        known = dict(self._stage.extents) | {axis.name: axis for axis in self._window}
        axes = [_grown(known.get(axis.name, axis), axis) for axis in window([scene.form, scene.nearest_form])]
        if self._drawing is None or axes != self._window:
            kind = (Numbers, Curves, Images)[len(axes)]
            self._drawing, self._window, self._caption = kind(self._stage, self._source, *axes), axes, ""
        return self._drawing


class Images:
    def __init__(self, stage: Stage, source: ColumnDataSource, x: Extent, y: Extent) -> None:
        self._source, self._x, self._y, aspect = source, x, y, aspect_of(x, y, stage.units)
        self._mappers = [
            LinearColorMapper(palette=_palette(name), low=0, high=1, nan_color="white")
            for name in (style.SEQUENTIAL, style.STD)
        ]
        left = AXIS_ROOM + tick_room(y.low, y.high)
        right = BAR_ROOM + _value_room(stage)
        ranges = {"x_range": Range1d(start=x.low, end=x.high), "y_range": Range1d(start=y.low, end=y.high)}
        # The window alone sizes a plot, so that the longer labels of a zoom cannot push one out of its row.
        height = f"calc((100cqw - {left + right}px) * {aspect} + {ABOVE + BELOW}px)"
        most = LONGEST / max(aspect, 1)
        least = min(most, 130 if aspect > 0.5 else 260)
        self._figures = []
        for name, title in TITLES.items():
            plot = _figure(label(x.name, stage.units), title, height, least, **ranges)
            plot.update(
                min_border_left=left, min_border_right=right, min_border_top=ABOVE, min_border_bottom=BELOW
            )
            plot.yaxis.axis_label = PlainText(text=label(y.name, stage.units))
            mapper = self._mappers[name == "std"]
            place = {part: f"{name}_{part}" for part in PLACE}
            plot.image(name, color_mapper=mapper, source=self._source, **place)
            plot.add_tools(hover_tool("$x", "$y", f"@{name}"))
            plot.add_layout(
                ColorBar(color_mapper=mapper, width=12, padding=4, formatter=tick_formatter()), "right"
            )
            plot.add_layout(Title(text=PlainText(text=" "), text_font_style="normal", standoff=4), "above")
            self._figures.append(plot)
        self.pane = _grid(self._figures, left + right + least, len(TITLES) * (left + right + most))

    def reach(self, std: np.ndarray) -> float:
        return Scale.of_std(std).high

    def rescale(self, *scales: Scale) -> None:
        for mapper, scale in zip(self._mappers, scales, strict=True):
            mapper.update(low=scale.low, high=scale.high)
            if mapper.palette != _palette(scale.colours):  # Bokeh takes 10 ms to check one
                mapper.palette = _palette(scale.colours)
        place = [_tip(self._x.name, "$x", self._x), _tip(self._y.name, "$y", self._y)]
        for name, plot in zip(TITLES, self._figures, strict=True):
            plot.hover.tooltips = [*place, _tip("value", f"@{name}", scales[name == "std"])]

    def relabel(self, caption: str) -> None:
        for plot in self._figures:
            plot.above[0].text = PlainText(text=caption)

    def show(self, scene: Scene) -> None:
        data: dict[str, Any] = {}
        for name in TITLES:
            x, y = (scene.nearest_form if name == "nearest" else scene.form).axes
            place = zip(PLACE, (x.low, y.low, x.high - x.low, y.high - y.low), strict=True)
            data |= {name: [getattr(scene, name)]} | {f"{name}_{part}": [value] for part, value in place}
        self._source.data = data


class Curves:
    def __init__(self, stage: Stage, source: ColumnDataSource, across: Extent) -> None:
        self._source, self._across, self._band = source, across, ColumnDataSource()
        x_range = Range1d(start=across.low, end=across.high)
        self._ranges = Range1d(), Range1d()
        self._figures = fields, std = [
            _figure(
                label(across.name, stage.units), title, f"{height}px", 600, x_range=x_range, y_range=y_range
            )
            for title, height, y_range in zip(
                ("Predicted, and the nearest run", TITLES["std"]), (390, 210), self._ranges, strict=True
            )
        ]
        fields.patch(
            "x",
            "y",
            source=self._band,
            color=style.SKY,
            alpha=0.35,
            line_color=None,
            legend_label="90% interval",
        )
        mean = fields.line(
            "x", "predicted", source=source, color=style.BLUE, width=2, legend_label=TITLES["predicted"]
        )
        fields.line(
            "nearest_x",
            "nearest",
            source=source,
            color=style.ORANGE,
            width=2,
            dash="dashed",
            legend_label=TITLES["nearest"],
        )
        fields.legend.update(location="top_right", background_fill_alpha=0.7, border_line_color=None)
        fields.min_border_left = std.min_border_left = AXIS_ROOM + _value_room(stage)  # to line them up
        std.yaxis.ticker.desired_num_ticks = 3
        width = std.line("x", "std", source=source, color=style.INK, width=1.5)
        for plot, line in ((fields, mean), (std, width)):
            plot.add_tools(hover_tool("@x", *(f"@{name}" for name in TITLES)))
            plot.hover.update(mode="vline", renderers=[line], line_policy="nearest")
        self.pane = _grid(self._figures, 860, 860)

    def reach(self, std: np.ndarray) -> float:
        return float(np.nanmax(std))

    def rescale(self, *scales: Scale) -> None:
        for span, scale in zip(self._ranges, scales, strict=True):
            margin = 0.06 * (scale.high - scale.low)
            start, end = scale.low - margin, scale.high + margin
            if (span.reset_start, span.reset_end) != (start, end):  # otherwise the user's zoom stands
                span.update(start=start, end=end, reset_start=start, reset_end=end)
        values = [_tip(name, f"@{name}", scales[name == "std"]) for name in TITLES]
        for plot in self._figures:
            plot.hover.tooltips = [_tip(self._across.name, "@x", self._across), *values]

    def relabel(self, caption: str) -> None:
        for plot in self._figures:
            plot.yaxis.axis_label = PlainText(text=caption)

    def show(self, scene: Scene) -> None:
        assert isinstance(scene.form, Curve) and isinstance(scene.nearest_form, Curve)
        whole = {name: getattr(scene, name) for name in TITLES} | {
            "x": scene.form.places,
            "nearest_x": scene.nearest_form.places,
        }
        kept = spread(len(scene.predicted), MOST_POINTS)
        self._source.data = curves = {name: values[kept] for name, values in whole.items()}
        self._band.data = _outline(curves["x"], curves["predicted"], INTERVAL * curves["std"].astype(float))


class Numbers:
    """The prediction with its interval, beside the nearest run. Each is written under its dot."""

    def __init__(self, stage: Stage, source: ColumnDataSource) -> None:
        self._source = source
        ranges = {"x_range": Range1d(start=-0.5, end=1.5), "y_range": Range1d()}
        self._figure = plot = _figure("", "Predicted, and the nearest run", "390px", 600, **ranges)
        plot.segment(0, "low", 0, "high", source=source, color=style.SKY, width=8)
        plot.scatter(0, "predicted", source=source, color=style.BLUE, size=10)
        plot.scatter(1, "nearest", source=source, color=style.ORANGE, size=10)
        plot.xaxis.update(ticker=[0, 1], major_label_text_font_size="14px")
        plot.update(min_border_left=AXIS_ROOM + _value_room(stage), min_border_bottom=BELOW)
        self.pane = _grid([plot], 560, 560)

    def reach(self, std: np.ndarray) -> float:
        return float(std[0])

    def rescale(self, scale: Scale, std: Scale) -> None:
        margin = 0.06 * (scale.high - scale.low) + INTERVAL * std.high
        self._figure.y_range.update(start=scale.low - margin, end=scale.high + margin)

    def relabel(self, caption: str) -> None:
        self._figure.yaxis.axis_label = PlainText(text=caption)

    def show(self, scene: Scene) -> None:
        mean, std, nearest = (getattr(scene, name).item() for name in TITLES)
        ends = {"low": [mean - INTERVAL * std], "high": [mean + INTERVAL * std]}
        self._source.data = {name: getattr(scene, name) for name in TITLES} | ends
        texts = (
            f"Predicted: {describe_number(mean, std)}",
            f"Nearest run: {describe_number(nearest, None, [mean])}",
        )
        self._figure.xaxis.major_label_overrides = dict(enumerate(texts))


def _grown(axis: Extent, needed: Extent) -> Extent:
    margin = GROWTH * (needed.high - needed.low)
    low = needed.low - margin if needed.low < axis.low else axis.low
    return Extent(axis.name, low, needed.high + margin if needed.high > axis.high else axis.high)


def _outline(x: np.ndarray, mean: np.ndarray, half: np.ndarray) -> dict[str, Any]:
    """Of a band, with NaN between its pieces. Bokeh's own would bridge a hole."""
    pieces = [np.empty((2, 0))]
    for run in np.ma.clump_unmasked(np.ma.masked_invalid(mean + half)):
        lower, upper = np.array([x[run], mean[run] - half[run]]), np.array([x[run], mean[run] + half[run]])
        pieces += [lower, upper[:, ::-1], np.full((2, 1), np.nan)]
    return dict(zip("xy", np.hstack(pieces), strict=True))


def _figure(x_label: str, title: str, height: str, least_width: float, **ranges: Any) -> Any:
    """As wide as its place in `_grid`. The `height` is CSS."""
    tools = "pan,box_zoom,wheel_zoom,reset,save"
    plot: Any = figure(title=title, tools=tools, toolbar_location="below", **ranges)
    plot.update(sizing_mode="stretch_both", styles={"width": "100%", "height": height})
    room = tick_room(plot.x_range.start, plot.x_range.end)
    plot.xaxis.ticker.desired_num_ticks = min(max(int(least_width / room), 2), 6)
    plot.toolbar.update(logo=None, autohide=True)
    plot.xaxis.axis_label = PlainText(text=x_label)  # a bare string with $$ would be TeX
    plot.axis.axis_label_text_font_style, plot.axis.minor_tick_line_color = "normal", None
    plot.axis.formatter = tick_formatter()
    plot.grid.visible = False
    return plot


def _grid(plots: list, least_column: float, most_across: float) -> Pane:
    cell = ":host { display: block; container-type: inline-size }"
    cells: list = [Pane(elements=[plot], stylesheets=[cell]) for plot in plots]
    columns = f"repeat(auto-fill, minmax(min({least_column}px, 100%), 1fr))"
    css = f":host {{ display: grid; grid-template-columns: {columns}; max-width: {most_across}px }}"
    return Pane(elements=cells, stylesheets=[css])


def _value_room(stage: Stage) -> int:
    """For any field's tick labels, since Bokeh makes no room when a colour bar's labels change."""
    return max(STD_ROOM, *(tick_room(scale.low, scale.high) for scale in stage.scales))


def _tip(title: str, field: str, span: Scale | Extent) -> tuple[str, str]:
    return title, f"{field}{{{digits([span.low, span.high])}}}"


@cache
def _palette(name: str) -> list[str]:
    return [to_hex(colour) for colour in colormaps[name](np.linspace(0, 1, 256))]
