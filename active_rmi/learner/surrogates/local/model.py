"""Fits the local GP, and turns its weights on known lines into fields."""

from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from active_rmi.errors import InputError
from active_rmi.learner.dataset import Dataset, Part
from active_rmi.learner.surrogates import Estimate, due_for_tuning
from active_rmi.learner.surrogates.local.belief import LineBelief
from active_rmi.learner.surrogates.local.geometry import Geometry, Metric
from active_rmi.learner.surrogates.local.samples import Digest, Samples
from active_rmi.learner.surrogates.local.tuning import choose_mirror, choose_structure, descend

COLD_STAGES, WARM_STAGES = 6, 3
RETUNING_GROWTH = 1.4
SETTLED_RUNS = 12  # a structure that was chosen on fewer is chosen again
SPREAD_NEIGHBOURS = 6
REMEMBERED_LINES = 16_384


class LocalGP:
    name = "local-gp"

    def fit(self, data: Dataset, state: dict[str, Any], rng: np.random.Generator | None) -> dict[str, Any]:
        if not data.initial_state(data.points[0]):
            raise InputError("The local-gp surrogate needs simulator.initial_state. Give one, or use pod-gp.")
        if rng and due_for_tuning(data, state, RETUNING_GROWTH):
            state = {"tuned_on": len(data), "metric": _tuned(data, state, rng).to_json()}
        # Always by way of the state, so that a rebuilt model is the same to the last bit.
        metric = Metric.from_json(state["metric"])
        data.transpose(metric.transposed)
        geometry, digest = Geometry(data, metric.transposed), Digest(data)
        self._data = data
        self.samples = Samples(data, geometry, digest, metric, geometry.principal_axes(metric))
        self._krige = lru_cache(max(2, REMEMBERED_LINES // data.lines))(partial(_Kriged, self.samples))
        return state

    def predict(self, point: np.ndarray, part: Part, without: int | None = None) -> Estimate:
        kriged, table, parity = (
            self._krige(tuple(point.tolist()), without),
            self._data.table(part),
            self.samples.parity,
        )
        mean = table.blend(kriged.chosen, kriged.kriging.weights, parity)

        def std() -> Tensor:
            """A line's expected error, shared among its cells by how its first neighbours differ there."""
            first = kriged.chosen[:, :SPREAD_NEIGHBOURS]
            distances = self.samples.digests(first).diff(dim=1).abs().mean(dim=(1, 2))
            return table.spread(first, mean, parity).mul_(
                (kriged.errors / (distances + 1e-12)).view(-1, 1, 1, 1)
            )

        return Estimate(mean, lambda: float(kriged.errors.mean()), std)

    def belief(self, points: np.ndarray) -> LineBelief:
        return LineBelief(self.samples, points)


class _Kriged:
    """For each line at one point: its neighbours, their weights, and its expected error."""

    def __init__(self, samples: Samples, point: tuple[float, ...], without: int | None) -> None:
        queries = samples.features_at(np.array([point]), images=1)[0, 0]
        self._samples = samples
        self.chosen = samples.select(
            queries, None if without is None else torch.full((len(queries),), without)
        )
        self.kriging = samples.krige(queries, self.chosen)

    @cached_property
    def errors(self) -> Tensor:
        return self._samples.expected_errors(self.kriging, self.chosen)


def _tuned(data: Dataset, state: dict[str, Any], rng: np.random.Generator) -> Metric:
    cold = state.get("tuned_on", 0) < SETTLED_RUNS
    metric = choose_structure(data, rng) if cold else Metric.from_json(state["metric"])
    data.transpose(metric.transposed)
    geometry, digest = Geometry(data, metric.transposed), Digest(data)
    metric = choose_mirror(data, geometry, digest, metric, rng)
    return descend(data, geometry, digest, metric, COLD_STAGES if cold else WARM_STAGES, rng)
