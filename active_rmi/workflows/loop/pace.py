"""How long recent simulations and refits took."""

import math
from collections import deque
from statistics import fmean

from active_rmi.store import Attempt

RECENT_RUNS = 16
MARGIN = 1.5  # refits get slower as runs arrive, and runs are uneven


class Pace:
    def __init__(self, slots: int = 1) -> None:
        self._slots = slots
        self.runs: deque[float] = deque(maxlen=RECENT_RUNS)  # from submission, so with any time in a queue
        self.simulations: deque[float] = deque(maxlen=RECENT_RUNS)  # earlier drivers' too
        self.refits: deque[float] = deque(maxlen=3)

    def note(self, completed: Attempt) -> None:
        if (seconds := completed.seconds) is not None:
            self.simulations.append(seconds)

    @property
    def refit_in_runs(self) -> float:
        """How many simulations one slot may get through during a refit."""
        if not (self.runs and self.refits):
            return 1e-3
        expected = max(self.refits) / fmean(self.runs)
        # Runs end in bunches: where n are expected over all slots, n + √n is not rare.
        return max(MARGIN * expected, expected + math.sqrt(expected / self._slots))

    def seconds_left(self, runs_left: int, slots: int) -> float | None:
        if not self.runs:
            return None
        return runs_left * fmean(self.runs) / slots + max(self.refits, default=0)
