"""A run as it was simulated, beside its prediction. Call this inside `drawing()`."""

import math
from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from active_rmi.data.fields import Fields
from active_rmi.viz.forms import Curve, Number, Raster, form_beside, form_of, is_trace, usual_slice
from active_rmi.viz.pictures import style
from active_rmi.viz.pictures.panels import MOST_PIXELS, Panels, wrapped
from active_rmi.viz.pictures.style import Scale, aspect_of, describe_slice, describe_times, label
from active_rmi.viz.report.charts import WIDTH

MOST_FIELDS = 8
NUMBER_COLUMNS = 3
STACKED_BELOW = 0.45  # a domain of a lower aspect would be a sliver if it were drawn three abreast
DIFFERENCE = "Predicted − simulated"

Pair = tuple[Fields, Fields]  # simulated, predicted


def comparison(simulated: Fields, predicted: Fields, ranges: np.ndarray, units: Mapping[str, str]) -> Figure:
    """Of the fields that the model misses most. Images are of the frame and the slice in which it does."""
    domain, pair = simulated.layout.domain, (simulated, predicted)
    misses = (
        np.nan_to_num(np.abs(predicted.flat - simulated.flat)) / np.where(ranges > 0, ranges, np.inf)[:, None]
    )
    means = misses @ domain.weights
    fields = np.sort(np.argsort(-means.sum(axis=0), kind="stable")[:MOST_FIELDS]).tolist()
    frame = int(means.sum(axis=1).argmax())
    worst = int(misses[frame, fields].max(axis=0).argmax())
    cuts = [usual_slice(run.layout.domain, through=worst) for run in pair]
    form = form_of(simulated.layout, MOST_PIXELS, cuts[0])
    match [form, form_beside(form, predicted.layout, MOST_PIXELS, cuts[1])]:
        case [Raster() as own, Raster() as other]:
            return _images(pair, (own, other), fields, frame, units)
        case [Curve() as own, Curve() as other]:
            return _curves(pair, (own, other), fields, units)
    return _numbers(pair, fields, units)


def _images(
    pair: Pair, forms: tuple[Raster, Raster], fields: list[int], frame: int, units: Mapping[str, str]
) -> Figure:
    """The difference is cell by cell, and is drawn where the simulated cells lie."""
    layout, own, titles = pair[0].layout, forms[0], ["Simulated", "Predicted", DIFFERENCE]
    if stacked := aspect_of(own.x, own.y, units) < STACKED_BELOW:
        panels = Panels(forms, units, len(fields) * len(titles), 1)
    else:
        panels = Panels(forms, units, len(fields), len(titles), scales=2, most_inches=WIDTH)
    for axes, field in zip(panels.axes.reshape(len(fields), -1).tolist(), fields, strict=True):
        if stacked or field == fields[0]:
            for panel, title in zip(axes, titles, strict=True):
                panel.set_title(title)
        truth, guess = (run.flat[frame, field] for run in pair)
        caption, miss = label(layout.names[field], units), guess - truth
        scale = Scale.of_field(own.visible(truth), forms[1].visible(guess))
        panels.show(axes[:2], [(own, truth), (forms[1], guess)], scale, caption)
        panels.show(axes[2:], [(own, miss)], Scale.of_difference(own.visible(miss)), caption)
    notes = ["" if layout.steady else describe_times(layout.t, units)[frame], describe_slice(own, units)]
    panels.figure.suptitle(". ".join(filter(None, notes)), fontsize="medium")
    return panels.figure


def _curves(pair: Pair, forms: tuple[Curve, Curve], fields: list[int], units: Mapping[str, str]) -> Figure:
    layout, (own, other) = pair[0].layout, forms
    panels = Panels(forms, units, len(fields), 2, scales=2, most_inches=WIDTH)
    for panel, title in zip(
        panels.axes[0], ["Simulated (solid) and predicted (dashed)", DIFFERENCE], strict=True
    ):
        panel.set_title(title)
    timed = not (layout.steady or is_trace(layout))
    times = describe_times(layout.t, units) if timed else [""]
    colours = [style.GREY, style.GREEN, style.ORANGE, style.BLUE] if timed else [style.BLUE]
    for axes, field in zip(panels.axes, fields, strict=True):
        truths, guesses = (run.flat[:, field].reshape(len(times), -1) for run in pair)
        for time, colour, truth, guess in zip(times, colours, truths, guesses, strict=False):
            axes[0].plot(own.places, own.sample(truth), color=colour, lw=3, alpha=0.45, label=time)
            axes[0].plot(other.places, other.sample(guess), "--", color=colour, lw=1.2)
            axes[1].plot(own.places, own.sample(guess - truth), color=colour, lw=1.2)
        for panel in axes:
            panel.set_ylabel(wrapped(label(layout.names[field], units)))
    if timed:
        panels.figure.legend(
            *panels.axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=2
        )
    return panels.figure


def _numbers(pair: Pair, fields: list[int], units: Mapping[str, str]) -> Figure:
    columns = min(len(fields), NUMBER_COLUMNS)
    panels = Panels([Number()], units, math.ceil(len(fields) / columns), columns, columns, WIDTH)
    for axes, field in zip(panels.axes.flat, fields, strict=False):
        truth, guess = (run.flat[0, field].item() for run in pair)
        panels.numbers(
            axes, {"Simulated": truth, "Predicted": guess}, None, label(pair[0].layout.names[field], units)
        )
    panels.drop_empty()
    return panels.figure
