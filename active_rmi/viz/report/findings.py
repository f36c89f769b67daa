"""All that a report says of a model, as numbers."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from scipy.stats import sem, t

from active_rmi.data.assessment import Assessment, Headline
from active_rmi.data.progress import Report
from active_rmi.errors import InputError
from active_rmi.store import Store
from active_rmi.viz.report.curve import recorded_curve, refitted_curve
from active_rmi.viz.report.forecast import Forecast, forecast
from active_rmi.viz.report.validation import ValidationSet, fresh, left_out, stored_held_out

if TYPE_CHECKING:
    from active_rmi.learner.model import Model

FEWEST_TO_MEASURE = 8  # fewer fresh runs say less of the mean than the model's own estimate does
EARNED = 0.05  # a weight below this hardly moves the estimate
ROUGH = math.log(2)  # the log margin of an error that is known to no better than a factor of two


@dataclass(frozen=True)
class Accuracy:
    """The mean error, and what it is below with 95% confidence."""

    error: float
    bound: float | None
    measured: bool

    @property
    def log_margin(self) -> float:
        return math.log(self.bound / self.error) if self.bound and self.error else ROUGH


@dataclass(frozen=True)
class Findings:
    model: "Model"
    assessment: Assessment
    accuracy: Accuracy
    curve: list[Assessment]
    refitted: bool
    forecast: Forecast | None
    left_out: ValidationSet
    fresh: ValidationSet | None
    passed_over: bool  # `evaluate` has stored runs, but they do not suit the campaign as it now is

    @property
    def tested(self) -> ValidationSet:
        return self.fresh or self.left_out

    @property
    def headline(self) -> Headline:
        """From fresh runs, where there are enough."""
        return (
            self.fresh.headline
            if self.fresh and self.fresh.headline and self.accuracy.measured
            else self.assessment
        )

    @property
    def earners(self) -> list[str]:
        from active_rmi.learner.uncertainty.error_model import UNCERTAINTY

        weights = self.assessment.weights
        return [name for name, weight in weights.items() if name != UNCERTAINTY and weight >= EARNED]

    @property
    def correlations(self) -> dict[str, float | None]:
        """Of each sign with the errors of the left-out runs."""
        from active_rmi.learner.scoring import correlation

        signs, errors = self.model.validation.signs, self.left_out.errors
        columns = {name: np.array([row[name] for row in signs]) for name in self.assessment.weights}
        return {
            name: correlation(values, errors) if len(errors) >= FEWEST_TO_MEASURE else None
            for name, values in columns.items()
        }


def find(store: Store, model: "Model", held_out: Path | None, refit: bool, progress: Report) -> Findings:
    from active_rmi.learner.uncertainty.assess import assess

    tested, passed_over = None, False
    try:
        if folder := held_out or stored_held_out(store):
            tested = fresh(store, model, folder, progress)
    except InputError:
        if held_out:
            raise
        passed_over = True
    now = assess(model, store.config.learner.seed)
    accuracy = Accuracy(now.space_error, now.error_bound, measured=False)
    if tested and len(tested.runs) >= FEWEST_TO_MEASURE:
        errors = tested.errors
        bound = errors.mean() + t.ppf(0.95, len(errors) - 1) * sem(errors)
        accuracy = Accuracy(float(errors.mean()), float(bound) if now.varied else None, measured=True)
    curve = refitted_curve(store, model, now, progress) if refit else recorded_curve(store, now)
    ahead = forecast(curve, accuracy.error, accuracy.log_margin, model.data.space.size)
    return Findings(model, now, accuracy, curve, refit, ahead, left_out(model), tested, passed_over)
