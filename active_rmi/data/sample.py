"""A completed run, and reading it onto a campaign's layout."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from active_rmi.data.domain.base import checksum
from active_rmi.data.fields import Fields, FrameReader, Layout
from active_rmi.data.run import point_key
from active_rmi.data.space import Params

# What codes conventionally write where there is no value. It counts as that only if it dwarfs all else.
FILL_VALUES = np.array([-999, -9999, -99999, 1e20, -1e20, 1e30, -1e30, 1e35, -1e35, 9.969209968386869e36])
FILL_MARGIN = 100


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
        return checksum(self.content, np.array(point_key(self.params), dtype=float))

    def on(self, layout: Layout, fills: np.ndarray | None = None) -> np.ndarray:
        """(frames, fields, cells) on another layout. `fills`, one for each of its fields, become NaN."""
        if fills is None or np.isnan(fills).all():
            return layout.resample(self.layout, self.read)
        by_name = dict(zip(layout.names, fills, strict=True))
        own = np.array([by_name.get(name, np.nan) for name in self.layout.names])[:, None]

        def read(frames: np.ndarray) -> np.ndarray:
            values = self.read(frames)
            return np.where(_matches(values, own), np.nan, values)

        return layout.resample(self.layout, read)

    def fields(self, layout: Layout) -> Fields:
        """On another layout. Where that one moves, the run keeps its own cells' places."""
        domain = self.layout.domain if layout.moving else layout.domain
        return Fields(replace(layout, domain=domain), self.on(layout))

    def fill_values(self, layout: Layout) -> np.ndarray:
        """For each of the layout's fields, the fill value that its last frame holds, or NaN."""
        found = {}
        for name, values in zip(
            self.layout.names, self.read(np.array([len(self.layout.t) - 1]))[0], strict=True
        ):
            sizes = np.nan_to_num(np.abs(values))
            for fill in FILL_VALUES[_matches(values[sizes.argmax()], FILL_VALUES)]:
                if 0 < FILL_MARGIN * sizes[~_matches(values, fill)].max(initial=0) < abs(fill):
                    found[name] = fill
        return np.array([found.get(name, np.nan) for name in layout.names])


def _matches(values: np.ndarray, fill: np.ndarray) -> np.ndarray:
    return np.abs(values - fill) <= 1e-6 * np.abs(fill)  # it may have passed through float32
