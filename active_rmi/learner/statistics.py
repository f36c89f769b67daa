"""What one pass over every frame of the runs finds. It is saved, so that no run is gone through twice."""

import base64
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from active_rmi.data.fields import Layout
from active_rmi.learner.measure import Extremes

PER_FIELD = ("low", "high", "rounding", "holes_move")


@dataclass(frozen=True, eq=False)
class FieldStatistics:
    """Every entry is a minimum, a maximum or a union, so the order of the runs changes none."""

    runs: frozenset[str]
    extremes: Extremes
    fills: np.ndarray  # (fields,): the value that stands for none, or NaN
    support: np.ndarray  # (frames, axes of the domain's shape, 2): the start and stop of all that is not zero
    least_density: float = np.inf  # above zero
    has_vacuum: bool = False
    vacuum_moves: bool = False  # the simulator gives a velocity where there is no density
    logarithmic: tuple[str, ...] | None = None  # the fields to learn as logarithms, once that is decided

    @classmethod
    def empty(cls, layout: Layout, reference: np.ndarray, fills: np.ndarray) -> Self:
        support = np.tile([layout.domain.size, 0], (len(layout.t), len(layout.domain.shape), 1))
        return cls(frozenset(), Extremes.of(reference), fills, support)

    def including(
        self,
        layout: Layout,
        frames: np.ndarray,
        values: np.ndarray,
        present: np.ndarray,
        roles: Mapping[str, str],
    ) -> Self:
        """With some frames of one more run.

        Args:
            layout: The campaign's.
            frames: Their indices.
            values: (frames, fields, cells).
            present: (fields,), false for one that this run lacks.
            roles: The field in each role.
        """
        support, filled = self.support.copy(), (values != 0).any(axis=1).reshape(-1, *layout.domain.shape)
        for axis, length in enumerate(layout.domain.shape):
            along = np.moveaxis(filled, axis + 1, 1).reshape(len(frames), length, -1).any(axis=2)
            starts = np.where(along.any(axis=1), along.argmax(axis=1), layout.domain.size)
            stops = (length - along[:, ::-1].argmax(axis=1)) * along.any(axis=1)
            support[frames, axis, 0] = np.minimum(support[frames, axis, 0], starts)
            support[frames, axis, 1] = np.maximum(support[frames, axis, 1], stops)
        merged = replace(self, extremes=self.extremes.including(values, present), support=support)
        if "density" not in roles:
            return merged
        density = values[:, layout.names.index(roles["density"])]
        empty = density == 0
        velocities = (
            values[:, layout.names.index(name)] for role, name in roles.items() if role != "density"
        )
        return replace(
            merged,
            least_density=min(self.least_density, float(np.where(density > 0, density, np.inf).min())),
            has_vacuum=self.has_vacuum or bool(empty.any()),
            vacuum_moves=self.vacuum_moves or any(((np.abs(v) > 0) & empty).any() for v in velocities),
        )

    def to_json(self) -> dict[str, Any]:
        """Numbers that JSON lacks are written as text."""
        changing = zlib.compress(np.packbits(self.extremes.changing).tobytes())
        return {
            name: list(map(repr, getattr(self.extremes, name).astype(float).tolist())) for name in PER_FIELD
        } | {
            "changing": base64.b64encode(changing).decode(),
            "fills": list(map(repr, self.fills.tolist())),
            "support": self.support.tolist(),
            "least_density": repr(self.least_density),
            "has_vacuum": self.has_vacuum,
            "vacuum_moves": self.vacuum_moves,
            "logarithmic": list(self.logarithmic or ()),
        }

    @classmethod
    def from_json(cls, record: Mapping[str, Any], runs: frozenset[str], reference: np.ndarray) -> Self:
        """`reference` is any frame of those `runs`."""
        low, high, rounding, holes_move = (np.array(record[name], dtype=float) for name in PER_FIELD)
        bits = np.frombuffer(zlib.decompress(base64.b64decode(record["changing"])), np.uint8)
        changing = np.unpackbits(bits, count=reference.size).reshape(reference.shape).astype(bool)
        return cls(
            runs,
            Extremes(reference, changing, low, high, rounding, holes_move > 0),
            np.array(record["fills"], dtype=float),
            np.array(record["support"], dtype=int),
            float(record["least_density"]),
            record["has_vacuum"],
            record["vacuum_moves"],
            tuple(record["logarithmic"]),
        )
