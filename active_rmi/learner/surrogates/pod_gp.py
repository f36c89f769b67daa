"""Proper orthogonal decomposition of whole runs, with a GP from the parameters to the modes' coefficients.

By the method of snapshots, every mode is a sum of runs. The modes share one kernel, so predicting all their
coefficients and summing them comes to one weight for each run, and no mode need be stored or cut off.
"""

import math
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from torch import Tensor

from active_rmi.learner.dataset import Dataset, Part
from active_rmi.learner.device import best_device
from active_rmi.learner.gp import Hyperparameters, ParameterGP, tune
from active_rmi.learner.surrogates import Estimate, due_for_tuning
from active_rmi.learner.uncertainty.belief import GaussianBelief

RETUNING_GROWTH = 1.1
BLOCK_VALUES = 4_000_000
GRAM_PRODUCTS = 1e11


class PodGP:
    name = "pod-gp"

    def fit(self, data: Dataset, state: dict[str, Any], rng: np.random.Generator | None) -> dict[str, Any]:
        self._data = data
        self._spreads: dict[tuple[bytes, bool], Tensor] = {}
        self._same_lines = torch.arange(data.lines)[:, None] + data.lines * torch.arange(len(data))
        points, gram = torch.as_tensor(data.points), _snapshot_gram(data)
        if rng and due_for_tuning(data, state, RETUNING_GROWTH):
            warm = Hyperparameters(**state["kernel"]) if state else None
            state = {"tuned_on": len(data), "kernel": asdict(tune(points, gram, warm, rng))}
        self.gp = ParameterGP(points, gram, Hyperparameters(**state["kernel"]))
        # Scales a cell's spread over the runs to its GP variance.
        self._per_spread = self.gp.signal / max(float(gram.trace()) / len(data), 1e-300)
        return state

    def predict(self, point: np.ndarray, part: Part, without: int | None = None) -> Estimate:
        if without is None:
            weights, variance = self.gp.weights(self.gp.points.new_tensor(point)[None])
        else:
            weights, variance = self.gp.weights_without(without)
        # What the weights leave of one goes to the mean of the runs in use, so a constant stays constant.
        used = torch.ones_like(weights[0])
        if without is not None:
            used[without] = 0
        weights = weights[0] + (1 - weights.sum()) * used / used.sum()
        share, uncertainty = float(variance) * self._per_spread, (float(variance) * self.gp.signal) ** 0.5
        return Estimate(
            self._blend(part, weights), lambda: uncertainty, lambda: share**0.5 * self._spread(part)
        )

    def belief(self, points: np.ndarray) -> GaussianBelief:
        return GaussianBelief(self.gp.covariance(self.gp.points.new_tensor(points)), self.gp.noise)

    def _blend(self, part: Part, weights: Tensor) -> Tensor:
        return self._data.table(part).blend(self._same_lines, weights.float().expand(self._data.lines, -1))

    def _spread(self, part: Part) -> Tensor:
        key = part.frames.tobytes(), part is self._data.sketched
        if key not in self._spreads:
            centre = self._blend(part, torch.ones(len(self._data)) / len(self._data))
            self._spreads = {key: self._data.table(part).spread(self._same_lines, centre)}
        return self._spreads[key]


def _snapshot_gram(data: Dataset) -> Tensor:
    """The mean product of each two centred runs, in units of the fields' ranges."""
    sketch, fields, device = data.sketch, len(data.layout.names), best_device()
    gram = torch.zeros(len(sketch), len(sketch), dtype=torch.float64, device=device)
    # Thousands of runs make this dear, and it sets only the kernel, so then some of the lines stand for all.
    sketch = sketch[:, :: math.ceil(len(sketch) * sketch.numel() / GRAM_PRODUCTS) | 1]
    for block in sketch.split(max(1, BLOCK_VALUES // sketch[:, 0].numel()), dim=1):
        scaled = ((block - block.mean(dim=0)) * data.inverse_ranges)[..., :fields, :].flatten(1)
        scaled = scaled.to(device, torch.float64)
        gram += scaled @ scaled.T
    return gram.cpu() / sketch[0].numel()
