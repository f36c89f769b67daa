"""The local GP's uncertainty over candidates, and how another run would change it.

A joint posterior over every line of every candidate is out of reach. Instead a few lines of each are kriged,
and a line's variance is taken to follow how closely runs crowd it:

    variance ∝ crowding^(-DECAY),    crowding = Σ over runs of (distance to the run's nearest line)^(-4)
"""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from active_rmi.learner.surrogates.local.kriging import as_targets, distance_blocks
from active_rmi.learner.surrogates.local.samples import Samples

LINES = 12
NEIGHBOURS, RUNS = 16, 4
DECAY = 0.4
GOLDEN = 0.6180339887


class LineBelief:
    def __init__(self, samples: Samples, points: np.ndarray) -> None:
        self._samples = samples
        self._features = samples.features_at(points)
        # Golden-ratio steps cannot fall into time with a periodic geometry.
        lines = len(samples.lines)
        some = np.unique((lines * ((0.5 + GOLDEN * np.arange(LINES)) % 1)).astype(int))
        self._queries = self._features[:, 0, some].flatten(0, 1)
        chosen = samples.neighbours.nearest(self._queries, NEIGHBOURS, groups=RUNS)
        errors = samples.expected_errors(samples.krige(self._queries, chosen), chosen)
        self._errors = errors.view(len(points), -1).double() + 1e-12

    def variance(self) -> np.ndarray:
        return self._errors.mean(dim=1).square().numpy()

    def reduction(self) -> np.ndarray:
        after = self._errors * (1 + self._closeness / self._crowding) ** (-DECAY / 2)
        return self.variance() - after.mean(dim=2).square().numpy()

    def condition(self, index: int) -> None:
        closeness = self._closeness_of(self._features[index : index + 1])[0]
        self._errors *= (1 + closeness / self._crowding) ** (-DECAY / 2)
        self._crowding += closeness

    @cached_property
    def _crowding(self) -> Tensor:
        known, lines = self._samples.neighbours.known, len(self._samples.lines)
        by_run = known.view(-1, len(self._samples.points), lines, known.shape[1]).transpose(0, 1)
        return self._closeness_of(by_run).sum(dim=0)

    @cached_property
    def _closeness(self) -> Tensor:
        return self._closeness_of(self._features)

    def _closeness_of(self, runs: Tensor) -> Tensor:
        """From (runs, images, lines, features) to (runs, points, kriged lines)."""
        runs = runs.flatten(1, 2)
        nearest, each = torch.empty(len(runs), len(self._queries)), runs.shape[1]
        for rows, squared in distance_blocks(runs.flatten(0, 1), as_targets(self._queries), each):
            nearest[rows.start // each : rows.stop // each] = (
                squared.unflatten(0, (-1, each)).amin(dim=1).cpu()
            )
        return nearest.clamp(min=1e-6).double().pow(-2).view(len(runs), *self._errors.shape)
