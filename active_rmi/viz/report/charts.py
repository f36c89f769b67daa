"""The report's figures. Call them inside `drawing()`."""

import math
from collections.abc import Sequence
from itertools import combinations, cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from active_rmi.config import Config
from active_rmi.data.parameter import Categorical
from active_rmi.data.run import Run, State
from active_rmi.viz.pictures import style
from active_rmi.viz.pictures.panels import tick_bins, wrapped
from active_rmi.viz.pictures.style import label, plain
from active_rmi.viz.report.error_map import Section
from active_rmi.viz.report.findings import Findings

WIDTH = 9.0  # inches
ERROR_LABEL = "error (% of range)"
PAIRED_PARAMETERS = 4  # more have too many pairs, and are drawn against the order of the runs
MOST_PANELS, MOST_SCORES = 16, 3
CROWD = 300  # more markers than this are drawn as pixels, to keep the file small


def learning_curve(findings: Findings) -> Figure:
    figure = Figure(figsize=(WIDTH, 3.4))
    axes, curve, accuracy = figure.subplots(), findings.curve, findings.accuracy
    runs, now = [a.runs for a in curve], curve[-1].runs
    estimates = 100 * np.array([(a.space_error, a.error_bound or np.nan) for a in curve])
    axes.plot(runs, estimates[:, 0], "o-", color=style.BLUE, ms=4, label="Estimated over the whole space")
    axes.fill_between(runs, *estimates.T, color=style.BLUE, alpha=0.15, lw=0, label="Up to its 95% bound")
    axes.vlines(now, *estimates[-1], color=style.BLUE, alpha=0.3, lw=3)
    left_out = [100 * a.cross_validated_error for a in curve]
    axes.plot(runs, left_out, ".:", color=style.GREY, label="Measured on left-out runs")
    if findings.fresh:
        mean = 100 * findings.fresh.errors.mean()
        axes.plot(now, mean, "D", color=style.GREEN, mec="white", ms=8, label="Measured on fresh runs")
    if findings.forecast and not findings.forecast.stalled and (outlooks := findings.forecast.outlooks):
        ahead = [now, *(o.runs for o in outlooks)]
        factor = math.exp(accuracy.log_margin)
        start = accuracy.error, accuracy.error / factor, accuracy.error * factor
        middle, low, high = 100 * np.array([start, *((o.error, o.low, o.high) for o in outlooks)]).T
        axes.plot(ahead, middle, "--", color=style.ORANGE, label="Forecast, with its range")
        axes.fill_between(ahead, low, high, color=style.ORANGE, alpha=0.2, lw=0)
    axes.set(xscale="log", yscale="log", xlabel="completed runs", ylabel=f"mean {ERROR_LABEL}")
    if len(curve) == 1:
        axes.set_xlim(now / 2.1, now * 2.1)
    _plain_log_ticks(axes.xaxis)
    _plain_log_ticks(axes.yaxis)
    axes.grid(alpha=0.25)
    figure.legend(loc="outside right upper")
    return figure


def points(runs: Sequence[Run], config: Config) -> Figure:
    space = config.space
    names = space.free or space.names
    pairs: list[tuple[str | None, str]] = [(None, name) for name in names[:MOST_PANELS]]
    if 1 < len(names) <= PAIRED_PARAMETERS:
        pairs = list(combinations(names, 2))
    figure, grid = _grid(len(pairs))
    size = 26 if len(runs) <= 100 else 8
    for axes, (across, up) in zip(grid, pairs, strict=True):
        for name, (members, look) in _groups(runs).items():
            xs = _along(across, members, config) if across else [run.id for run in members]
            ys = _along(up, members, config)
            axes.scatter(xs, ys, size, label=name, clip_on=False, rasterized=len(runs) > CROWD, **look)
        _parameter_axis(axes, "y", up, config)
        if across:
            _parameter_axis(axes, "x", across, config)
        else:
            _run_axis(axes)
    figure.legend(grid[0].collections, list(_groups(runs)), loc="outside upper center", ncols=5)
    return figure


def scores(runs: Sequence[Run]) -> Figure | None:
    names = list(dict.fromkeys(name for run in runs for name in run.scores))[:MOST_SCORES]
    if not names:
        return None
    figure, grid = _grid(len(names), height=2.2)
    for axes, name in zip(grid, names, strict=True):
        factor, caption = (100, f"estimated {ERROR_LABEL}") if name == "estimated_error" else (1, plain(name))
        for members, look in _groups(runs).values():
            if scored := [run for run in members if name in run.scores]:
                values = [factor * run.scores[name] for run in scored]
                axes.scatter([run.id for run in scored], values, 14, rasterized=len(runs) > CROWD, **look)
        axes.set_ylabel(caption)
        _run_axis(axes)
    return figure


def error_map(sections: Sequence[Section], runs: Sequence[Run], config: Config) -> Figure:
    space = config.space
    figure, grid = _grid(len(sections), height=2.9)
    norm = Normalize(
        100 * min(np.nanmin(s.errors) for s in sections), 100 * max(np.nanmax(s.errors) for s in sections)
    )
    for axes, section in zip(grid, sections, strict=True):
        names = [space.names[axis] for axis in section.axes]
        values = [
            p.indices(steps) if isinstance(p, Categorical) else p.values(steps)
            for p, steps in zip(map(space.parameters.__getitem__, names), section.steps, strict=True)
        ]
        if len(names) == 1:
            axes.plot(values[0], 100 * section.errors, color=style.BLUE)
            axes.set(ylabel=f"estimated {ERROR_LABEL}", ylim=(0, None))
        else:
            axes.pcolormesh(*values, 100 * section.errors.T, cmap=style.STD, norm=norm, rasterized=True)
            _parameter_axis(axes, "y", names[1], config)
        _parameter_axis(axes, "x", names[0], config)
        for state, marker, colour in ((State.COMPLETED, "o", "white"), (State.FAILED, "X", style.SKY)):
            xs, *ys = (_along(name, [run for run in runs if run.state is state], config) for name in names)
            look: dict = {"edgecolors": style.INK, "linewidths": 0.5, "rasterized": len(runs) > CROWD}
            size = 20 if len(runs) <= 100 else 4
            axes.scatter(
                xs, ys[0] if ys else [0] * len(xs), size, colour, marker=marker, clip_on=False, **look
            )
    if len(sections[0].axes) > 1:
        figure.colorbar(grid[0].collections[0], ax=grid, label=f"estimated {ERROR_LABEL}", pad=0.02)
    return figure


def calibration(findings: Findings) -> Figure:
    figure = Figure(figsize=(3.7, 3.5))
    axes = figure.subplots()
    kinds = (
        (findings.left_out, "Left-out runs", "o", style.GREY),
        (findings.fresh, "Fresh runs", "D", style.GREEN),
    )
    for tested, name, marker, colour in kinds:
        if tested:
            estimates = [100 * run.estimate for run in tested.runs]
            axes.scatter(estimates, 100 * tested.errors, 18, colour, marker=marker, label=name)
    span = 0, 1.03 * max(axes.get_xlim()[1], axes.get_ylim()[1])
    axes.plot(span, span, color=style.INK, lw=0.7)
    axes.set(xlim=span, ylim=span, xlabel=f"estimated {ERROR_LABEL}", ylabel=f"true {ERROR_LABEL}")
    axes.legend(loc="lower right", frameon=True)
    return figure


def _groups(runs: Sequence[Run]) -> dict[str, tuple[list[Run], dict]]:
    """Completed runs by their origin, then the others, each with its marker."""
    done = [run for run in runs if run.state is State.COMPLETED]
    colours = cycle([style.BLUE, style.ORANGE, style.GREEN, style.PURPLE, style.SKY])
    groups = {
        plain(origin): (
            [run for run in done if run.origin == origin],
            {"color": style.GREY if origin == "initial" else next(colours), "linewidths": 0},
        )
        for origin in dict.fromkeys(run.origin for run in done)
    }
    others: dict[State, dict] = {
        State.PENDING: {"facecolors": "none", "edgecolors": style.INK},
        State.FAILED: {"color": style.RED, "marker": "x"},
    }
    for state, look in others.items():
        if members := [run for run in runs if run.state is state]:
            groups[state.value] = members, look
    return groups


def _grid(count: int, height: float = 2.6) -> tuple[Figure, list[Axes]]:
    columns = min(count, 3 if count <= 9 else 4)
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(WIDTH if count > 1 else 5.5, rows * height + 0.3 if count <= 9 else rows * 2.0))
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def _along(name: str, runs: Sequence[Run], config: Config) -> list[float]:
    space = config.space
    return [space.numbers({name: run.params[name]})[0] for run in runs]


def _parameter_axis(axes: Axes, which: str, name: str, config: Config) -> None:
    parameter, axis = config.parameters[name], axes.xaxis if which == "x" else axes.yaxis
    if isinstance(parameter, Categorical):
        axis.set_ticks(range(parameter.size), parameter.choices)
        axes.set(**{f"{which}label": wrapped(plain(name)), f"{which}lim": (-0.5, parameter.size - 0.5)})
        return
    limits = None if parameter.is_fixed else parameter.limits
    axes.set(
        **{
            f"{which}scale": parameter.scale,
            f"{which}label": wrapped(label(name, config.units)),
            f"{which}lim": limits,
        }
    )
    if parameter.scale == "log":
        _plain_log_ticks(axis)
    else:
        bins = tick_bins(parameter.low, parameter.high)
        axis.set_major_locator(MaxNLocator(bins, steps=[1, 2, 2.5, 5, 10], integer=parameter.integer))


def _run_axis(axes: Axes) -> None:
    axes.set_xlabel("run")
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))


def _plain_log_ticks(axis: Axis) -> None:
    """Matplotlib's own are written in mathtext, which is turned off."""
    low, high = axis.get_view_interval()
    if high < 4 * low:
        axis.set_major_locator(MaxNLocator(tick_bins(low, high), steps=[1, 2, 5, 10]))
    else:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 200 * low else (1,)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:.{max(style.digits([low, high]), 6)}g}"))
    axis.set_minor_formatter(NullFormatter())
