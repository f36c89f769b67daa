"""Predicts where a domain's cells lie, when that depends on the parameters."""

import numpy as np
import torch

from active_rmi.data.domain import Domain
from active_rmi.learner.dataset import Dataset
from active_rmi.learner.gp import ParameterGP
from active_rmi.learner.gp_tuning import tune

TUNING_VALUES = 5000


class DomainMotion:
    """A plane through the runs' positions, which is exact for a stretch or a shift, and a GP for the rest."""

    def __init__(self, data: Dataset) -> None:
        self._domains = [sample.layout.domain for sample in data.samples]
        step = 1 + len(self._domains[0].positions) // TUNING_VALUES | 1
        positions = np.array([domain.positions[::step] for domain in self._domains])
        self._terms = np.column_stack([np.ones(len(data)), data.points - 0.5])
        self._plane = np.linalg.pinv(self._terms)
        rest = torch.from_numpy((positions - self._terms @ self._plane @ positions) / np.ptp(positions))
        points, gram = torch.as_tensor(data.points), rest @ rest.T
        self._gp = ParameterGP(points, gram, tune(points, gram, None, np.random.default_rng(0)))

    def __call__(self, point: np.ndarray) -> Domain:
        by_gp = self._gp.blend(point)[0].numpy()
        weights = by_gp + (np.append(1, point - 0.5) - by_gp @ self._terms) @ self._plane
        positions = np.zeros_like(self._domains[0].positions)
        for weight, domain in zip(weights, self._domains, strict=True):
            positions += weight * domain.positions
        return self._domains[0].moved(positions)
