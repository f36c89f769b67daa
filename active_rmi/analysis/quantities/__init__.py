"""A campaign's quantities of interest: their errors, and their values at new points."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from active_rmi.analysis.lookup import (
    CampaignSource,
    QuantitySource,
    find_quantities,
    find_quantity,
    layout_of,
    opened,
)
from active_rmi.config import override
from active_rmi.data.progress import Report, silent
from active_rmi.data.run import point_key
from active_rmi.data.sample import Sample
from active_rmi.data.space import Params
from active_rmi.errors import InputError
from active_rmi.workflows.evaluation.held_out import HeldOut
from active_rmi.workflows.evaluation.scores import unseen_runs

if TYPE_CHECKING:
    from active_rmi.analysis.quantities.estimator import Estimator

MAX_POINTS = 100_000
BLOCK = 128


@dataclass(frozen=True)
class Value:
    """The interval is at 90%. At one of the campaign's own runs, the value is the simulated one."""

    params: Params
    value: float
    low: float
    high: float
    simulated: bool
    warnings: list[str]


@dataclass(frozen=True)
class Score:
    """Errors are absolute, in the quantity's units."""

    runs: int
    mean_error: float
    worst_error: float
    coverage: float | None = None  # of the 90% intervals, on runs that did not set them


@dataclass(frozen=True)
class QuantityReport:
    units: str
    method: str  # the one in use
    runs: int
    std: float  # over the runs
    cross_validated: dict[str, Score]  # by method
    held_out: dict[str, Score]
    values: list[Value]


def quantities(
    campaign: CampaignSource,
    which: QuantitySource | Iterable[QuantitySource] = (),
    *,
    points: Iterable[Mapping[str, object]] = (),
    held_out: HeldOut | None = None,
    workers: int | None = None,
    executor: str | None = None,
    report: Report = silent,
) -> dict[str, QuantityReport]:
    """Each quantity by name, with its errors and its values.

    Args:
        campaign: A Campaign, or its folder.
        which: Names in the config, `file.py:name`, or functions of the fields. By default, the config's.
        points: Where to give values with 90% intervals.
        held_out: A folder of runs, or how many fresh ones to simulate, on which to measure the errors.
        workers: Simulations at a time.
        executor: Where they run.
        report: Is told of progress.
    """
    campaign = opened(campaign)
    layout_of(campaign)
    config = override(campaign.config, execution={"workers": workers, "executor": executor})
    wanted = find_quantities(config, which) or [find_quantity(config, None)]
    checked = campaign.store.config.space.parse_many(points)
    if len(checked) > MAX_POINTS:
        raise InputError(f"Give at most {MAX_POINTS:,} points at a time, not {len(checked):,}.")
    model = campaign.model()
    from active_rmi.analysis.quantities.estimator import Estimator

    estimators = [Estimator(model, quantity) for quantity in wanted]
    tests = [] if held_out is None else unseen_runs(campaign.store, config, model, held_out, report)
    return {
        estimator.quantity.name: QuantityReport(
            units=estimator.quantity.units,
            method=estimator.method,
            runs=len(estimator.values),
            std=float(estimator.values.std()),
            cross_validated={method: _score(errors.misses) for method, errors in estimator.left_out.items()},
            held_out=held_out_scores(estimator, tests) if tests else {},
            values=_values(estimator, checked, report),
        )
        for estimator in estimators
    }


def held_out_scores(estimator: "Estimator", tests: list[Sample]) -> dict[str, Score]:
    data = estimator.model.data
    truth = np.array([estimator.quantity.of_run(test, data.layout) for test in tests])
    ways = estimator.predict_each_way(data.space.to_unit(test.params for test in tests))
    return {method: _score(truth - values, half_widths) for method, (values, half_widths) in ways.items()}


def _score(misses: np.ndarray, half_widths: np.ndarray | None = None) -> Score:
    sizes = np.abs(misses)
    coverage = None if half_widths is None else float((sizes <= half_widths).mean())
    return Score(len(sizes), float(sizes.mean()), float(sizes.max()), coverage)


def _values(estimator: "Estimator", points: list[Params], report: Report) -> list[Value]:
    model, values = estimator.model, []
    space = model.data.space
    simulated = dict(zip((point_key(s.params) for s in model.data.samples), estimator.values, strict=True))
    for start in range(0, len(points), BLOCK):
        if len(points) > BLOCK:
            report(estimator.quantity.name, start, len(points))
        block = points[start : start + BLOCK]
        rows = space.to_unit(block)
        predicted = zip(block, *estimator.predict(rows), strict=True)
        for params, value, half_width in predicted:
            warnings = model.warnings(params)
            if known := point_key(params) in simulated:
                value, half_width, warnings = simulated[point_key(params)], 0, []
            low, high = float(value - half_width), float(value + half_width)
            values.append(Value(params, float(value), low, high, known, warnings))
    return values
