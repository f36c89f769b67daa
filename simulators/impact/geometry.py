"""The shape of the impactor and the target, in cm. The impact plane is x = 0."""

from collections.abc import Sequence

import numpy as np

from active_rmi.simulators.impact.settings import GrooveShape

HEIGHT = 9.0
IMPACTOR_THICKNESS = 1.0
WINDOW_LEFT = -1.25


def impact_side(y: np.ndarray, b: float, q: float, s: float, shape: GrooveShape = "cosine") -> np.ndarray:
    """Where the target's copper begins. Lucite fills the grooves between x = 0 and here."""
    phase = (2 * np.pi * q * y - s * np.pi) / HEIGHT
    wave = np.cos(phase) if shape == "cosine" else 2 * np.abs(phase / np.pi % 2 - 1) - 1
    return b * np.maximum(wave, 0)


def free_face(
    y: np.ndarray, thickness: float, amplitude: float, waves: float, knots: Sequence[float] = ()
) -> np.ndarray:
    """Where the target's copper ends. `knots` are offsets at even steps from wall to wall."""
    face = thickness + amplitude * np.cos(2 * np.pi * waves * y / HEIGHT)
    if not any(knots):
        return face
    from scipy.interpolate import PchipInterpolator  # slow to import

    return face + PchipInterpolator(np.linspace(0, HEIGHT, len(knots)), knots)(y)
