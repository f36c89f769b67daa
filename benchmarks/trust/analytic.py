"""Problems in closed form, each hard in one way. Their parameters run from 0 to 1."""

import zlib

import numpy as np
from scipy.special import erfc

T, X = np.linspace(0, 1, 11)[:, None], (np.arange(48) + 0.5) / 48
MANY_T, MANY_X = np.linspace(0, 1, 41)[:, None], (np.arange(8500) + 0.5) / 8500


def _on_grid(u, t=T, x=X) -> dict:
    return {"t": t[:, 0], "x": x, "u": u + 0 * t * x}


def _wave(a, b, t=T, x=X):
    return (0.6 + a) * np.cos(5 * x - (1 + 2 * b) * t)


def wave(a, b):
    return _on_grid(_wave(a, b))


def diffusion(a, b, c, d):
    """A held temperature soaks into a cooled rod. The diffusivity spans two decades."""
    depth = np.sqrt(10 ** (2 * a - 2.3) * (T + 0.02))
    return _on_grid((1 + b) * erfc(X / depth / 2) * np.exp(-2 * c * T) + d * X * (1 - np.exp(-3 * T)))


def kink(a, b):
    return _on_grid(abs(a - 0.3 - 0.3 * b) * np.sin(4 * X + 2 * T) + 0.3 * _wave(b, a))


def yielding(a, b, c):
    """A stress that is capped at the yield strength."""
    return _on_grid(np.minimum((0.5 + 2 * a) * T * np.sin(np.pi * X ** (0.6 + c)), 0.4 + 0.6 * b))


def jump(a, b):
    return _on_grid(_wave(a, b) * (1 if b + 0.6 * a < 0.85 else -0.7))


def buckling(a, b, c):
    """Beyond a curved boundary, the second mode takes the place of the first."""
    return _on_grid((1 + c) * T * np.sin((1 + (a**2 + 0.7 * b > 0.65)) * np.pi * X) + 0.3 * b * X)


def pitchfork(a, b):
    return _on_grid(np.sqrt(max(a - 0.55, 0)) * T * np.sin(np.pi * X) + 0.06 * _wave(a, b))


def hopf(a, b, c):
    """Landau's equation: a small oscillation dies away, or grows to a limit cycle."""
    growth, start = 16 * (a - 0.4) + 1e-9, 0.02 + 0.05 * c
    squared = growth / (10 + (growth / start**2 - 10) * np.exp(-2 * growth * T))
    return _on_grid(np.sqrt(squared) * np.sin((4 + 2 * b) * T - 3 * X))


def noisy(a, b):
    rng = np.random.default_rng(zlib.crc32(np.array([a, b]).tobytes()))
    return _on_grid(_wave(a, b) + 0.15 * rng.normal(size=(len(T), len(X))))


def flash(a, b):
    """For two or three frames there is a burst, whose phase is sensitive to the parameters.

    It has more values than fitting keeps, and the burst falls between the frames that would be kept.
    """
    burst = np.exp(-(((MANY_T - 0.2) / 0.03) ** 2)) * np.sin(30 * MANY_X + 14 * a + 9 * b)
    return _on_grid(_wave(a, b, MANY_T, MANY_X) + burst, MANY_T, MANY_X)


def instability(a, b):
    """It grows so fast that only the last frames show it."""
    growth = np.exp(50 * (MANY_T - 1)) * (1 + b) * np.cos(25 * X + 12 * a * (1 + b))
    return _on_grid(_wave(b, a, MANY_T) + growth, MANY_T)


def twelve(*p):
    return _on_grid(sum(np.cos(2.2 * v + (k + 1) * X - T) / (1 + k / 3) for k, v in enumerate(p)))


def ignition(a, b):
    """Nothing happens but in a disc that is 7% of the space."""
    return _on_grid(1 + 4 * (np.hypot(a - 0.3, b - 0.68) < 0.15) * T * np.exp(-2 * X))


def resonance(a, b):
    return _on_grid(_wave(a, b) + 3 * np.exp(-((np.hypot(a - 0.62, b - 0.27) / 0.08) ** 2)) * np.sin(7 * X))
