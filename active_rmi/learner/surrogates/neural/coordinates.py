"""The network's inputs, and the units of its outputs."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from active_rmi.learner.dataset import Dataset
from active_rmi.learner.encoding import FARTHEST_HOLE, Encoding

# Each input runs between plus and minus these. A network varies fastest along its widest input, so it
# resolves fronts in space, and stays smooth between the few runs.
POSITION, TIME, PARAMETERS = 4.0, 2.0, 0.4
LARGEST_GROWTH = 3  # of a field's range, beyond which earlier weights are no good start


@dataclass(frozen=True)
class Inputs:
    places: Tensor  # (cells, dimensions), from -1 to 1
    bulk: Tensor  # see `Space.bulk`
    last_frame: int
    size: int

    @classmethod
    def of(cls, data: Dataset) -> Self:
        places = data.layout.domain.coordinates
        extents = np.ptp(places, axis=0)
        places = (2 * (places - places.min(axis=0)) - extents) / np.where(extents > 0, extents, np.inf)
        size = places.shape[1] + 1 + data.space.dimension
        return cls(
            torch.from_numpy(places).float(),
            torch.from_numpy(data.space.bulk).float(),
            len(data.all_frames) - 1,
            size,
        )

    def to(self, device: torch.device) -> Self:
        return replace(self, places=self.places.to(device), bulk=self.bulk.to(device))

    def __call__(self, points: Tensor, frames: Tensor, cells: Tensor) -> Tensor:
        """(..., size), from rows of the unit cube, and the indices of frames and cells, which broadcast."""
        return self.anywhere(points, frames, self.places[cells])

    def anywhere(self, points: Tensor, frames: Tensor, places: Tensor) -> Tensor:
        """Time is counted in frames, since a simulator writes them closer where more happens."""
        times = TIME * (2 * frames - self.last_frame) / max(self.last_frame, 1)
        points = (points.float() - self.bulk[0]) / (self.bulk[1] - self.bulk[0])
        parts = POSITION * places.float(), times[..., None].float(), PARAMETERS * (2 * points - 1)
        shape = np.broadcast_shapes(*(part.shape[:-1] for part in parts))
        return torch.cat([part.expand(*shape, -1) for part in parts], dim=-1)


@dataclass(frozen=True)
class Outputs:
    """A field, or its logarithm, is `middle` + `span` × output. These stay fixed as runs arrive."""

    middle: list[float]
    span: list[float]
    kinds: list[bool]  # which fields are logarithms, and then which have holes that move

    @classmethod
    def of(cls, data: Dataset) -> Self:
        encoding = data.encoding
        kinds = [*encoding.logarithmic.tolist(), *data.statistics.extremes.holes_move.tolist()]
        return cls((encoding.low + encoding.span / 2).tolist(), encoding.span.tolist(), kinds)

    def suits(self, data: Dataset) -> bool:
        now = self.of(data)
        return now.kinds == self.kinds and bool((np.divide(now.span, LARGEST_GROWTH) <= self.span).all())

    def to_fields(self, outputs: Tensor) -> Tensor:
        """From (..., outputs) to (fields, ...), in physical units and float64."""
        rows = zip(outputs.double().unbind(-1), self.middle, self.span, self.kinds, strict=False)
        return torch.stack([(m + s * row).exp() if log else m + s * row for row, m, s, log in rows])

    def to_channels(self, encoding: Encoding) -> tuple[Tensor, Tensor]:
        """Each output's gain and shift. The vacuum's edge has no output: see `Encoding.with_material`."""
        holes = encoding.channels - encoding.has_vacuum - len(self.span)
        gain = np.append(self.span / encoding.scale, [2 * FARTHEST_HOLE] * holes)
        shift = np.append((self.middle - encoding.offset) / encoding.scale, [0] * holes)
        return torch.from_numpy(gain).float(), torch.from_numpy(shift).float()
