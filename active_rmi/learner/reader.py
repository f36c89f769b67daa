"""Reads a campaign's runs for learning."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from active_rmi.data.fields import Layout
from active_rmi.data.sample import Sample
from active_rmi.data.space import Space


@dataclass(frozen=True, eq=False)
class SampleReader:
    """Reads runs onto a layout, and supplies a field that a run lacks from the nearest runs that have it."""

    space: Space
    layout: Layout
    samples: Sequence[Sample]
    fills: np.ndarray

    def __call__(self, sample: Sample, frames: np.ndarray) -> np.ndarray:
        layout = self.layout.at(frames)
        values = sample.on(layout, self.fills)
        for field, name in enumerate(layout.names):
            if name not in sample.layout.names:
                values[:, field] = sum(
                    weight * donor.on(layout, self.fills)[:, field]
                    for weight, donor in self._donors(sample, name)
                )
        return values

    def _donors(self, sample: Sample, name: str) -> list[tuple[float, Sample]]:
        """The weights are those of a plane through the donors, so that the field stays smooth."""
        donors = [other for other in self.samples if name in other.layout.names]
        offsets = self.space.to_unit(d.params for d in donors) - self.space.to_unit([sample.params])
        nearest = np.linalg.norm(offsets, axis=1).argsort(kind="stable")[: 2 * self.space.dimension + 2]
        centre = offsets[nearest].mean(axis=0)
        weights = 1 / len(nearest) - centre @ np.linalg.pinv(offsets[nearest] - centre, rcond=0.1)
        return [(weight, donors[index]) for weight, index in zip(weights.tolist(), nearest, strict=True)]
