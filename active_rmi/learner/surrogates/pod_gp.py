"""Proper orthogonal decomposition of whole runs, with a GP from the parameters to the modes' coefficients.

By the method of snapshots, every mode is a sum of runs. The modes share one kernel, so predicting all their
coefficients and summing them comes to one weight for each run, and no mode need be stored or cut off.
"""

from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from torch import Tensor

from active_rmi.learner.belief import GaussianBelief
from active_rmi.learner.dataset import Dataset
from active_rmi.learner.gp import Hyperparameters, ParameterGP, tune
from active_rmi.learner.surrogates import Estimate, due_for_tuning

RETUNING_GROWTH = 1.1
BLOCK_VALUES = 4_000_000


class PodGP:
    name = "pod-gp"

    def fit(self, data: Dataset, state: dict[str, Any], rng: np.random.Generator | None) -> dict[str, Any]:
        self._data = data
        self._spreads: dict[bytes, Tensor] = {}
        points, gram = torch.as_tensor(data.points, device=data.device), _snapshot_gram(data)
        if rng and due_for_tuning(data, state, RETUNING_GROWTH):
            warm = Hyperparameters(**state["kernel"]) if state else None
            state = {"tuned_on": len(data), "kernel": asdict(tune(points, gram, warm, rng))}
        self.gp = ParameterGP(points, gram, Hyperparameters(**state["kernel"]))
        # Scales a cell's spread over the runs to its GP variance.
        self._per_spread = self.gp.signal / max(float(gram.trace()) / len(data), 1e-300)
        return state

    def predict(self, point: np.ndarray, frames: np.ndarray, without: int | None = None) -> Estimate:
        if without is None:
            weights, variance = self.gp.weights(self.gp.points.new_tensor(point)[None])
        else:
            weights, variance = self.gp.weights_without(without)
        # What the weights leave of one goes to the mean of the runs in use, so a constant stays constant.
        used = torch.ones_like(weights[0])
        if without is not None:
            used[without] = 0
        weights = weights[0] + (1 - weights.sum()) * used / used.sum()
        table = self._data.table(frames)
        mean = (weights.float() @ table.flatten(1)).view(table.shape[1:])
        share = float(variance) * self._per_spread
        return Estimate(
            mean, (float(variance) * self.gp.signal) ** 0.5, lambda: share**0.5 * self._spread(frames)
        )

    def belief(self, points: np.ndarray) -> GaussianBelief:
        return GaussianBelief(self.gp.covariance(self.gp.points.new_tensor(points)), self.gp.noise)

    def _spread(self, frames: np.ndarray) -> Tensor:
        if frames.tobytes() not in self._spreads:
            table = self._data.table(frames)
            centre, spread = table.mean(dim=0), torch.zeros_like(table[0])
            for run in table:
                spread += (run - centre).abs_()
            self._spreads = {frames.tobytes(): spread / len(table)}
        return self._spreads[frames.tobytes()]


def _snapshot_gram(data: Dataset) -> Tensor:
    """The mean product of each two centred runs, in units of the fields' ranges."""
    table, fields = data.table(data.sketch_frames), len(data.layout.names)
    gram = table.new_zeros(len(table), len(table), dtype=torch.float64)
    for block in table.split(max(1, BLOCK_VALUES // table[:, 0].numel()), dim=1):
        scaled = ((block - block.mean(dim=0)) * data.inverse_ranges)[..., :fields, :].flatten(1).double()
        gram += scaled @ scaled.T
    return gram / table[0].numel()
