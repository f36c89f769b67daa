"""A simulated or predicted run as a picture or an animation."""

import math
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import LinearSegmentedColormap
from PIL import Image

from active_rmi.data.fields import Fields, Layout, Prediction
from active_rmi.data.fills import find_fill, without_fills
from active_rmi.data.space import Params
from active_rmi.errors import InputError
from active_rmi.io.atomic import publishing
from active_rmi.viz.forms import Curve, Form, Number, Raster, chosen_slice, form_of, is_trace
from active_rmi.viz.pictures.formats import (
    USUAL_FRAMES,
    check_picture,
    chosen_fields,
    is_animation,
    usual_times,
)
from active_rmi.viz.pictures.panels import MOST_PIXELS, Panels, Redraw, drawing
from active_rmi.viz.pictures.style import (
    BLUE,
    INK,
    STD,
    Scale,
    describe_point,
    describe_slice,
    describe_times,
    label,
    percent,
    spread,
    value_range,
    with_components,
)

STILL_DPI = 130
TILE_COLUMNS = 4
FRAME_MS, LAST_FRAME_MS = 80, 1000
LETTERS_PER_INCH = 11
GIF_COLOURS, INK_SHADES = 256, 16


@dataclass(frozen=True)
class Series:
    """One field, or its standard deviation, at the times to be drawn."""

    caption: str
    frames: np.ndarray  # (times, cells)
    scale: Scale
    std: np.ndarray | None = None  # where there is no space, it is drawn around the field


def write_picture(
    target: Path | str,
    run: Fields,
    *,
    units: Mapping[str, str] | None = None,
    params: Params | None = None,
    times: Sequence[float] | None = None,
    fields: Sequence[str] | None = None,
    slice: str | Mapping[str, float] | None = None,
) -> Path:
    """Draw a run, and return the file's path. A prediction shows its `std` too.

    Args:
        target: A .png, .pdf or .svg file for a picture, or a .gif for an animation.
        run: What `simulate` or `Campaign.predict` returned.
        units: By the name of a field, vector, axis or parameter, as in `Campaign.config.units`.
        params: The point of a simulated run, for the heading.
        times: Any within the run. By default some that are spread over it, and for a trace all.
        fields: Names of fields, or of vectors for all their components. By default every field.
        slice: Where to cut three dimensions, as {"z": 0.4} or "z=0.4". By default, or with an axis alone,
            through the middle. A surface is seen from that position, and by default whole.
    """
    file, units = Path(target).expanduser(), with_components(units or {}, run.layout)
    check_picture(file, times)
    if not file.parent.is_dir():
        raise InputError(f"Cannot write {file}: make the folder {file.parent} first.")
    layout = replace(run.layout, t=np.array(usual_times(file, run.layout) if times is None else times, float))
    if is_trace(layout):
        layout = replace(layout, t=np.unique(layout.t))
    form = form_of(layout, MOST_PIXELS, chosen_slice(slice, layout.domain))
    groups = list(_series(run, chosen_fields(fields, layout), layout, form, units))
    moments = [""] if layout.steady else describe_times(layout.t, units)
    with drawing(), publishing(file) as draft:
        if is_animation(file) or layout.steady or not layout.domain.shape:
            columns = math.ceil(len(groups) / math.ceil(len(groups) / TILE_COLUMNS))
            panels = Panels(
                [form], units, len(groups[0]) * math.ceil(len(groups) / columns), columns, columns
            )
            moving = list(_tile(panels, groups, layout, form))
            panels.drop_empty()
            if isinstance(form, Number) and not is_animation(file):
                panels.figure.supxlabel(moments[0])
        else:
            rows = [series for group in groups for series in group]
            panels = Panels([form], units, len(rows), len(moments))
            for axes, series in zip(panels.axes, rows, strict=True):
                panels.show(axes, [(form, frame) for frame in series.frames], series.scale, series.caption)
            for axes, moment in zip(panels.axes[0], moments, strict=True):
                axes.set_title(moment)
        panels.figure.suptitle(_heading(panels, run, form, params, units))
        if is_animation(file):
            steps = spread(len(moments), USUAL_FRAMES if times is None else len(moments))
            _animate(panels, moving, {step: moments[step] for step in steps}, draft)
        else:
            panels.figure.savefig(draft, format=file.suffix[1:].lower(), dpi=STILL_DPI)
    return file


def _series(
    run: Fields, names: list[str], layout: Layout, form: Form, units: Mapping[str, str]
) -> Iterator[list[Series]]:
    order = np.unique(run.layout.t, return_index=True)[1]  # a prediction's times are in the user's order
    frames, stencil = run.layout.at(order).time_stencil(layout.t.tolist()).sources()
    for name in names:
        caption, place = label(name, units), (order[frames], run.layout.names.index(name))
        values = run.flat[place]
        values = stencil.apply(without_fills(values, find_fill(values)), axis=0)
        field = Series(
            caption, values, Scale.of_field(form.visible(values) if isinstance(form, Raster) else values)
        )
        if not isinstance(run, Prediction):
            yield [field]
            continue
        std = np.where(
            np.isnan(values), np.nan, stencil.apply(run.std.reshape(run.flat.shape)[place], axis=0)
        )
        if not layout.domain.shape:
            yield [replace(field, std=std)]
        elif isinstance(form, Raster):
            yield [field, Series(f"std of {caption}", std, Scale.of_std(form.visible(std)))]
        else:
            whole = Scale(0.0, max(value_range(std) or [0.0]) or 1.0, STD)  # a curve cannot saturate
            yield [field, Series(f"std of {caption}", std, whole)]


def _tile(
    panels: Panels, groups: list[list[Series]], layout: Layout, form: Form
) -> Iterator[tuple[Redraw, np.ndarray]]:
    """Gives each field one panel, above that of its std. Yields what an animation moves, and its frames."""
    for position, group in enumerate(groups):
        band, column = divmod(position, panels.axes.shape[1])
        for row, series in enumerate(group, start=band * len(group)):
            axes, values, std = panels.axes[row, column], series.frames, series.std
            if isinstance(form, Number):
                panels.numbers(axes, {"": values.item()}, None if std is None else std.item(), series.caption)
            elif isinstance(form, Curve) and is_trace(layout):
                redraw = panels.trace(
                    axes, form, values[:, 0], None if std is None else std[:, 0], series.caption
                )
                yield redraw, np.column_stack([layout.t, values])
            else:
                # Shown at its greatest, so that the colour bar says whether any frame saturates it.
                (redraw,) = panels.show(
                    [axes], [(form, np.fmax.reduce(values))], series.scale, series.caption
                )
                yield redraw, values


def _heading(panels: Panels, run: Fields, form: Form, params: Params | None, units: Mapping[str, str]) -> str:
    if isinstance(run, Prediction):
        lines = [
            f"Predicted at {describe_point(run.params, units)}",
            f"Estimated error of the whole run: {percent(run.estimated_error)} of the range",
            *run.warnings,
        ]
    else:
        lines = [f"Simulated at {describe_point(params, units)}"] if params else []
    width = int(LETTERS_PER_INCH * panels.figure.get_figwidth())
    return "\n".join(textwrap.fill(line, width) for line in [*lines, describe_slice(form, units)] if line)


def _animate(
    panels: Panels, moving: list[tuple[Redraw, np.ndarray]], moments: dict[int, str], file: Path
) -> None:
    """Axes and labels are drawn once, since they take ten times as long as the fields."""
    for redraw, frames in moving:
        redraw(frames[0]).set_visible(False)
    figure, canvas = panels.figure, FigureCanvasAgg(panels.figure)
    clock = figure.supxlabel(moments[0], fontsize="large", alpha=0.0)
    canvas.draw()
    background, images = canvas.copy_from_bbox(figure.bbox), list[Image.Image]()
    palette = _palette(panels)
    for step, moment in moments.items():
        canvas.restore_region(background)
        clock.set(text=moment, alpha=1.0)
        for artist in [clock, *(redraw(frames[step]) for redraw, frames in moving)]:
            artist.set_visible(True)
            figure.draw_artist(artist)
        image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
        images.append(image.quantize(palette=palette, dither=Image.Dither.NONE))
    durations = [FRAME_MS] * (len(images) - 1) + [LAST_FRAME_MS]
    images[0].save(file, "GIF", save_all=True, append_images=images[1:], duration=durations, loop=0)


def _palette(panels: Panels) -> Image.Image:
    """A GIF has few colours. Chosen by how often they occur, they would garble the colour bars."""
    ink, curve = (LinearSegmentedColormap.from_list("", ["white", colour]) for colour in (INK, BLUE))
    used = {image.cmap.name: image.cmap for axes in panels.axes.flat for image in axes.images}
    maps = list(used.values()) or [curve]
    shades = [(ink, INK_SHADES)] + [(each, (GIF_COLOURS - INK_SHADES) // len(maps)) for each in maps]
    colours = np.vstack([each(np.linspace(0, 1, count), bytes=True) for each, count in shades])
    palette = Image.new("P", (1, 1))
    palette.putpalette(colours[:, :3].tobytes())
    return palette
