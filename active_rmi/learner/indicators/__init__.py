"""Signs that a prediction is wrong, which need no simulation. Each must earn its weight."""

from typing import Protocol

from active_rmi.data.evidence import Evidence


class Indicator(Protocol):
    def __call__(self, evidence: Evidence) -> float | None:
        """A score that is zero or more, and larger for a worse prediction. None if it does not apply."""
