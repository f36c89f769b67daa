"""Predicts a quantity with an interval, by whichever of three methods cross-validates best.

fields     the quantity of the predicted fields, g
corrected  g + std × (a + b g), with the line fitted to the misses of g on left-out runs
direct     a GP through the quantity itself
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from active_rmi.analysis.intervals import RelativeStd, nugget, reach
from active_rmi.analysis.quantities.scalar_gp import ScalarGP
from active_rmi.data.fields import Fields
from active_rmi.data.quantity import Quantity
from active_rmi.errors import InputError
from active_rmi.learner.model import Model
from active_rmi.learner.uncertainty.belief import Belief

# A method with more freedom can win by luck, so its error is compared at this multiple.
HANDICAPS = {"fields": 1.0, "corrected": 1.05, "direct": 1.1}
FEWEST_TO_CORRECT = 8
FEW_RUNS = 2  # over their number, widens an interval: a few chosen runs are unlike new points
RESOLUTION = 1e-7  # of the quantity's size: fields are float32


@dataclass(frozen=True)
class LeftOutErrors:
    """How a method did on the left-out runs: its misses, and what it expected them to be in proportion to."""

    misses: np.ndarray
    scales: np.ndarray

    @property
    def error(self) -> float:
        return float(np.abs(self.misses).mean())


class Estimator:
    """Points are rows of the unit cube."""

    def __init__(self, model: Model, quantity: Quantity, values: np.ndarray | None = None) -> None:
        """`values` are those of the model's runs, where they are known already."""
        self.model, self.quantity = model, quantity
        data, runs = model.data, model.validated_runs
        if values is None:
            values = np.array([quantity.of_run(sample, data.layout) for sample in data.samples])
        self.values = values
        self._times = data.layout.t[quantity.frames(data.layout)].tolist()
        self._direct, self._std = ScalarGP(data.points, values, data.cache), RelativeStd(model)
        self._floor = RESOLUTION * np.abs(values).max() + 1e-150

        direct, direct_std = self._direct.left_out(runs)
        seen = np.array(
            [self._of_fields(model.fields(data.samples[run].params, self._times, run)) for run in runs]
        )
        seen = np.where(np.isnan(seen), direct, seen)
        misses = values[runs] - seen
        self._nugget = nugget(misses, self._std.left_out)
        std = self._std.left_out + self._nugget
        self.left_out = {"fields": LeftOutErrors(misses, std)}
        if len(runs) >= FEWEST_TO_CORRECT:
            self._line = _line(seen, misses / std)
            others = ~np.eye(len(runs), dtype=bool)
            lines = [_line(seen[kept], (misses / std)[kept])(seen[~kept]) for kept in others]
            self.left_out["corrected"] = LeftOutErrors(misses - std * np.concatenate(lines), std)
        self.left_out["direct"] = LeftOutErrors(values[runs] - direct, direct_std)
        self.method = min(self.left_out, key=lambda name: HANDICAPS[name] * self.left_out[name].error)

    @property
    def cost(self) -> int:
        """How many values of the fields it predicts for each point."""
        return (self.method != "direct") * len(self._times) * math.prod(self.model.data.layout.shape[1:])

    def predict(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each point's value, and the half-width of its 90% interval."""
        if self.method != "corrected":
            return self.means(points), self.half_widths(points)
        seen, std = self._seen(points), self._scales(points)
        return seen + std * self._line(seen), self._reach(self.method, std)

    def half_widths(self, points: np.ndarray) -> np.ndarray:
        direct = self.method == "direct"
        return self._reach(self.method, self._direct.predict(points)[1] if direct else self._scales(points))

    def means(self, points: np.ndarray) -> np.ndarray:
        if self.method == "direct":
            return self._direct.predict(points)[0]
        seen = self._seen(points)
        if self.method == "fields":
            return seen
        return seen + self._scales(points) * self._line(seen)

    def predict_each_way(self, points: np.ndarray) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        direct, direct_std = self._direct.predict(points)
        seen, std = self._seen(points), self._scales(points)
        ways = {"fields": (seen, std), "direct": (direct, direct_std)}
        if "corrected" in self.left_out:
            ways["corrected"] = seen + std * self._line(seen), std
        return {name: (ways[name][0], self._reach(name, ways[name][1])) for name in self.left_out}

    def rms_error(self, half_widths: np.ndarray) -> float:
        """The root-mean-square error over points with these intervals: no less than on the left-out runs."""
        errors = self.left_out[self.method]
        scores = errors.misses / errors.scales
        expected = np.square(scores).mean() * np.square(half_widths / (reach(scores) or 1)).mean()
        return float(np.sqrt(max(expected, np.square(errors.misses).mean())))

    def belief(self, points: np.ndarray) -> Belief:
        return (self._direct if self.method == "direct" else self.model.surrogate).belief(points)

    def _scales(self, points: np.ndarray) -> np.ndarray:
        return self._std(points) + self._nugget

    def _reach(self, method: str, scale: np.ndarray) -> np.ndarray:
        errors = self.left_out[method]
        widening = 1 + FEW_RUNS / len(self.values)
        return widening * reach(errors.misses / errors.scales) * scale + self._floor

    def _seen(self, points: np.ndarray) -> np.ndarray:
        histories = self.model.histories(self.model.data.space.points(points, clip=False), self._times)
        seen = np.array(list(map(self._of_fields, histories)))
        return (
            np.where(np.isnan(seen), self._direct.predict(points)[0], seen) if np.isnan(seen).any() else seen
        )

    def _of_fields(self, fields: Fields) -> float:
        """NaN where the predicted fields lack what the quantity looks for, as a blurred front may."""
        try:
            return self.quantity.of(fields, "a prediction")
        except InputError:
            return math.nan


def _line(inputs: np.ndarray, targets: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """The least-squares line, which is level beyond the inputs."""
    centre, level = inputs.mean(), targets.mean()
    slope = ((inputs - centre) * targets).mean() / inputs.var() if np.ptp(inputs) else 0.0
    return lambda new: level + slope * (new.clip(inputs.min(), inputs.max()) - centre)
