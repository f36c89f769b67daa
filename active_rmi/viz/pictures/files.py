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

from active_rmi.data.fields import Fields, Prediction
from active_rmi.data.space import Params
from active_rmi.errors import InputError
from active_rmi.io.atomic import publishing
from active_rmi.viz.pictures.formats import check_picture, chosen_fields, is_animation, usual_times
from active_rmi.viz.pictures.panels import Panels, drawing
from active_rmi.viz.pictures.style import (
    BLUE,
    INK,
    STD,
    Scale,
    describe_point,
    describe_times,
    label,
    percent,
)

STILL_DPI = 130
ANIMATION_COLUMNS = 4
FRAME_MS, LAST_FRAME_MS = 80, 1000
LETTERS_PER_INCH = 11
GIF_COLOURS, INK_SHADES = 256, 16


@dataclass(frozen=True)
class Series:
    """One field, or its standard deviation, at the times to be drawn."""

    caption: str
    frames: np.ndarray  # (times, ny, nx)
    scale: Scale


def write_picture(
    target: Path | str,
    run: Fields,
    *,
    units: Mapping[str, str] | None = None,
    params: Params | None = None,
    times: Sequence[float] | None = None,
    fields: Sequence[str] | None = None,
) -> Path:
    """Draw a run in a .png, .pdf or .svg, or animate it in a .gif. A prediction shows its `std` too.

    By default every field is drawn, at times spread over the run. `params` head a simulated run.
    """
    file, units = Path(target).expanduser(), units or {}
    check_picture(file, times)
    if not file.parent.is_dir():
        raise InputError(f"Cannot write {file}: make the folder {file.parent} first.")
    times = usual_times(file, run.layout) if times is None else times
    groups = list(_series(run, chosen_fields(fields, run.layout.names), times, units))
    moments = describe_times(times, units)
    with drawing(), publishing(file) as draft:
        if is_animation(file):
            columns = math.ceil(len(groups) / math.ceil(len(groups) / ANIMATION_COLUMNS))
            panels = Panels(
                run.layout, units, len(groups[0]) * math.ceil(len(groups) / columns), columns, columns
            )
            _animate(panels, groups, moments, _heading(panels, run, params, units), draft)
        else:
            rows = [series for group in groups for series in group]
            panels = Panels(run.layout, units, len(rows), len(moments))
            for axes, series in zip(panels.axes, rows, strict=True):
                panels.show(axes, list(series.frames), series.scale, series.caption)
            for axes, moment in zip(panels.axes[0], moments, strict=True):
                axes.set_title(moment)
            panels.figure.suptitle(_heading(panels, run, params, units))
            panels.figure.savefig(draft, format=file.suffix[1:].lower(), dpi=STILL_DPI)
    return file


def _series(
    run: Fields, names: list[str], times: Sequence[float], units: Mapping[str, str]
) -> Iterator[list[Series]]:
    order = np.unique(run.layout.t, return_index=True)[1]  # a prediction's times are in the user's order
    stencil = run.layout.at(order).time_stencil(times)
    stencil = replace(stencil, below=order[stencil.below], above=order[stencil.above])
    for name in names:
        index = run.layout.names.index(name)
        values = stencil.apply(run.values[:, index], axis=0)
        group = [Series(label(name, units), values, Scale.of_field(values))]
        if isinstance(run, Prediction):
            std = stencil.apply(run.std[:, index], axis=0)
            whole = Scale(0.0, float(std.max()) or 1.0, STD)  # a curve cannot saturate
            scale = whole if "y" not in run.layout.domain.axes else Scale.of_std(std)
            group.append(Series(f"std of {label(name, units)}", std, scale))
        yield group


def _heading(panels: Panels, run: Fields, params: Params | None, units: Mapping[str, str]) -> str:
    if isinstance(run, Prediction):
        lines = [
            f"Predicted at {describe_point(run.params, units)}",
            f"Estimated error of the whole run: {percent(run.estimated_error)} of the range",
            *run.warnings,
        ]
    else:
        lines = [f"Simulated at {describe_point(params, units)}"] if params else []
    width = int(LETTERS_PER_INCH * panels.figure.get_figwidth())
    return "\n".join(textwrap.fill(line, width) for line in lines)


def _animate(
    panels: Panels, groups: list[list[Series]], moments: list[str], heading: str, file: Path
) -> None:
    """Axes and labels are drawn once, since they take ten times as long as the fields."""
    depth, columns = len(groups[0]), panels.axes.shape[1]
    moving = []
    for position, group in enumerate(groups):
        band, column = divmod(position, columns)
        for row, series in enumerate(group, start=band * depth):
            # Shown at its greatest, so that the colour bar says whether any frame saturates it.
            frame = series.frames.max(axis=0)
            (redraw,) = panels.show([panels.axes[row, column]], [frame], series.scale, series.caption)
            redraw(frame).set_visible(False)
            moving.append((redraw, series.frames))
    for axes in panels.axes.flat:
        axes.set_visible(axes.has_data())
    figure, canvas = panels.figure, FigureCanvasAgg(panels.figure)
    figure.suptitle(heading)
    clock = figure.supxlabel(moments[0], fontsize="large", alpha=0.0)
    canvas.draw()
    background, images = canvas.copy_from_bbox(figure.bbox), list[Image.Image]()
    palette = _palette(panels)
    for step, moment in enumerate(moments):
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
