"""The one layout on which a campaign is learned. All its runs decide it, whatever order they came in."""

from collections import Counter
from collections.abc import Callable, Iterable

import numpy as np

from active_rmi.data.domain import Domain, Grid
from active_rmi.data.fields import Layout
from active_rmi.data.output import Output
from active_rmi.data.stencil import check_covers, slack
from active_rmi.errors import OutputError

Unfit = dict[Layout, str]  # the layouts of runs that cannot be used, with the reason for each


def common_layout(layouts: Iterable[Layout], output: Output) -> tuple[Layout | None, Unfit]:
    """It has every field, the finest cells and frames, and the times that most runs cover.

    Args:
        layouts: One for each run.
        output: What the user has fixed instead.
    """
    runs, unfit = Counter(layouts), Unfit()

    def keep(check: Callable[[Layout], object]) -> None:
        for layout in list(runs):
            try:
                check(layout)
            except OutputError as error:
                unfit[layout] = str(error)
                del runs[layout]

    keep(lambda layout: _check_against(layout, output))
    if not runs:
        return None, unfit
    kinds = Counter(layout.kind for layout in runs.elements())
    kind = max(sorted(kinds), key=kinds.__getitem__)
    keep(lambda layout: check_kind(layout.kind, kind))
    units = _usual_units(runs)
    keep(lambda layout: _check_units(layout, units))
    if not runs:
        return None, unfit
    # One frame each, at differing times, is a steady solver that counts its iterations.
    single = all(len(run.t) == 1 for run in runs) and len({run.t[0] for run in runs}) > 1 and not output.t
    steady = single or next(iter(runs)).steady
    times = np.zeros(1) if steady else _times(runs, output)
    if not steady:
        keep(lambda layout: check_covers(layout.t, times, "t"))
    if not runs:
        return None, unfit
    fullest_first = sorted(runs, key=lambda layout: (-len(layout.names), layout.names))
    vectors = {name: parts for layout in reversed(fullest_first) for name, parts in layout.vectors.items()}
    listed = output.fields or [name for layout in fullest_first for name in layout.names]
    names = tuple(dict.fromkeys(part for name in listed for part in vectors.get(name, [name])))
    vectors = {name: parts for name, parts in vectors.items() if set(parts) <= set(names)}
    domain, moving = _domain(list({layout.domain for layout in runs}), output)
    return Layout(names, times, domain, steady, vectors, moving).with_units(units), unfit


def check_kind(own: str, others: str) -> None:
    if own != others:
        raise OutputError(f"a campaign has one domain: this run has {own}, and the others have {others}")


def _usual_units(runs: Counter[Layout]) -> dict[str, str]:
    counts = Counter(pair for layout in runs.elements() for pair in layout.units.items())
    return dict(sorted(counts, key=lambda pair: (counts[pair], pair)))


def _check_units(layout: Layout, usual: dict[str, str]) -> None:
    for name, own in layout.units.items():
        if own != usual[name]:
            raise OutputError(f"its {name} is in {own}, and that of the other runs in {usual[name]}")


def _check_against(layout: Layout, output: Output) -> None:
    if missing := [name for name in output.fields or () if name not in (*layout.names, *layout.vectors)]:
        raise OutputError(f"the output has no {', '.join(missing)}, only {', '.join(layout.names)}")
    for name in "txyz":
        if (span := output.span(name)) is None:
            continue
        if name not in layout.arrays:
            raise OutputError(f"the output has no {name}, for which output.{name} is set")
        axis, wanted = layout.arrays[name], output.even(name)
        if wanted is None:
            wanted = (
                np.array([min(max(axis[0], span[0]), span[1]), span[1]])
                if name == "t"
                else _window(axis, *span)
            )
        if not len(wanted):
            raise OutputError(f"no value of {name} lies within output.{name} = [{span[0]:g}, {span[1]:g}]")
        check_covers(axis, wanted, name, cells=name != "t")


def _window(axis: np.ndarray, low: float, high: float) -> np.ndarray:
    return axis[(axis + slack(axis) >= low) & (axis - slack(axis) <= high)]


def _times(runs: Counter[Layout], output: Output) -> np.ndarray:
    if (asked := output.even("t")) is not None:
        return asked
    start = -_agreed_end(runs, lambda t: -t[::-1])
    low, end = output.t or (start, _agreed_end(runs, lambda t: t))
    options = (_window(layout.t, max(start, low), end) for layout in runs)
    times = max(options, key=lambda t: (len(t), t.tobytes()))
    if not len(times) or times[-1] + slack(times)[-1] < end:
        times = np.append(times, end)
    return np.append(start, times) if low <= start < times[0] - slack(times)[0] else times


def _agreed_end(runs: Counter[Layout], turned: Callable[[np.ndarray], np.ndarray]) -> float:
    """Where most runs end, to within half a frame. If they do not agree, where the shortest one does."""
    rows = np.array([(t[-1], t[-1] - t[-2:][0], t[-1] - t[0]) for t in (turned(run.t) for run in runs)])
    rows = rows.repeat(list(runs.values()), axis=0)
    ends, steps, lengths = rows[rows[:, 0].argsort()].T
    agreeing = ends.searchsorted(ends + np.median(steps) / 2, "right") - ends.searchsorted(ends)
    if (majority := agreeing > len(ends) / 2).any():
        return float(ends[majority][0])
    return float(ends[lengths >= np.median(lengths) / 2][0])  # one far shorter than the rest gave up early


def _domain(domains: list[Domain], output: Output) -> tuple[Domain, bool]:
    kind = type(domains[0])
    if not any(map(output.span, "xyz")):
        if kind.are_moving(domains):
            return max(
                domains, key=lambda domain: (np.ptp(domain.coordinates, axis=0).sum(), domain.digest)
            ), True
        return kind.covering(domains), False
    axes = dict(kind.covering(domains).axes)
    for name, axis in axes.items():
        if span := output.span(name):
            axes[name] = _window(axis, *span) if (asked := output.even(name)) is None else asked
    return Grid(**axes), False


def on_own_layout(layout: Layout, output: Output) -> Layout:
    """The layout of a campaign that had this one run alone."""
    common, unfit = common_layout([layout], output)
    if common is None:
        raise OutputError(unfit[layout])
    return common
