"""How long recent simulations and refits took."""

from collections import deque
from statistics import fmean

MARGIN = 1.5  # refits get slower as runs arrive, and runs are uneven


class Pace:
    def __init__(self) -> None:
        self.runs: deque[float] = deque(maxlen=16)
        self.refits: deque[float] = deque(maxlen=3)

    @property
    def refit_in_runs(self) -> float:
        """How many simulations one slot may get through during a refit."""
        if not (self.runs and self.refits):
            return 1e-3
        return MARGIN * max(self.refits) / fmean(self.runs)

    def seconds_left(self, runs_left: int, slots: int) -> float | None:
        if not self.runs:
            return None
        return runs_left * fmean(self.runs) / slots + max(self.refits, default=0)
