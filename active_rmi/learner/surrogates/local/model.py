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
from active_rmi.learner.surrogates.local.kriging import Kriging
from active_rmi.learner.surrogates.local.samples import Samples, View
from active_rmi.learner.surrogates.local.tuning import tune

RETUNING_GROWTH = 1.4
SETTLED_RUNS = 12  # a metric that was fitted on fewer is no start for the next
SPREAD_NEIGHBOURS, LARGEST_SCALE = 6, 3
REMEMBERED_LINES, BLOCK_LINES = 16_384, 2048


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
        lines, parity, where = self._lines, self.samples.parity, (tuple(point.tolist()), without)
        whole = selection != self.data.subsample and len(lines.subsampled) < lines.count
        table, kriged = lines.table(selection), self._krige(*where, whole)
        mean = table.blend(kriged.chosen, kriged.weights, parity)
        return Estimate(
            mean,
            lambda: float(self._krige(*where, False).errors.mean()),
            lambda: table.spread(kriged.chosen[:, :SPREAD_NEIGHBOURS], mean, kriged.scales, parity),
        )

    def belief(self, points: np.ndarray) -> LineBelief:
        return LineBelief(self.samples, points)

    def frame_bytes(self) -> np.ndarray:
        return self._lines.frame_bytes()

    def _condition(self, view: View | None) -> None:
        # Always by way of the state, so that a restored model is the same to the last bit.
        metric = Metric.from_json(self.state["metric"])
        view = view or View(self.data, metric.axis)
        self._lines, self.samples = view.lines, Samples(view, metric)
        self._krige = lru_cache(max(2, REMEMBERED_LINES // view.lines.count))(
            partial(_Kriged, self.samples, view.lines.subsampled)
        )


class _Kriged:
    """Each line's neighbours, their weights, and its expected error: for all lines, or the subsample's."""

    def __init__(
        self,
        samples: Samples,
        subsampled: np.ndarray,
        point: tuple[float, ...],
        without: int | None,
        whole: bool,
    ) -> None:
        self._samples, self._queries = (
            samples,
            samples.queries_at(np.array(point))[slice(None) if whole else subsampled],
        )
        self._blocks = [
            slice(start, start + BLOCK_LINES) for start in range(0, len(self._queries), BLOCK_LINES)
        ]
        avoid = None if without is None else torch.full((len(self._queries),), without)
        self.chosen = samples.select(self._queries, avoid)
        self._last: tuple[slice, Kriging] | None = None
        self.weights = torch.cat([self._kriging(block).weights for block in self._blocks])

    @cached_property
    def errors(self) -> Tensor:
        return torch.cat(
            [self._samples.expected_errors(self._kriging(b), self.chosen[b]) for b in self._blocks]
        )

    @cached_property
    def scales(self) -> Tensor:
        """A line's expected error is shared among its cells by how its first neighbours differ there."""
        spreads = []
        for block in self._blocks:
            digests = self._samples.digests(self.chosen[block])
            misses = digests[:, :SPREAD_NEIGHBOURS] - self.weights[block, None] @ digests
            spreads.append(misses.abs().mean(dim=(1, 2)))
        # Neighbours may agree in the digest and differ elsewhere, so the scale is bounded.
        return self.errors / (torch.cat(spreads) + self.errors / LARGEST_SCALE).clamp(min=1e-30)

    def _kriging(self, block: slice) -> Kriging:
        """Only one block's factors are kept, since they are far larger than its weights."""
        if self._last is None or self._last[0] != block:
            self._last = block, self._samples.krige(self._queries[block], self.chosen[block])
        return self._last[1]
