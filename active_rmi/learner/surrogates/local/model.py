from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from active_rmi.errors import InputError
from active_rmi.learner.dataset import Dataset
from active_rmi.learner.surrogates import Estimate, due_for_tuning
from active_rmi.learner.surrogates.local.belief import LineBelief
from active_rmi.learner.surrogates.local.geometry import Geometry, Metric
from active_rmi.learner.surrogates.local.samples import Digest, Samples
from active_rmi.learner.surrogates.local.tuning import choose_mirror, choose_structure, descend

COLD_STAGES, WARM_STAGES = 6, 3
RETUNING_GROWTH = 1.4
SETTLED_RUNS = 12  # a structure that was chosen on fewer is chosen again
SPREAD_NEIGHBOURS = 6
REMEMBERED_POINTS = 256


class LocalGP:
    name = "local-gp"

    def fit(self, data: Dataset, state: dict[str, Any], rng: np.random.Generator | None) -> dict[str, Any]:
        if not data.initial_state(data.points[0]):
            raise InputError("The local-gp surrogate needs simulator.initial_state. Give one, or use pod-gp.")
        if rng and due_for_tuning(data, state, RETUNING_GROWTH):
            state = {"tuned_on": len(data), "metric": _tuned(data, state, rng).to_json()}
        # Always by way of the state, so that a rebuilt model is the same to the last bit.
        metric = Metric.from_json(state["metric"], data.device)
        data.transpose(metric.transposed)
        geometry, digest = Geometry(data, metric.transposed), Digest(data)
        self._data = data
        self.samples = Samples(data, geometry, digest, metric, geometry.principal_axes(metric))
        self._krige = lru_cache(REMEMBERED_POINTS)(self._krige_at)
        return state

    def predict(self, point: np.ndarray, frames: np.ndarray, without: int | None = None) -> Estimate:
        chosen, weights, errors = self._krige(tuple(point.tolist()), without)
        table = self._data.table(frames).flatten(0, 1)
        mean = self._blend(table, chosen, weights)
        return Estimate(mean, float(errors.mean()), lambda: self._std(table, chosen, errors, mean))

    def belief(self, points: np.ndarray) -> LineBelief:
        return LineBelief(self.samples, points)

    def _krige_at(self, point: tuple[float, ...], without: int | None) -> tuple[Tensor, Tensor, Tensor]:
        """For each line: its neighbours, their weights, and its expected error."""
        queries = self.samples.features_at(np.array([point]))[0, 0]
        avoid = None if without is None else torch.full((len(queries),), without, device=queries.device)
        chosen = self.samples.select(queries, avoid)
        kriging = self.samples.krige(queries, chosen)
        return chosen, kriging.weights, self.samples.expected_errors(kriging, chosen)

    def _blend(self, table: Tensor, chosen: Tensor, weights: Tensor) -> Tensor:
        """Weighted sums of lines. Mirror images are summed apart, since they are not stored."""
        real, parity = self.samples.real, self.samples.parity

        def summed(wanted: Tensor) -> Tensor:
            counts = wanted.sum(dim=1)
            starts = counts.cumsum(0) - counts
            sums = embedding_bag(
                chosen[wanted] % real,
                table.flatten(1),
                starts,
                mode="sum",
                per_sample_weights=weights[wanted],
            )
            return sums.view(-1, *table.shape[1:])

        lines = summed(chosen < real)
        return lines if parity is None else lines.addcmul_(summed(chosen >= real), parity[:, None])

    def _std(self, table: Tensor, chosen: Tensor, errors: Tensor, mean: Tensor) -> Tensor:
        """A line's expected error, shared among its cells by how much its first neighbours differ there."""
        spread, ones = torch.zeros_like(mean), torch.ones_like(errors)[:, None]
        first = chosen[:, :SPREAD_NEIGHBOURS]
        for neighbour in first.T:
            spread += self._blend(table, neighbour[:, None], ones).sub_(mean).abs_()
        distances = self.samples.digests(first).diff(dim=1).abs().mean(dim=(1, 2))
        return spread.mul_((errors / (distances + 1e-12) / first.shape[1]).view(-1, 1, 1, 1))


def _tuned(data: Dataset, state: dict[str, Any], rng: np.random.Generator) -> Metric:
    cold = state.get("tuned_on", 0) < SETTLED_RUNS
    metric = choose_structure(data, rng) if cold else Metric.from_json(state["metric"], data.device)
    data.transpose(metric.transposed)
    geometry, digest = Geometry(data, metric.transposed), Digest(data)
    metric = choose_mirror(data, geometry, digest, metric, rng)
    return descend(data, geometry, digest, metric, COLD_STAGES if cold else WARM_STAGES, rng)
