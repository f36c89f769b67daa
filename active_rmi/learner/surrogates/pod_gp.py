"""Proper orthogonal decomposition of whole runs, with a GP from the parameters to the modes' coefficients.

By the method of snapshots, every mode is a sum of runs. The modes share one kernel, so predicting all their
coefficients and summing them comes to one weight for each run, and no mode need be stored or cut off.

The kernel's variance knows only how far the runs are. How hard the fields are near a point, and in which
cells, is taken from what the GP misses of the nearest runs.
"""

from dataclasses import asdict
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from active_rmi.learner.dataset import Dataset
from active_rmi.learner.gp import Hyperparameters, ParameterGP
from active_rmi.learner.gp_tuning import retune, tune
from active_rmi.learner.selection import Selection
from active_rmi.learner.snapshots import snapshot_gram
from active_rmi.learner.surrogates import Estimate, Surrogate, due_for_tuning
from active_rmi.learner.uncertainty.belief import GaussianBelief

RETUNING_GROWTH = 1.1
FOLDS, MANY_RUNS = 4, 100  # with more runs, no one of them moves the hyperparameters
NEIGHBOURS, EVEN_SHARE = 6, 0.1  # they share the second evenly, and the rest by nearness
FLATTERY = 0.15  # up to 12 runs, new points are so much worse than left-out runs let one expect
BLOCK_VALUES = 65_536


class PodGP(Surrogate):
    def fit(self, data: Dataset) -> None:
        self._gram = snapshot_gram(data)
        if due_for_tuning(self, RETUNING_GROWTH):
            points = torch.as_tensor(data.points)
            warm = Hyperparameters(**self.state["kernel"]) if self.state else None
            kernel = tune(points, self._gram, warm, self.rng)
            self.state = {"tuned_on": len(data), "kernel": asdict(kernel), "folds": self._folds(kernel)}
        self._condition()

    def restore(self, data: Dataset) -> None:
        self._gram = snapshot_gram(data)
        self._condition()

    def predict(self, point: np.ndarray, selection: Selection) -> np.ndarray:
        return PodGP.estimate(self, point, selection).mean

    def estimate(self, point: np.ndarray, selection: Selection, without: int | None = None) -> Estimate:
        gp = self.gp if without is None else self._blind.get(self.data.keys[without], self.gp)
        weights, variance = gp.blend(point, without)
        table = torch.from_numpy(self.data.table(selection))
        scale = variance**0.5 * (1 + FLATTERY * min(12 / len(self.data), 1) ** 2 * (without is None))

        def misses() -> tuple[Tensor, Tensor]:
            runs, shares = _neighbours(gp, gp.points.new_tensor(point)[None], without)
            rows, sizes = gp.innovations(runs[0], without)
            return scale * shares[0, :, None] * rows, scale * shares[0] @ sizes

        def std() -> np.ndarray:
            rows = misses()[0].float()
            blocks = [
                (rows @ block).abs_().sum(dim=0) for block in table.flatten(1).split(BLOCK_VALUES, dim=1)
            ]
            return torch.cat(blocks).view(table.shape[1:]).numpy()

        mean = (weights.float() @ table.flatten(1)).view(table.shape[1:]).numpy()
        if "folds" not in self.state:  # an export of format 1, whose estimate was calibrated on this
            return Estimate(mean, lambda: (variance * gp.signal) ** 0.5, std)
        return Estimate(mean, lambda: float(misses()[1]), std)

    def belief(self, points: np.ndarray) -> GaussianBelief:
        queries = self.gp.points.new_tensor(points)
        runs, shares = _neighbours(self.gp, queries)
        scale = (shares * self._difficulty[runs]).sum(dim=1)
        return GaussianBelief(torch.outer(scale, scale) * self.gp.covariance(queries), self.gp.noise)

    def _condition(self) -> None:
        points = torch.as_tensor(self.data.points)
        self.gp = ParameterGP(points, self._gram, Hyperparameters(**self.state["kernel"]))

    @cached_property
    def _difficulty(self) -> Tensor:
        sizes = self.gp.innovations(torch.arange(len(self.data)))[1] + 1e-150
        return sizes / sizes.mean()

    @cached_property
    def _blind(self) -> dict[str, ParameterGP]:
        """For each run that the kernel was tuned on, a GP whose kernel was not."""
        gps: dict[str, ParameterGP] = {}
        for fold in self.state.get("folds", []):
            gps |= dict.fromkeys(
                fold["runs"], ParameterGP(self.gp.points, self._gram, Hyperparameters(**fold["kernel"]))
            )
        return gps

    def _folds(self, kernel: Hyperparameters) -> list[dict]:
        """A kernel that has seen a run flatters its left-out error, often by half."""
        data, folds = self.data, []
        for fold in range(FOLDS) if FOLDS < len(data) <= MANY_RUNS else ():
            kept = np.arange(len(data)) % FOLDS != fold
            own = retune(torch.as_tensor(data.points[kept]), self._gram[kept][:, kept], kernel)
            folds.append({"runs": data.keys[fold::FOLDS], "kernel": asdict(own)})
        return folds


def _neighbours(gp: ParameterGP, queries: Tensor, without: int | None = None) -> tuple[Tensor, Tensor]:
    """The runs nearest to each query, (queries, a few), and their shares."""
    distances = gp.distances(queries)
    if without is not None:
        distances[:, without] = torch.inf
    distances, runs = distances.topk(min(NEIGHBOURS, len(gp.points) - 1), largest=False)
    nearness = ((distances[:, :1] + 1e-12) / (distances + 1e-12)) ** 3
    return runs, EVEN_SHARE / runs.shape[1] + (1 - EVEN_SHARE) * nearness / nearness.sum(dim=1, keepdim=True)
