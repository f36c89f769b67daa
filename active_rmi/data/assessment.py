"""What cross-validation says of a model."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Assessment:
    """Errors are mean absolute differences, as shares of each field's range."""

    runs: int
    model: str
    cross_validated_error: float  # the mean over runs, each predicted without itself
    space_error: float  # the mean expected over the whole space
    error_bound: float | None  # what that mean is confidently below; None while runs are too few to say
    weights: dict[str, float]  # of the GP's uncertainty and each indicator, in the error estimate

    def meets(self, tolerance: float | None) -> bool:
        return tolerance is not None and self.error_bound is not None and self.error_bound <= tolerance
