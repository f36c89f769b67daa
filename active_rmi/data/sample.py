"""A completed run, and reading it onto a campaign's layout."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from active_rmi.data.domain.base import checksum
from active_rmi.data.fields import Fields, FrameReader, Layout
from active_rmi.data.fills import find_fill, without_fills
from active_rmi.data.run import point_key
from active_rmi.data.space import Params


@dataclass(frozen=True)
class Sample:
    """A completed run, as the simulator gave it.

    Attributes:
        params: Its point.
        layout: Its own fields, times and domain.
        read: Gives its frames, on that layout.
        content: Changes whenever its values do.
        free: It cost no budget.
    """

    params: Params
    layout: Layout
    read: FrameReader
    content: str
    free: bool = False

    @classmethod
    def of(cls, params: Params, fields: Fields) -> Self:
        """A run that is held in memory."""
        return cls(
            params, fields.layout, fields.flat.__getitem__, checksum(fields.layout.digest, fields.flat)
        )

    @property
    def key(self) -> str:
        """Its name in a saved model, which says nothing of when it arrived."""
        values = point_key(self.params)
        names = "".join(f" {value}" for value in values if isinstance(value, str))
        return checksum(self.content + names, np.array([v for v in values if not isinstance(v, str)], float))

    def on(self, layout: Layout, fills: np.ndarray | None = None) -> np.ndarray:
        """(frames, fields, cells) on another layout. `fills`, one for each of its fields, become NaN."""
        by_name = {} if fills is None else dict(zip(layout.names, fills, strict=True))
        own = np.array([by_name.get(name, np.nan) for name in self.layout.names])[:, None]
        return layout.resample(self.layout, lambda frames: without_fills(self.read(frames), own))

    def fields(self, layout: Layout, fills: np.ndarray | None = None) -> Fields:
        """On another layout. Where that one moves, the run keeps its own cells' places.

        Args:
            layout: The other.
            fills: As for `on`. Without them, the run's own are not blended with values, and are kept.
        """
        own = self.fill_values(layout) if fills is None else fills
        values = self.on(layout, own)
        if fills is None and not np.isnan(own).all():
            values = np.where(np.isnan(values), own[:, None].astype(values.dtype), values)
        return Fields(replace(layout, domain=self.layout.domain if layout.moving else layout.domain), values)

    def fill_values(self, layout: Layout) -> np.ndarray:
        """For each of the layout's fields, the fill value that its first or last frame holds, or NaN."""
        ends = self.read(np.unique([0, len(self.layout.t) - 1])).swapaxes(0, 1)
        found = dict(zip(self.layout.names, map(find_fill, ends), strict=True))
        return np.array([found.get(name, np.nan) for name in layout.names])
