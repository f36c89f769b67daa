"""What more runs would buy: a power law through the learning curve, carried on with a widening range."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import linregress

from active_rmi.data.assessment import Assessment

FEWEST_RUNS = 6  # an assessment on fewer is noise
FEWEST_POINTS, LEAST_GROWTH = 3, 1.9  # what the curve must have, and span, to have a slope
RECENT = 4.5  # curves bend, so the fit starts from this many times fewer runs than there are now
BEND = 0.2  # and the exponent to come may differ from the one so far by this, however well that is known
FLAT = 0.1
GROWTHS = (2, 4)


@dataclass(frozen=True)
class Outlook:
    runs: int
    error: float
    low: float
    high: float


@dataclass(frozen=True)
class Forecast:
    exponent: float  # error ∝ runs^-exponent
    since: int
    outlooks: list[Outlook]

    @property
    def stalled(self) -> bool:
        return self.exponent < FLAT


def forecast(curve: Sequence[Assessment], error: float, margin: float, most_runs: float) -> Forecast | None:
    """From `error` now, which is known to within a factor exp(±margin). None if the curve is too short."""
    now = curve[-1].runs
    usable = [a for a in curve if a.runs >= FEWEST_RUNS and a.space_error > 0]
    recent = [a for a in usable if a.runs * RECENT >= now]
    points = recent if _has_slope(recent) else usable
    if not _has_slope(points):
        return None
    fit = linregress(np.log([a.runs for a in points]), np.log([a.space_error for a in points]))
    exponent = max(-fit.slope, 0.0)
    play = math.hypot(2 * fit.stderr, BEND * max(1.0, 2 * exponent))
    outlooks = []
    for growth in [growth for growth in GROWTHS if growth * now < most_runs]:
        middle = error * growth**-exponent
        factor = math.exp(math.hypot(margin, play * math.log(growth)))
        outlooks.append(
            Outlook(growth * now, middle, middle / factor, min(middle * factor, error * math.exp(margin)))
        )
    return Forecast(exponent, points[0].runs, outlooks)


def _has_slope(points: Sequence[Assessment]) -> bool:
    return len(points) >= FEWEST_POINTS and points[-1].runs >= LEAST_GROWTH * points[0].runs
