"""The report's findings on the config's quantities."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from active_rmi.analysis.lookup import find_quantity
from active_rmi.analysis.propagate import QuantitySpread, spread_of
from active_rmi.config import Config
from active_rmi.data.progress import Report
from active_rmi.errors import InputError
from active_rmi.viz.pictures import style
from active_rmi.viz.report.charts import WIDTH
from active_rmi.viz.studies.sheet import histogram

if TYPE_CHECKING:
    from active_rmi.learner.model import Model

SAMPLES, MOST_QUANTITIES = 64, 8


@dataclass(frozen=True)
class Finding:
    name: str
    method: str
    spread: QuantitySpread
    values: np.ndarray  # over the distributions
    simulated: np.ndarray  # at the left-out runs
    misses: np.ndarray  # there

    @property
    def error(self) -> float:
        return float(np.abs(self.misses).mean())


def find_all(config: Config, model: "Model", progress: Report) -> tuple[list[Finding], dict[str, str]]:
    """Those that can be measured, and why each of the others cannot."""
    from active_rmi.analysis.quantities.estimator import Estimator

    found, trouble = [], {}
    for name in list(config.quantities)[:MOST_QUANTITIES]:
        try:
            estimator = Estimator(model, find_quantity(config, name))
            spread, values = spread_of(estimator, model.data.space.sobol(SAMPLES, 0), report=progress)
        except InputError as error:
            trouble[name] = str(error)
            continue
        simulated, misses = (
            estimator.values[model.validated_runs],
            estimator.left_out[estimator.method].misses,
        )
        found.append(Finding(name, estimator.method, spread, values, simulated, misses))
    return found, trouble


def chart(findings: list[Finding]) -> Figure | None:
    if not findings:
        return None
    figure = Figure(figsize=(WIDTH, 2.6 * len(findings)))
    for (left, right), own in zip(figure.subplots(len(findings), 2, squeeze=False), findings, strict=True):
        caption, ends = style.label(own.name, {own.name: own.spread.units}), np.sort(own.simulated)[[0, -1]]
        left.plot(ends, ends, color=style.INK, lw=0.7)
        left.scatter(own.simulated, own.simulated - own.misses, 18, style.GREY)
        left.set(xlabel=f"simulated {caption}", ylabel="predicted without that run")
        histogram(right, own.values, own.spread.model_error, caption)
    return figure
