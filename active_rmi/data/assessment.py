"""What cross-validation says of a model."""

import math
from collections.abc import Callable
from dataclasses import dataclass

LITTLE_BETTER = 0.75  # of the nearest run's error
CHECKS = 4  # fresh random runs, which must bear a tolerance out


@dataclass(frozen=True, kw_only=True)
class Headline:
    """What an error as a share of the range does not tell. All are None while no run differs from another.

    Attributes:
        explained: One less the model's error over that of the runs' mean.
        beside_nearest: The model's error over that of the nearest run.
        worst_field: The one with the largest error.
        worst_time: When that is largest, or None if the runs are steady.
        worst_frame_error: What it is then.
    """

    explained: float | None = None
    beside_nearest: float | None = None
    worst_field: str | None = None
    worst_time: float | None = None
    worst_frame_error: float | None = None

    def sentences(self, written: Callable[[float], str] = "{:.3g}".format) -> list[str]:
        if self.explained is None or self.beside_nearest is None:
            return []
        explained = max(math.floor(1000 * min(self.explained, 0.9995)), 0) / 10  # never rounded up to 100
        when = "" if self.worst_time is None else f" at t = {self.worst_time:.4g}"
        worst = written(self.worst_frame_error or 0)
        said = [
            f"It explains {explained:g}% of the difference between runs.",
            f"It is worst in {self.worst_field}{when}, where the error is {worst}.",
        ]
        if self.beside_nearest > LITTLE_BETTER:
            degree = "no" if self.beside_nearest >= 1 else "little"
            said.append(f"The model is {degree} better than taking the nearest run.")
        return said


@dataclass(frozen=True)
class Assessment(Headline):
    """Errors are mean absolute differences, as shares of each field's range.

    Attributes:
        runs: How many the model has learned.
        model: Its name.
        cross_validated_error: The mean over runs, each predicted without itself.
        space_error: The mean expected over the whole space.
        error_bound: What that is below with 95% confidence. None while runs are too few, or all alike.
        weights: Of the uncertainty and each indicator, in the error estimate.
        hidden_share: The share of the space in which a feature could have escaped every run.
        checked_error: The mean error on the latest fresh random runs, if a tolerance has called for any.
        varied: Whether any run differs from another.
    """

    runs: int
    model: str
    cross_validated_error: float
    space_error: float
    error_bound: float | None
    weights: dict[str, float]
    hidden_share: float | None = None
    checked_error: float | None = None
    varied: bool = True

    def meets(self, tolerance: float | None) -> bool:
        if tolerance is None or self.error_bound is None or self.checked_error is None:
            return False
        return max(self.error_bound, self.checked_error) <= tolerance

    def caveat(self) -> list[str]:
        """What the bound cannot know."""
        if not self.varied:
            return ["No run has differed from another yet, so nothing can be said of the error elsewhere."]
        if self.error_bound is None or self.hidden_share is None:
            return []
        share = f"{self.hidden_share:.{int(self.hidden_share < 0.02)}%}"
        return [f"Something that no run has shown could still hide in up to {share} of the space."]
