"""Uncertainty propagation: what the parameters' distributions do to every field and quantity."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import InitVar, dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from active_rmi.analysis.lookup import (
    CampaignSource,
    QuantitySource,
    find_quantities,
    layout_of,
    opened,
    space_of,
)
from active_rmi.data.fields import Fields, Layout
from active_rmi.data.fills import without_fills
from active_rmi.data.progress import Report, silent
from active_rmi.data.space import Params
from active_rmi.errors import InputError

if TYPE_CHECKING:
    from active_rmi.analysis.quantities.estimator import Estimator
    from active_rmi.learner.model import Model

SAMPLES, DIRECT_SAMPLES = 512, 8192
FEWEST_SAMPLES, MOST_SAMPLES = 16, 65_536
LEVELS = (0.05, 0.5, 0.95)
STATISTICS = ("mean", "std", "q05", "q50", "q95", "model_std")
ERROR_SAMPLES = 32
HELD_BYTES, FEWEST_HELD = 1e9, 32  # of the predictions that quantiles are taken over
SORTED_VALUES, BLOCK = 4_000_000, 64


@dataclass(frozen=True)
class Exceedance:
    threshold: float
    chance: float  # of lying above it
    interval: tuple[float, float]  # if the model erred everywhere by all of its 90% interval, down and up


@dataclass(frozen=True)
class QuantitySpread:
    units: str
    mean: float
    std: float
    quantiles: dict[str, float]
    model_error: float  # root mean square
    exceedances: list[Exceedance]


@dataclass(frozen=True)
class Propagation:
    """`spread` and `model_error` are each field's mean `std` and `model_std`, as shares of its range.

    `fields` has `u_mean`, `u_std`, `u_q05`, `u_q50`, `u_q95` and `u_model_std` for each field `u`, and
    `values` each quantity at every sample.
    """

    samples: int
    spread: dict[str, float]
    model_error: dict[str, float]
    quantities: dict[str, QuantitySpread]
    warnings: list[str]
    arrays: InitVar[tuple[Fields, dict[str, np.ndarray]]]

    def __post_init__(self, arrays: tuple[Fields, dict[str, np.ndarray]]) -> None:
        self.__dict__["_arrays"] = arrays

    @property
    def fields(self) -> Fields:
        return self.__dict__["_arrays"][0]

    @property
    def values(self) -> dict[str, np.ndarray]:
        return self.__dict__["_arrays"][1]


def propagate(
    campaign: CampaignSource,
    quantities: QuantitySource | Iterable[QuantitySource] = (),
    *,
    thresholds: Mapping[str, float | Sequence[float]] | None = None,
    times: Sequence[float] | None = None,
    samples: int = SAMPLES,
    report: Report = silent,
) -> Propagation:
    """Statistics over the config's distributions and within its constraints, at Sobol points.

    Args:
        campaign: A Campaign, or its folder. One that is opened with another config takes that one's
            distributions, and needs no new run.
        quantities: Names in the config, `file.py:name`, or functions of the fields. By default, the config's.
        thresholds: By a quantity's name, the values whose chance of being passed is wanted.
        times: Any between the campaign's first and last. By default, its own.
        samples: Predictions to make. A power of two is best.
        report: Is told of progress.
    """
    campaign = opened(campaign)
    layout, space, wanted = (
        layout_of(campaign),
        space_of(campaign),
        find_quantities(campaign.config, quantities),
    )
    layout.time_stencil(times)
    if not FEWEST_SAMPLES <= samples <= MOST_SAMPLES:
        raise InputError(f"The samples must be from {FEWEST_SAMPLES} to {MOST_SAMPLES:,}, not {samples}.")
    limits = {name.casefold(): np.ravel(values).astype(float) for name, values in (thresholds or {}).items()}
    for name, levels in limits.items():
        if name not in (quantity.name.casefold() for quantity in wanted) or not np.isfinite(levels).all():
            known = ", ".join(quantity.name for quantity in wanted) or "none"
            raise InputError(
                f"A threshold is a finite number for one of the quantities ({known}), unlike {name}."
            )
    model = campaign.model()
    from active_rmi.analysis.quantities.estimator import Estimator
    from active_rmi.learner.uncertainty.failures import LIKELY_FAILURE

    points = space.points(space.sobol(max(samples, DIRECT_SAMPLES), 0))
    rows, own_space = model.data.space.to_unit(points), model.data.space
    spreads, values = {}, {}
    for estimator in (Estimator(model, quantity) for quantity in wanted):
        name = estimator.quantity.name
        spreads[name], values[name] = spread_of(
            estimator, rows[: samples if estimator.cost else None], limits.get(name.casefold(), ()), report
        )
    layout = layout.with_units(campaign.config.output.units)
    fields = field_statistics(
        model,
        points[:samples],
        layout if times is None else replace(layout, t=np.array(times, float)),
        report,
    )
    shares = {
        "lie beyond the campaign's bounds or constraints, where the model extrapolates": np.mean(
            [bool(own_space.outside(p)) for p in points[:samples]]
        ),
        "lie where simulations fail, and the model guesses": (
            model.failures.chance(rows[:samples]) >= LIKELY_FAILURE
        ).mean(),
    }
    warnings = [f"{share:.1%} of the samples {where}." for where, share in shares.items() if share]
    warnings += [
        f"No run has varied {name}, so its effect is unknown."
        for name in space.free
        if len({s.params[name] for s in model.data.samples}) == 1
    ]
    spread, error = (_mean_shares(fields, model, statistic) for statistic in ("std", "model_std"))
    return Propagation(samples, spread, error, spreads, warnings, (fields, values))


def spread_of(
    estimator: "Estimator", rows: np.ndarray, thresholds: Iterable[float] = (), report: Report = silent
) -> tuple[QuantitySpread, np.ndarray]:
    """A quantity's statistics over these rows, and its values there."""
    parts = []
    for start in range(0, len(rows), size := BLOCK if estimator.cost else len(rows)):
        report(estimator.quantity.name, start, len(rows))
        parts.append(estimator.predict(rows[start : start + size]))
    values, half_widths = np.hstack(parts)

    def exceedance(threshold: float) -> Exceedance:
        low, chance, high = (float((values + side * half_widths > threshold).mean()) for side in (-1, 0, 1))
        return Exceedance(float(threshold), chance, (low, high))

    quantiles = dict(zip(STATISTICS[2:5], np.quantile(values, LEVELS).tolist(), strict=True))
    error, passing = estimator.rms_error(half_widths), list(map(exceedance, thresholds))
    return QuantitySpread(
        estimator.quantity.units, values.mean(), values.std(), quantiles, error, passing
    ), values


def field_statistics(model: "Model", points: list[Params], layout: Layout, report: Report = silent) -> Fields:
    """Where holes move, a cell's statistics are over the samples in which it has a value."""
    frames, fields, cells = layout.flat_shape
    dtype, fills = model.data.encoding.dtype, model.data.statistics.fills[:, None]
    frame_bytes = fields * cells * np.dtype(dtype).itemsize
    held = int(np.clip(HELD_BYTES // frame_bytes, min(FEWEST_HELD, len(points)), len(points)))
    groups = np.array_split(np.arange(frames), math.ceil(frames / max(HELD_BYTES // (held * frame_bytes), 1)))
    out = np.empty((frames, len(STATISTICS), fields, cells), dtype)
    for number, group in enumerate(groups):
        times, kept = layout.t[group].tolist(), np.empty((held, len(group), fields, cells), dtype)
        moments, errors = _Moments(), _Moments()
        for done, history in enumerate(model.histories(points, times)):
            if done % BLOCK == 0:
                report("Fields", number * len(points) + done, len(groups) * len(points))
            moments.add(values := without_fills(history.flat, fills))
            kept[done : done + 1] = values
        for prediction in model.predict(points[:ERROR_SAMPLES], times):
            empty = np.isnan(without_fills(prediction.flat, fills))
            errors.add(np.where(empty, np.nan, prediction.std.reshape(empty.shape)))
        table = [*moments.result(), *_quantiles(kept), np.hypot(*errors.result())]
        out[group] = np.stack(table, axis=1)
    if layout.moving:
        layout = replace(
            layout, domain=model.fields(model.data.space.centre, layout.t[:1].tolist()).layout.domain
        )
    return Fields(_named(layout), out)


class _Moments:
    """Running sums about the first values, so that a small spread on a large level is not rounded away."""

    def __init__(self) -> None:
        self._count = 0

    def add(self, values: np.ndarray) -> None:
        if not self._count:
            self._origin = np.nan_to_num(values)
            self._sums, self._squares, self._gaps = np.zeros((3, *values.shape))
        offsets = np.subtract(values, self._origin, dtype=float)
        if (empty := np.isnan(offsets)).any():
            offsets[empty] = 0
            self._gaps += empty
        self._sums += offsets
        self._squares += np.square(offsets, out=offsets)
        self._count += 1

    def result(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the standard deviation."""
        counts = np.where(self._gaps < self._count, self._count - self._gaps, np.nan)
        shift = self._sums / counts
        return self._origin + shift, np.sqrt((self._squares / counts - shift**2).clip(0))


def _quantiles(samples: np.ndarray) -> np.ndarray:
    """Along the first axis, past any NaN. It is many times quicker than numpy.nanquantile."""
    flat = samples.reshape(len(samples), -1)
    found, size = np.empty((len(LEVELS), flat.shape[1]), samples.dtype), max(SORTED_VALUES // len(flat), 1)
    for start in range(0, flat.shape[1], size):
        ordered = np.sort(np.ascontiguousarray(flat[:, start : start + size].T), axis=1)  # NaN comes last
        ranks = (np.count_nonzero(ordered == ordered, axis=1)[:, None] * np.array(LEVELS)).astype(int)
        found[:, start : start + size] = np.take_along_axis(ordered, ranks, axis=1).T
    return found.reshape(len(LEVELS), *samples.shape[1:])


def _named(layout: Layout) -> Layout:
    names = tuple(f"{name}_{statistic}" for statistic in STATISTICS for name in layout.names)
    if len(set(names)) < len(names):
        raise InputError(
            "A field's name ends in _model, and would clash with another's model_std. Rename it."
        )
    vectors = {
        f"{name}_{s}": tuple(f"{p}_{s}" for p in parts)
        for s in STATISTICS
        for name, parts in layout.vectors.items()
    }
    whole = {part: name for name, parts in layout.vectors.items() for part in parts}
    own = {
        name: layout.units.get(name) or layout.units.get(whole.get(name, ""))
        for name in (*layout.names, *layout.vectors)
    }
    units = {f"{name}_{s}": text for s in STATISTICS for name, text in own.items() if text}
    axes = {name: text for name, text in layout.units.items() if name in layout.arrays}
    return replace(layout, names=names, vectors=vectors, moving=False, units=axes | units)


def _mean_shares(fields: Fields, model: "Model", statistic: str) -> dict[str, float]:
    from active_rmi.learner.measure import cell_sums, field_means

    names = model.data.layout.names
    start = STATISTICS.index(statistic) * len(names)
    means = field_means(cell_sums(fields.flat[:, start : start + len(names)], fields.layout.domain.weights))
    shares = np.nan_to_num(means / np.where(model.data.ranges > 0, model.data.ranges, np.inf))
    return dict(zip(names, shares.tolist(), strict=True))
