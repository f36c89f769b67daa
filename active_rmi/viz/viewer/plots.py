"""The predicted field, its uncertainty and the nearest run: as images, or as curves."""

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

from active_rmi.viz.pictures import style
from active_rmi.viz.pictures.style import Raster, Scale, digits, label
from active_rmi.viz.viewer.numbers import LETTER, hover_tool, tick_formatter, tick_room
from active_rmi.viz.viewer.scenes import Scene, Stage

MOST_PIXELS = 512
# In pixels on the screen:
LONGEST = 480  # side of an image
AXIS_ROOM, BAR_ROOM = 36, 32  # beside their tick labels
STD_ROOM = LETTER * len("1.5e-24")
ABOVE, BELOW = 52, 80
INTERVAL = 1.645  # standard deviations to each side, for 90%
HEADROOM = 1.25  # so that a scale of uncertainty seldom has to grow
TITLES = {"predicted": "Predicted", "std": "Uncertainty (std)", "nearest": "Nearest simulated run"}


class Plots:
    """Scales stay as they are while the sliders move, but grow where they must.

    Each kind of grid has its own drawing, with a `pane`, `reach`, `rescale`, `relabel` and `show`.
    """

    def __init__(self, stage: Stage) -> None:
        self._stage, self._scales = stage, list(stage.scales)
        self._fit, self._std_highs = 0, dict[int, float]()
        self._drawing = Curves(stage) if "y" not in stage.layout.domain.axes else Images(stage)
        self._caption = ""
        self.pane = self._drawing.pane

    def show(self, scene: Scene) -> None:
        field, scale = scene.field, self._scales[scene.field]
        slack = 0.05 * (scale.high - scale.low)
        low = min(float(scene.predicted.min()), float(scene.nearest.min()))
        high = max(float(scene.predicted.max()), float(scene.nearest.max()))
        if low < scale.low - slack or high > scale.high + slack:
            self._scales[field] = Scale.of_field(np.array([scale.low, scale.high, low, high]))
        if scene.fit != self._fit:  # the std shrinks as a campaign goes on
            self._fit, self._std_highs = scene.fit, {}
        reach = self._drawing.reach(scene.std)
        if reach > self._std_highs.setdefault(field, 0.0):
            self._std_highs[field] = HEADROOM * reach
        caption = label(self._stage.layout.names[field], self._stage.units)
        if caption != self._caption:
            self._drawing.relabel(caption)
            self._caption = caption
        self._drawing.rescale(self._scales[field], Scale(0.0, self._std_highs[field] or 1.0, style.STD))
        self._drawing.show(scene)


class Images:
    def __init__(self, stage: Stage) -> None:
        self._raster = raster = Raster.over(stage.layout, stage.units, MOST_PIXELS)
        self._source = ColumnDataSource({name: [] for name in TITLES}, name="scene")
        self._mappers = [
            LinearColorMapper(palette=_palette(name), low=0, high=1) for name in (style.SEQUENTIAL, style.STD)
        ]
        left = AXIS_ROOM + tick_room(raster.y.low, raster.y.high)
        right = BAR_ROOM + _value_room(stage)
        ranges = {
            "x_range": Range1d(start=raster.x.low, end=raster.x.high),
            "y_range": Range1d(start=raster.y.low, end=raster.y.high),
        }
        place = {
            "x": raster.x.low,
            "y": raster.y.low,
            "dw": raster.x.high - raster.x.low,
            "dh": raster.y.high - raster.y.low,
        }
        # The window alone sizes a plot, so that the longer labels of a zoom cannot push one out of its row.
        height = f"calc((100cqw - {left + right}px) * {raster.aspect} + {ABOVE + BELOW}px)"
        most = LONGEST / max(raster.aspect, 1)
        least = min(most, 130 if raster.aspect > 0.5 else 260)
        self._figures = []
        for name, title in TITLES.items():
            plot = _figure(stage, title, height, least, **ranges)
            plot.update(
                min_border_left=left, min_border_right=right, min_border_top=ABOVE, min_border_bottom=BELOW
            )
            plot.yaxis.axis_label = PlainText(text=label("y", stage.units))
            mapper = self._mappers[name == "std"]
            plot.image(name, color_mapper=mapper, source=self._source, **place)
            plot.add_tools(hover_tool("$x", "$y", f"@{name}"))
            plot.add_layout(
                ColorBar(color_mapper=mapper, width=12, padding=4, formatter=tick_formatter()), "right"
            )
            plot.add_layout(Title(text=PlainText(text=" "), text_font_style="normal", standoff=4), "above")
            self._figures.append(plot)
        self.pane = _grid(self._figures, left + right + least, len(TITLES) * (left + right + most))

    def reach(self, std: np.ndarray) -> float:
        return Scale.of_std(std).high if std.any() else 0.0

    def rescale(self, *scales: Scale) -> None:
        for mapper, scale in zip(self._mappers, scales, strict=True):
            mapper.update(low=scale.low, high=scale.high)
            if mapper.palette != _palette(scale.colours):  # Bokeh takes 10 ms to check one
                mapper.palette = _palette(scale.colours)
        place = [_tip("x", "$x", self._raster.x), _tip("y", "$y", self._raster.y)]
        for name, plot in zip(TITLES, self._figures, strict=True):
            plot.hover.tooltips = [*place, _tip("value", f"@{name}", scales[name == "std"])]

    def relabel(self, caption: str) -> None:
        for plot in self._figures:
            plot.above[0].text = PlainText(text=caption)

    def show(self, scene: Scene) -> None:
        self._source.data = {name: [self._raster.image(getattr(scene, name))] for name in TITLES}


class Curves:
    def __init__(self, stage: Stage) -> None:
        self._x = stage.layout.domain.axes["x"]
        self._source = source = ColumnDataSource(
            {name: [] for name in ("x", "low", "high", *TITLES)}, name="scene"
        )
        self._across = across = style.Pixels.over(self._x, 1)
        x_range = Range1d(start=across.low, end=across.high)
        self._ranges = Range1d(), Range1d()
        self._figures = fields, std = [
            _figure(stage, title, f"{height}px", 600, x_range=x_range, y_range=y_range)
            for title, height, y_range in zip(
                ("Predicted, and the nearest run", TITLES["std"]), (390, 210), self._ranges, strict=True
            )
        ]
        fields.varea(
            "x", "low", "high", source=source, color=style.SKY, alpha=0.35, legend_label="90% interval"
        )
        mean = fields.line(
            "x", "predicted", source=source, color=style.BLUE, width=2, legend_label=TITLES["predicted"]
        )
        fields.line(
            "x",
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
        spread = std.line("x", "std", source=source, color=style.INK, width=1.5)
        for plot, line in ((fields, mean), (std, spread)):
            plot.add_tools(hover_tool("@x", *(f"@{name}" for name in TITLES)))
            plot.hover.update(mode="vline", renderers=[line], line_policy="nearest")
        self.pane = _grid(self._figures, 860, 860)

    def reach(self, std: np.ndarray) -> float:
        return float(std.max())

    def rescale(self, *scales: Scale) -> None:
        for span, scale in zip(self._ranges, scales, strict=True):
            margin = 0.06 * (scale.high - scale.low)
            start, end = scale.low - margin, scale.high + margin
            if (span.reset_start, span.reset_end) != (start, end):  # otherwise the user's zoom stands
                span.update(start=start, end=end, reset_start=start, reset_end=end)
        values = [_tip(name, f"@{name}", scales[name == "std"]) for name in TITLES]
        for plot in self._figures:
            plot.hover.tooltips = [_tip("x", "@x", self._across), *values]

    def relabel(self, caption: str) -> None:
        for plot in self._figures:
            plot.yaxis.axis_label = PlainText(text=caption)

    def show(self, scene: Scene) -> None:
        curves = {name: getattr(scene, name)[0] for name in TITLES}
        mean, half = curves["predicted"].astype(float), INTERVAL * curves["std"]
        self._source.data = curves | {"x": self._x, "low": mean - half, "high": mean + half}


def _figure(stage: Stage, title: str, height: str, least_width: float, **ranges: Any) -> Any:
    """As wide as its place in `_grid`. The `height` is CSS."""
    tools = "pan,box_zoom,wheel_zoom,reset,save"
    plot: Any = figure(title=title, tools=tools, toolbar_location="below", **ranges)
    plot.update(sizing_mode="stretch_both", styles={"width": "100%", "height": height})
    room = tick_room(plot.x_range.start, plot.x_range.end)
    plot.xaxis.ticker.desired_num_ticks = min(max(int(least_width / room), 2), 6)
    plot.toolbar.update(logo=None, autohide=True)
    plot.xaxis.axis_label = PlainText(text=label("x", stage.units))  # a bare string with $$ would be TeX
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


def _tip(title: str, field: str, span: Scale | style.Pixels) -> tuple[str, str]:
    return title, f"{field}{{{digits([span.low, span.high])}}}"


@cache
def _palette(name: str) -> list[str]:
    return [to_hex(colour) for colour in colormaps[name](np.linspace(0, 1, 256))]
