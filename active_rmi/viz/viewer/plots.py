"""The predicted field, its uncertainty and the nearest run: as images, or as curves."""

from functools import cache
from typing import Any

import numpy as np
from bokeh.models import (
    ColumnDataSource,
    HoverTool,
    LinearColorMapper,
    PlainText,
    PrintfTickFormatter,
    Range1d,
)
from bokeh.models.annotations.labels import Title
from bokeh.models.annotations.legends import ColorBar
from bokeh.plotting import figure
from matplotlib import colormaps
from matplotlib.colors import to_hex

from active_rmi.viz.pictures import style
from active_rmi.viz.pictures.style import Raster, Scale, label
from active_rmi.viz.viewer.scenes import Scene, Stage

MOST_PIXELS = 512
LONGEST, AREA = 410, 300**2  # of an image on the screen, in pixels
BAR_ROOM = 75
TICKS = "%.8g"
INTERVAL = 1.645  # standard deviations to each side, for 90%
HEADROOM = 1.25  # so that a scale of uncertainty seldom has to grow
TITLES = {"predicted": "Predicted", "std": "Uncertainty (std)", "nearest": "Nearest simulated run"}


class Plots:
    """Scales stay as they are while the sliders move, but grow where they must."""

    def __init__(self, stage: Stage) -> None:
        self._stage, self._scales = stage, list(stage.scales)
        self._std_highs = [0.0] * len(stage.scales)
        self._drawing = Curves(stage) if stage.layout.y is None else Images(stage)
        self._caption = ""
        self.figures = self._drawing.figures

    def show(self, scene: Scene) -> None:
        field, scale = scene.field, self._scales[scene.field]
        slack = 0.05 * (scale.high - scale.low)
        low, high = (
            min(scene.predicted.min(), scene.nearest.min()),
            max(scene.predicted.max(), scene.nearest.max()),
        )
        if low < scale.low - slack or high > scale.high + slack:
            self._scales[field] = Scale.of_field(np.array([scale.low, scale.high, low, high]))
        reach = self._drawing.reach(scene.std)
        if reach > self._std_highs[field]:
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
        width, height = (min(round((AREA * raster.aspect**power) ** 0.5), LONGEST) for power in (-1, 1))
        width, height = min(width, round(height / raster.aspect)), min(height, round(width * raster.aspect))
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
        self.figures = []
        for name, title in TITLES.items():
            plot = _figure(stage, title, width, height, **ranges)
            plot.yaxis.axis_label = PlainText(text=label("y", stage.units))
            mapper = self._mappers[name == "std"]
            plot.image(name, color_mapper=mapper, source=self._source, **place)
            plot.add_tools(HoverTool(tooltips=[("x", "$x"), ("y", "$y"), ("value", f"@{name}")]))
            # Bokeh makes no room when a colour bar's labels change, so it is set aside at once.
            plot.min_border_right = BAR_ROOM
            plot.add_layout(
                ColorBar(
                    color_mapper=mapper, width=12, padding=4, formatter=PrintfTickFormatter(format=TICKS)
                ),
                "right",
            )
            plot.add_layout(Title(text=PlainText(text=" "), text_font_style="normal", standoff=4), "above")
            self.figures.append(plot)

    def reach(self, std: np.ndarray) -> float:
        return Scale.of_std(std).high if std.any() else 0.0

    def rescale(self, *scales: Scale) -> None:
        for mapper, scale in zip(self._mappers, scales, strict=True):
            mapper.update(low=scale.low, high=scale.high)
            if mapper.palette != _palette(scale.colours):  # Bokeh takes 10 ms to check one
                mapper.palette = _palette(scale.colours)

    def relabel(self, caption: str) -> None:
        for plot in self.figures:
            plot.above[0].text = PlainText(text=caption)

    def show(self, scene: Scene) -> None:
        self._source.data = {name: [self._raster.image(getattr(scene, name))] for name in TITLES}


class Curves:
    def __init__(self, stage: Stage) -> None:
        self._x = stage.layout.x
        self._source = source = ColumnDataSource(
            {name: [] for name in ("x", "low", "high", *TITLES)}, name="scene"
        )
        across = style.Pixels.over(self._x, 1)
        x_range = Range1d(start=across.low, end=across.high)
        self._ranges = Range1d(), Range1d()
        self.figures = fields, std = [
            _figure(stage, title, 760, height, x_range=x_range, y_range=y_range)
            for title, height, y_range in zip(
                ("Predicted, and the nearest run", TITLES["std"]), (290, 110), self._ranges, strict=True
            )
        ]
        fields.varea(
            "x", "low", "high", source=source, color=style.SKY, alpha=0.35, legend_label="90% interval"
        )
        fields.line(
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
        fields.min_border_left = std.min_border_left = BAR_ROOM  # so that their x axes line up
        std.yaxis.ticker.desired_num_ticks = 3
        std.line("x", "std", source=source, color=style.INK, width=1.5)

    def reach(self, std: np.ndarray) -> float:
        return float(std.max())

    def rescale(self, *scales: Scale) -> None:
        for span, scale in zip(self._ranges, scales, strict=True):
            margin = 0.06 * (scale.high - scale.low)
            start, end = scale.low - margin, scale.high + margin
            if (span.reset_start, span.reset_end) != (start, end):  # otherwise the user's zoom stands
                span.update(start=start, end=end, reset_start=start, reset_end=end)

    def relabel(self, caption: str) -> None:
        for plot in self.figures:
            plot.yaxis.axis_label = PlainText(text=caption)

    def show(self, scene: Scene) -> None:
        curves = {name: getattr(scene, name)[0] for name in TITLES}
        mean, half = curves["predicted"], INTERVAL * curves["std"]
        self._source.data = curves | {"x": self._x, "low": mean - half, "high": mean + half}


def _figure(stage: Stage, title: str, width: int, height: int, **ranges: Any) -> Any:
    tools = "pan,box_zoom,wheel_zoom,reset,save"
    plot: Any = figure(
        title=title, frame_width=width, frame_height=height, tools=tools, toolbar_location="below", **ranges
    )
    plot.toolbar.update(logo=None, autohide=True)
    plot.xaxis.axis_label = PlainText(text=label("x", stage.units))  # a bare string with $$ would be TeX
    plot.axis.axis_label_text_font_style, plot.axis.minor_tick_line_color = "normal", None
    plot.axis.formatter = PrintfTickFormatter(format=TICKS)
    plot.grid.visible = False
    return plot


@cache
def _palette(name: str) -> list[str]:
    return [to_hex(colour) for colour in colormaps[name](np.linspace(0, 1, 256))]
