"""The lines of every run as samples, followed by their mirror images if those hold."""

from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding

from active_rmi.learner.dataset import Dataset
from active_rmi.learner.surrogates.local.geometry import Geometry, Metric, window_kernel
from active_rmi.learner.surrogates.local.kriging import Kriging, Neighbours
from active_rmi.learner.surrogates.local.lines import Lines

NEIGHBOURS, CONSIDERED = 32, 128
DIGEST_VALUES = 192


class Digest:
    """A few of each line's values, drawn by how much they vary and scaled so that their mean absolute
    difference estimates the error of the whole line."""

    def __init__(self, source: Lines) -> None:
        table, data = source.subsample, source.data
        lines = table.flatten(0, 1)
        some = lines[:: 1 + len(lines) // 1024 | 1]
        by_value = table.new_tensor(np.outer(data.frame_weights, data.encoding.importance))
        weights = by_value[..., None] * source.position_weights
        spread = ((some - some.mean(0)).abs().mean(0) * weights).flatten().double() + 1e-30
        chance = spread / spread.sum()
        quantiles = (torch.arange(DIGEST_VALUES) + 0.5) / DIGEST_VALUES
        columns = torch.searchsorted(chance.cumsum(0), quantiles).clamp(max=len(chance) - 1)
        self.channel = columns // table.shape[-1] % table.shape[-2]
        scale = weights.expand(lines.shape[1:]).flatten()[columns] / chance[columns].float()
        self.values = lines.flatten(1)[:, columns] * scale


class View:
    """The runs along one axis, with all that no metric changes."""

    def __init__(self, data: Dataset, axis: str) -> None:
        self.data, self.lines = data, Lines(data, axis)
        self.geometry, self.digest = Geometry(self.lines), Digest(self.lines)


class Samples:
    def __init__(self, view: View, metric: Metric) -> None:
        data, geometry, digest = view.data, view.geometry, view.digest
        self.geometry, self.metric, self.axes = geometry, metric, geometry.principal_axes(metric)
        self.points = torch.as_tensor(data.points, dtype=torch.float32)
        self.profiles = geometry.profiles(data.points, metric)
        self.lines = torch.from_numpy(view.lines.sampled)
        self.real = len(data) * len(self.lines)  # the index of the first mirror image
        self.parity = None if metric.parity is None else self.points.new_tensor(metric.parity)
        self._digests = digest.values
        if self.parity is not None:
            self._digests = torch.cat([digest.values, digest.values * self.parity[digest.channel]])
        self._kernel = window_kernel(metric, self.axes)
        known = self._features(self.profiles, self.points).transpose(0, 1).flatten(0, 2)
        self.neighbours = Neighbours(known, self.locate(torch.arange(len(known)))[0])

    def locate(self, index: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The run, the line, and 1 for a mirror image."""
        return index % self.real // len(self.lines), self.lines[index % len(self.lines)], index // self.real

    def features_at(self, points: np.ndarray) -> Tensor:
        """Those that runs at these points would add: (points, images, sampled lines, features)."""
        return self._features(self.geometry.profiles(points, self.metric), self.points.new_tensor(points))

    def queries_at(self, point: np.ndarray) -> Tensor:
        """(lines, features), for every line."""
        profiles, every = self.geometry.profiles(point[None], self.metric), torch.arange(self.geometry.lines)
        return self.geometry.features(
            profiles, self.points.new_tensor(point[None]), every, self.metric, self._kernel
        )[0]

    def digests(self, index: Tensor) -> Tensor:
        return embedding(index, self._digests)

    def select(self, queries: Tensor, avoid: Tensor | None) -> Tensor:
        return self.neighbours.informative(queries, NEIGHBOURS, CONSIDERED, float(self.metric.noise), avoid)

    def krige(self, queries: Tensor, chosen: Tensor) -> Kriging:
        return Kriging(embedding(chosen, self.neighbours.known) - queries[:, None], self.metric.noise)

    def expected_errors(self, kriging: Kriging, chosen: Tensor) -> Tensor:
        """Each query's standard deviation, at the signal's size among its own neighbours."""
        return kriging.variance.sqrt() * kriging.amplitude(self.digests(chosen))

    def _features(self, profiles: Tensor, points: Tensor) -> Tensor:
        """The unmirrored image comes first."""
        image = partial(self.geometry.features, profiles, points, self.lines, self.metric, self._kernel)
        return torch.stack([image()] if self.parity is None else [image(), image(mirrored=True)], dim=1)
