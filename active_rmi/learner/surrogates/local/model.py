"""Fits the local GP, and turns its weights on known lines into fields."""

from functools import cached_property, lru_cache, partial

import numpy as np
import torch
from torch import Tensor

from active_rmi.learner.dataset import Dataset
from active_rmi.learner.selection import Selection
from active_rmi.learner.surrogates import Estimate, Surrogate, due_for_tuning
from active_rmi.learner.surrogates.local.belief import LineBelief
from active_rmi.learner.surrogates.local.geometry import Metric
from active_rmi.learner.surrogates.local.samples import Samples, View
from active_rmi.learner.surrogates.local.tuning import tune

RETUNING_GROWTH = 1.4
SETTLED_RUNS = 12  # a metric that was fitted on fewer is no start for the next
SPREAD_NEIGHBOURS, LARGEST_SCALE = 6, 3
REMEMBERED_LINES = 16_384


class LocalGP(Surrogate):
    def unsuited(self, data: Dataset) -> str | None:
        if not data.layout.domain.axes:
            return f"The local-gp surrogate needs a grid, and the runs are on {data.layout.domain.kind}."
        if not data.initial_state:
            return "The local-gp surrogate needs simulator.initial_state. Give one, or use pod-gp."
        return None

    def fit(self, data: Dataset) -> None:
        same_channels = self.state.get("channels") == data.encoding.channels
        view = None
        if due_for_tuning(self, RETUNING_GROWTH) or not same_channels:
            settled = same_channels and self.state["tuned_on"] >= SETTLED_RUNS
            view, metric = tune(data, Metric.from_json(self.state["metric"]) if settled else None, self.rng)
            self.state = {
                "tuned_on": len(data),
                "channels": data.encoding.channels,
                "metric": metric.to_json(),
            }
        self._condition(view)

    def restore(self, data: Dataset) -> None:
        self._condition(None)

    def predict(self, point: np.ndarray, selection: Selection) -> np.ndarray:
        return LocalGP.estimate(self, point, selection).mean

    def estimate(self, point: np.ndarray, selection: Selection, without: int | None = None) -> Estimate:
        kriged, parity = self._krige(tuple(point.tolist()), without), self.samples.parity
        table, wanted = self._lines.table(selection)
        mean = table.blend(kriged.chosen[wanted], kriged.kriging.weights[wanted], parity)

        def std() -> np.ndarray:
            """A line's expected error, shared among its cells by how its first neighbours differ there."""
            chosen, weights, errors = (
                kriged.chosen[wanted],
                kriged.kriging.weights[wanted],
                kriged.errors[wanted],
            )
            digests = self.samples.digests(chosen)
            spread = (digests[:, :SPREAD_NEIGHBOURS] - weights[:, None] @ digests).abs().mean(dim=(1, 2))
            # Neighbours may agree in the digest and differ elsewhere, so the scale is bounded.
            scales = errors / (spread + errors / LARGEST_SCALE).clamp(min=1e-30)
            return table.spread(chosen[:, :SPREAD_NEIGHBOURS], mean, scales, parity)

        return Estimate(mean, lambda: float(kriged.errors.mean()), std)

    def belief(self, points: np.ndarray) -> LineBelief:
        return LineBelief(self.samples, points)

    def frame_bytes(self) -> np.ndarray:
        return self._lines.frame_bytes()

    def _condition(self, view: View | None) -> None:
        # Always by way of the state, so that a restored model is the same to the last bit.
        metric = Metric.from_json(self.state["metric"])
        view = view or View(self.data, metric.axis)
        self._lines, self.samples = view.lines, Samples(view, metric)
        self._krige = lru_cache(max(2, REMEMBERED_LINES // view.lines.count))(partial(_Kriged, self.samples))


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
