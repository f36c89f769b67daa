"""Turns fields into the channels that surrogates learn, and predicted channels into physical fields.

A channel is float32, of a size near one in any units, and has a finite value in every cell. So no surrogate
need know of units, precision, holes or signs. The fields come first, and then up to two more kinds:

- Where holes move, each such field has the signed distance to its holes, and is continued into them.
- Where runs hold a vacuum, the last channel is 1 in material and 0 outside. Velocity jumps at that edge, and
  a weighted sum of runs would smear it. So the edge is put at one half, and velocity is the material's alone.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import get_args

import numpy as np

from active_rmi.config.schema import Role
from active_rmi.data.domain import Domain
from active_rmi.data.fields import Layout
from active_rmi.data.precision import suits_float32
from active_rmi.errors import InputError
from active_rmi.learner.jit import by_rows, jit
from active_rmi.learner.statistics import FieldStatistics

FLOOR_SHARE = 0.1  # below this share of its least value, a positive field is bent to stay above zero
DEEPEST = 1e3  # times below that, so that float32 does not round it to zero
UNDERSHOOT = 1e-3  # a density that a simulator takes further below zero than this is a perturbation
FAINT = 1e-3  # of the largest density: less than this, in an inexact field, is taken for a vacuum
LARGE_OFFSET = 4  # a field this many ranges from zero is centred
FARTHEST_HOLE = 0.25  # of the domain's size
STD_FLOOR = 1e-7  # of the range: float32 resolves no better

Cells = np.ndarray | None  # rising indices, or None for all


def find_roles(names: tuple[str, ...], given: Mapping[Role, str]) -> dict[str, str]:
    """The field in each role: the one that the config names, or else the one of that name."""
    for role, name in given.items():
        if name not in names:
            raise InputError(f"physics.roles.{role}: there is no field {name!r}, only {', '.join(names)}.")
    return {role: role for role in get_args(Role) if role in names} | dict(given.items())


class Encoding:
    """Arrays are (frames, fields or channels, cells). A field's channel is (value or log - offset) / scale.

    Attributes:
        channels: How many there are.
        importance: (channels,): one over each one's range, and zero for one that is constant or no field.
        dtype: Of physical fields: float32, unless that would lose something.
        keeps_zero: A cell in which every field is zero is zero in every channel.
    """

    def __init__(self, layout: Layout, roles: Mapping[str, str], statistics: FieldStatistics) -> None:
        extremes, names = statistics.extremes, layout.names
        low, high = (np.where(np.isfinite(end), end, 0) for end in (extremes.low, extremes.high))
        self._domain, self._reference, self._fills = layout.domain, extremes.reference, statistics.fills
        self.logarithmic = np.isin(names, statistics.logarithmic or ())
        self.low, top = (np.log(end, where=self.logarithmic, out=end.copy()) for end in (low, high))
        self.span = (top - self.low) * (extremes.ranges > 0)
        # Powers of two round nothing, and seldom change as runs arrive.
        size = np.maximum(np.abs(self.low), np.abs(top))
        self.scale = np.ldexp(1.0, np.frexp(np.where(self.span > 0, self.span, size))[1])
        self.offset = np.where(
            size > LARGE_OFFSET * self.scale, np.rint(self.low / self.scale) * self.scale, 0
        )
        # Cells that never change, and lie outside what the others do, are not learned but put back.
        usual = (extremes.low[:, None] <= self._reference) & (self._reference <= high[:, None])
        self._pinned = ~(extremes.changing | usual)
        self._pinned_fields = np.flatnonzero(self._pinned.any(axis=1))
        self._holed = np.flatnonzero(extremes.holes_move)

        self._density = names.index(roles["density"]) if "density" in roles else -1
        is_density = (np.arange(len(names)) == self._density) & (low >= -UNDERSHOOT * high) & (high > 0)
        self._density = self._density if is_density.any() else -1
        self.floor = np.where(low >= 0, FLOOR_SHARE * low, np.where(is_density, low, -np.inf))
        self._ceiling = np.where(self.logarithmic, top + self.span / 2, np.inf)  # keeps an exponential finite
        self._is_velocity = np.isin(names, [name for role, name in roles.items() if role != "density"])
        exact_vacuum = statistics.has_vacuum and not statistics.vacuum_moves and low[self._density] == 0
        self.has_vacuum = bool(is_density.any() and self._is_velocity.any() and exact_vacuum)
        self.offset[self._is_velocity & self.has_vacuum] = 0
        self._least_density, self._faint = statistics.least_density, FAINT * high[self._density]

        self.channels = len(names) + len(self._holed) + self.has_vacuum
        self.importance = np.zeros(self.channels, np.float32)
        self.importance[: len(names)] = self.scale / np.where(self.span > 0, self.span, np.inf)
        self.keeps_zero = not (self.offset.any() or self.logarithmic.any() or len(self._holed))
        fixed = np.fmax.reduce(np.abs(self._reference), axis=1, where=self._pinned, initial=0).astype(float)
        self.dtype = np.float32 if suits_float32(low, high) and suits_float32(fixed, fixed) else np.float64
        self._std_floor = STD_FLOOR * np.where(self.span > 0, self.span, size) / self.scale

    def encodes_like(self, other: "Encoding") -> bool:
        names = "scale", "offset", "logarithmic", "_pinned", "_holed", "has_vacuum"
        return all(np.array_equal(getattr(self, name), getattr(other, name)) for name in names)

    def encode(self, values: np.ndarray, cells: Cells = None) -> np.ndarray:
        """The channels at some cells, from fields at all of them."""
        fields = len(self.scale)
        out = np.empty((len(values), self.channels, _at(values[0, 0], cells).size), np.float32)
        for field in range(fields):
            own = values[:, field]
            if field in self._holed:
                own, distance = _continued(self._domain, own)
                out[:, fields + self._holed.searchsorted(field)] = _at(distance, cells)
            own = _at(own, cells)
            if field == self._density and self.has_vacuum:
                out[:, -1] = own > 0
            if self.logarithmic[field]:
                own = np.log(np.maximum(own, self.floor[field], dtype=float))
            with np.errstate(over="ignore"):  # only in pinned cells
                own = own - self.offset[field] if self.offset[field] else own
                np.divide(own, self.scale[field], out=out[:, field], casting="same_kind")
            if field in self._pinned_fields or field in self._holed:
                out[:, field][_at(self._pinned[field], cells) | np.isnan(out[:, field])] = 0
        return out

    def with_material(self, channels: np.ndarray) -> np.ndarray:
        """All the channels, for a model that predicts no edge of the vacuum, and none exactly empty."""
        if not self.has_vacuum:
            return channels
        material = channels[:, self._density] > self._faint / self.scale[self._density]
        return np.concatenate([channels, material[:, None]], axis=1)

    def decode(self, channels: np.ndarray, cells: Cells = None, out: np.ndarray | None = None) -> np.ndarray:
        """Physical fields. They still have values in holes that move: see `open_holes`."""
        shape = len(channels), len(self.scale), channels.shape[2]
        out = np.empty(shape, self.dtype) if out is None else out
        maps = np.array([self.scale, self.offset, self.floor, self._ceiling, self.logarithmic])
        vacuum = [
            self._density if self.has_vacuum else -1,
            self._is_velocity,
            min(self._least_density, self._faint),
        ]
        by_rows(_decode, [maps, *vacuum], [np.ascontiguousarray(channels, np.float32), out], 2 * out.size)
        for field in self._pinned_fields:
            np.copyto(
                out[:, field], _at(self._reference[field], cells), where=_at(self._pinned[field], cells)
            )
        return out

    def unclipped(self, channels: np.ndarray) -> np.ndarray:
        """The fields as the surrogate gave them, with nothing made physical."""
        scale, offset = (part.astype(self.dtype)[:, None] for part in (self.scale, self.offset))
        values = channels[:, : len(scale)] * scale + offset
        values[:, self.logarithmic] = np.exp(np.fmin(values, self._ceiling[:, None])[:, self.logarithmic])
        return values

    def decode_std(
        self,
        std: np.ndarray,
        mean: np.ndarray,
        cells: Cells = None,
        factors: np.ndarray | None = None,
        out: np.ndarray | None = None,
    ) -> np.ndarray:
        """From the channels' `std` times `factors`, (frames, fields), and the decoded `mean`.

        It is never less than what rounding does.
        """
        out = np.empty(mean.shape, self.dtype) if out is None else out
        for field, own in enumerate(out.swapaxes(0, 1)):
            floor = self.dtype(self._std_floor[field] or 1e-30)
            np.add(std[:, field], floor, out=own)
            if factors is not None:
                np.maximum(own * factors[:, field, None], floor, out=own)
            own *= self.dtype(self.scale[field])
            if self.logarithmic[field]:
                own *= mean[:, field]
            if field in self._pinned_fields:
                rounding = STD_FLOOR * np.abs(mean[0, field]) + np.finfo(self.dtype).tiny
                np.copyto(own, rounding, where=_at(self._pinned[field], cells))
        return out

    def replace_frame(self, frame: np.ndarray, known: Mapping[int, np.ndarray]) -> None:
        """Put fields that are `known`, by their indices, into one decoded frame, and keep it physical."""
        for field, values in known.items():
            np.copyto(
                frame[field], np.maximum(values, self.floor[field]), where=~np.isnan(values + frame[field])
            )
        if known and self.has_vacuum:
            frame[np.ix_(self._is_velocity, frame[self._density] == 0)] = 0

    def open_holes(self, channels: np.ndarray, *fields: np.ndarray) -> None:
        """Put NaN into decoded `fields` wherever these channels have a hole that moves."""
        for place, field in enumerate(self._holed, start=len(self.scale)):
            for values in fields:
                values[:, field][channels[:, place] < 0] = np.nan

    def restore_fills(self, mean: np.ndarray, std: np.ndarray | None = None) -> None:
        """Where the simulator writes a fill value for NaN, so does a prediction."""
        for field in np.flatnonzero(~np.isnan(self._fills)):
            empty = np.isnan(mean[:, field])
            mean[:, field][empty] = self._fills[field]
            if std is not None:
                std[:, field][empty] = STD_FLOOR * abs(self._fills[field])

    def is_pinned(self, cells: np.ndarray) -> np.ndarray:
        """(*cells' shape, channels): where `decode` puts a fixed value, whatever was predicted."""
        return np.pad(self._pinned, [(0, self.channels - len(self.scale)), (0, 0)]).T[cells]

    def is_scored(self, truth: np.ndarray, cells: Cells = None) -> np.ndarray:
        """Shaped like `truth`: where intervals are judged. That is in material, where there is a density."""
        scored = ~np.isnan(truth) & ~_at(self._pinned, cells)
        return scored if self._density < 0 else scored & (truth[:, self._density, None] > 0)


def _at(values: np.ndarray, cells: Cells) -> np.ndarray:
    return values if cells is None else values.take(cells, axis=-1)


def _continued(domain: Domain, field: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(frames, cells) with each hole's nearest value in it, and the signed distance to the holes' edge."""
    continued, signed = field.copy(), np.empty(field.shape, np.float32)
    for values, distance in zip(continued, signed, strict=True):
        empty = np.isnan(values)
        distance[:] = np.where(empty, -FARTHEST_HOLE, FARTHEST_HOLE)
        if empty.any() and not empty.all():
            nearest, away = _across_edge(domain, np.packbits(empty).tobytes())
            values[empty] = values[nearest[empty]]
            distance *= np.minimum(away / FARTHEST_HOLE, 1)
    return continued, signed


@lru_cache(maxsize=4)  # a run's fields and frames mostly have the same holes
def _across_edge(domain: Domain, holes: bytes) -> tuple[np.ndarray, np.ndarray]:
    return domain.across_edge(np.unpackbits(np.frombuffer(holes, np.uint8), count=domain.size) > 0)


@jit
def _decode(
    maps: np.ndarray,
    density: int,
    is_velocity: np.ndarray,
    least: float,
    channels: np.ndarray,
    out: np.ndarray,
) -> None:
    """`density` is -1 where there is no vacuum."""
    for frame in range(len(out)):
        material = channels[frame, -1]
        for field in range(out.shape[1]):
            own, into = channels[frame, field], out[frame, field]
            scale, offset, floor, ceiling, logarithmic = maps[:, field]
            if logarithmic:
                for i in range(len(into)):
                    into[i] = max(np.exp(min(own[i] * scale + offset, ceiling)), floor)
            elif density >= 0 and field == density:
                for i in range(len(into)):
                    into[i] = max(own[i] * scale, least) if material[i] > 0.5 else 0
            elif density >= 0 and is_velocity[field]:
                for i in range(len(into)):
                    into[i] = max(own[i] / material[i] * scale, floor) if material[i] > 0.5 else 0
            elif floor > 0:  # it goes on falling, so that a search for its least value is not misled
                for i in range(len(into)):
                    value = own[i] * scale + offset
                    into[i] = value if value > floor else floor / min(2 - value / floor, DEEPEST)
            else:
                for i in range(len(into)):
                    into[i] = max(own[i] * scale + offset, floor)
