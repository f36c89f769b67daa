"""How long the jets are, from a density field."""

import numpy as np

SKIN = 0.1  # g/cm², about a tenth of a millimetre of copper


def skin_shares(density: np.ndarray, x: np.ndarray, skin: float = SKIN) -> np.ndarray:
    """How much of each cell of density (..., y, x) has less than a mass `skin` per unit area ahead of it."""
    mass = np.maximum(density, 0).astype(float) * (x[1] - x[0])
    ahead = mass.sum(axis=-1, keepdims=True) - np.cumsum(mass, axis=-1)
    return np.clip((skin - ahead) / np.maximum(mass, 1e-12), 0, 1)


def front(density: np.ndarray, x: np.ndarray, skin: float = SKIN) -> np.ndarray:
    """For each row of density (..., y, x), the x that has a mass `skin` per unit area ahead of it.

    Unlike a density contour, this moves continuously as a jet thins, and ignores faint noise.
    """
    width = x[1] - x[0]
    return x[-1] + width / 2 - width * skin_shares(density, x, skin).sum(axis=-1)


def jet_length(density: np.ndarray, x: np.ndarray, skin: float = SKIN) -> np.ndarray:
    """The distance from the deepest bubble to the furthest spike, for each frame of density (..., y, x)."""
    return np.ptp(front(density, x, skin), axis=-1)
