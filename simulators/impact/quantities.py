"""The impact's quantities of interest, at the last frame.

On the bare cells a front lingers at each edge and then hurries on, which an optimiser would exploit.
So the cells are first split and slightly blurred along x, and the front then moves evenly through them.
"""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from active_rmi.data.fields import Fields
from active_rmi.data.quantity import reads
from active_rmi.simulators.impact import jets

SPLITS = 3
BLUR = 0.7  # cells


@reads(frames=[-1])
def jet_length(fields: Fields) -> float:
    """The distance from the deepest bubble to the furthest spike."""
    return float(jets.jet_length(_refined(fields["density"][-1]), _refined_axis(fields["x"])))


@reads(frames=[-1])
def jet_speed(fields: Fields) -> float:
    """The speed of the fastest tip: the mass-weighted x-velocity of the skin that leads its row."""
    density = fields["density"][-1]
    mass, momentum = _refined(density), _refined(density * fields["velocity_x"][-1])
    shares = jets.skin_shares(mass, _refined_axis(fields["x"]))
    return float(((shares * momentum).sum(axis=-1) / np.maximum((shares * mass).sum(axis=-1), 1e-12)).max())


def _refined(values: np.ndarray) -> np.ndarray:
    return gaussian_filter1d(np.repeat(values, SPLITS, axis=-1), BLUR * SPLITS, mode="nearest")


def _refined_axis(x: np.ndarray) -> np.ndarray:
    return x[0] + (x[1] - x[0]) * ((np.arange(SPLITS * len(x)) + 0.5) / SPLITS - 0.5)
