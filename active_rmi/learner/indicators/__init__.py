"""Signs that a prediction is wrong, which need no simulation. Each must earn its weight."""

from collections.abc import Sequence
from typing import Protocol

from active_rmi import plugins
from active_rmi.data.evidence import Evidence
from active_rmi.learner.uncertainty.error_model import UNCERTAINTY


class Indicator(Protocol):
    def __call__(self, evidence: Evidence) -> float | None:
        """A score that is zero or more, and larger for a worse prediction. None if it does not apply."""


def load_indicators(own: Sequence[str]) -> dict[str, Indicator]:
    """The registered ones and the user's `own`, each under the shortest name that tells it from the rest."""
    specs = list(dict.fromkeys([*sorted(plugins.registered("indicators")), *own]))
    names = [(spec.rpartition(":")[2], plugins.short_name(spec), spec) for spec in specs]
    taken = [UNCERTAINTY, *(name for options in names for name in set(options))]
    return {
        next((name for name in options if taken.count(name) == 1), spec): plugins.load(spec, "indicators")
        for spec, options in zip(specs, names, strict=True)
    }
