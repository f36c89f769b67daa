"""Each problem is a start and its walls. `places` holds every cell's x, and its y and z if there are any."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

GAMMA = 1.4
SHOCK_START, BLAST_RADIUS = 0.1, 0.08


class Problem(NamedTuple):
    start: Callable[..., dict[str, np.ndarray]]
    walls: str


def shock_bubble(
    places: Sequence[np.ndarray], mach: float, density_ratio: float, radius: float, x_centre: float
) -> dict[str, np.ndarray]:
    """A plane shock runs along x into still gas of unit density and pressure, which holds a bubble."""
    if mach < 1 or density_ratio <= 0 or radius <= 0:
        raise ValueError("mach must be at least 1, and density_ratio and radius positive")
    compression = (GAMMA + 1) * mach**2 / ((GAMMA - 1) * mach**2 + 2)
    shocked, bubble = places[0] < SHOCK_START, _ball(places, (x_centre, 0.5, 0.5), radius)
    return {
        "density": np.where(shocked, compression, 1 + (density_ratio - 1) * bubble),
        "velocity_x": shocked * mach * np.sqrt(GAMMA) * (1 - 1 / compression),
        "pressure": 1 + shocked * 2 * GAMMA / (GAMMA + 1) * (mach**2 - 1),
    }


def blast_wave(
    places: Sequence[np.ndarray],
    pressure: float,
    x_centre: float,
    y_centre: float = 0.5,
    z_centre: float = 0.5,
) -> dict[str, np.ndarray]:
    """A ball with this much more pressure than the still gas around it."""
    if pressure < 0:
        raise ValueError("pressure must not be negative")
    ball = _ball(places, (x_centre, y_centre, z_centre), BLAST_RADIUS)
    return {"density": np.ones_like(ball), "pressure": 0.1 + pressure * ball}


def _ball(places: Sequence[np.ndarray], centre: Sequence[float], radius: float) -> np.ndarray:
    """One inside and zero outside. The edge is a cell wide, so that it moves smoothly through the grid."""
    distance = np.sqrt(sum((axis - middle) ** 2 for axis, middle in zip(places, centre, strict=False)))
    return (1 - np.tanh((distance - radius) * len(places[0]))) / 2


PROBLEMS = {"shock-bubble": Problem(shock_bubble, "yz"), "blast-wave": Problem(blast_wave, "xyz")}
