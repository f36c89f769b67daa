"""A model's uncertainty over a set of candidates, and how simulating one would change it."""

from typing import Protocol

import numpy as np
from torch import Tensor


class Belief(Protocol):
    """Variances may be in any one unit: only their ratios are used."""

    def variance(self) -> np.ndarray:
        """(points,)"""

    def reduction(self) -> np.ndarray:
        """(points, points). Entry [i, j] is the fall in variance at j if i is simulated."""

    def condition(self, index: int) -> None:
        """Take it that this point will be simulated."""


class GaussianBelief:
    """The closed forms for a joint Gaussian, whose variance does not depend on the values seen."""

    def __init__(self, covariance: Tensor, noise: float) -> None:
        self._covariance = covariance.numpy().copy()
        self._noise = noise

    def variance(self) -> np.ndarray:
        return np.maximum(self._covariance.diagonal(), 0) + 1e-3 * self._noise

    def reduction(self) -> np.ndarray:
        return self._covariance**2 / (self.variance() + self._noise)[:, None]

    def condition(self, index: int) -> None:
        column = self._covariance[index]
        self._covariance -= np.outer(column, column) / (self.variance()[index] + self._noise)
