"""Proper orthogonal decomposition of whole runs, with a GP from the parameters to the modes' coefficients.

By the method of snapshots, every mode is a sum of runs. The modes share one kernel, so predicting all their
coefficients and summing them comes to one weight for each run, and no mode need be stored or cut off.
"""

import math
from dataclasses import asdict

import numpy as np
import torch
from torch import Tensor

from active_rmi.learner.dataset import Dataset
from active_rmi.learner.device import best_device
from active_rmi.learner.gp import Hyperparameters, ParameterGP
from active_rmi.learner.gp_tuning import tune
from active_rmi.learner.selection import Selection
from active_rmi.learner.surrogates import Estimate, Surrogate, due_for_tuning
from active_rmi.learner.uncertainty.belief import GaussianBelief

RETUNING_GROWTH = 1.1
BLOCK_VALUES = 4_000_000
GRAM_PRODUCTS = 1e11


class PodGP(Surrogate):
    def fit(self, data: Dataset) -> None:
        gram = _snapshot_gram(data)
        if due_for_tuning(self, RETUNING_GROWTH):
            warm = Hyperparameters(**self.state["kernel"]) if self.state else None
            kernel = tune(torch.as_tensor(data.points), gram, warm, self.rng)
            self.state = {"tuned_on": len(data), "kernel": asdict(kernel)}
        self._condition(gram)

    def restore(self, data: Dataset) -> None:
        self._condition(_snapshot_gram(data))

    def predict(self, point: np.ndarray, selection: Selection) -> np.ndarray:
        return self._sum(selection, self.gp.blend(point)[0])

    def estimate(self, point: np.ndarray, selection: Selection, without: int | None = None) -> Estimate:
        weights, variance = self.gp.blend(point, without)
        share, uncertainty = variance * self._per_spread, (variance * self.gp.signal) ** 0.5
        mean = self._sum(selection, weights)
        return Estimate(mean, lambda: uncertainty, lambda: share**0.5 * self._spread(selection))

    def belief(self, points: np.ndarray) -> GaussianBelief:
        return GaussianBelief(self.gp.covariance(self.gp.points.new_tensor(points)), self.gp.noise)

    def _condition(self, gram: Tensor) -> None:
        self._spreads: dict[bool, tuple[Selection, np.ndarray]] = {}
        self.gp = ParameterGP(
            torch.as_tensor(self.data.points), gram, Hyperparameters(**self.state["kernel"])
        )
        # Scales a cell's spread over the runs to its GP variance.
        self._per_spread = self.gp.signal / max(float(gram.trace()) / len(gram), 1e-300)

    def _sum(self, selection: Selection, weights: Tensor) -> np.ndarray:
        table = torch.from_numpy(self.data.table(selection))
        return (weights.float() @ table.flatten(1)).view(table.shape[1:]).numpy()

    def _spread(self, selection: Selection) -> np.ndarray:
        """The runs' mean distance from their mean. The subsample's is kept, and that of the last other."""
        slot, count = selection == self.data.subsample, len(self.data)
        if slot not in self._spreads or self._spreads[slot][0] != selection:
            centre = torch.from_numpy(self._sum(selection, torch.ones(count) / count))
            total, step = torch.zeros_like(centre), torch.empty_like(centre)
            for run in torch.from_numpy(self.data.table(selection)):
                total += torch.sub(run, centre, out=step).abs_()
            self._spreads[slot] = selection, total.div_(count).numpy()
        return self._spreads[slot][1]


def _snapshot_gram(data: Dataset) -> Tensor:
    """The weighted mean product of each two centred runs, in units of the fields' ranges."""
    table, device = torch.from_numpy(data.table(data.subsample)), best_device()
    # Thousands of runs make this dear, and it sets only the kernel, so then some of the cells stand for all.
    step = math.ceil(len(table) * table.numel() / GRAM_PRODUCTS) | 1
    cell_weights = torch.from_numpy(data.subsample_layout.domain.weights[::step])
    scales = torch.from_numpy(data.encoding.importance)[:, None] * (cell_weights / cell_weights.sum()).sqrt()
    gram = torch.zeros(len(table), len(table), dtype=torch.float64, device=device)
    size = max(1, BLOCK_VALUES // table[..., 0].numel())
    for block, scale in zip(table[..., ::step].split(size, dim=3), scales.split(size, dim=1), strict=True):
        scaled = ((block - block.mean(dim=0, dtype=torch.float64)) * scale).flatten(1).to(device)
        gram += scaled @ scaled.T
    return gram.cpu() / (table.shape[1] * table.shape[2])
