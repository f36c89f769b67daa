"""An observed frame or history, checked against a campaign's fields and domain."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from active_rmi.data.domain import Grid, Mesh
from active_rmi.data.domain.base import Resampler
from active_rmi.data.fields import Layout
from active_rmi.data.stencil import slack, span
from active_rmi.errors import InputError

UNNAMED = ""  # the key of an array that does not say which fields it holds
PLACES = ("x", "y", "z", "points")
FINER = 0.75  # cells smaller than this share of the campaign's are averaged over them
LARGEST_VALUE = 1e30


@dataclass(frozen=True, eq=False)
class Observation:
    """What one instrument saw.

    Attributes:
        layout: Its own fields and cells.
        values: (frames, fields, cells), and NaN where hidden.
        times: Of its frames, rising. None for one frame whose time is unknown.
        pixels: How many of the user's values went into each of these, on average.
        campaign: The campaign's layout.
    """

    layout: Layout
    values: np.ndarray
    times: np.ndarray | None
    pixels: float
    campaign: Layout

    def cells_of(self, frames: np.ndarray) -> np.ndarray:
        """What it would see of some of the campaign's frames. Both are (frames, fields, cells)."""
        if self.layout.names != self.campaign.names:
            frames = frames[:, list(map(self.campaign.names.index, self.layout.names))]
        return self._resampler(frames) if self._resampler else frames

    @cached_property
    def _resampler(self) -> Resampler | None:
        own, source = self.layout.domain, self.campaign.domain
        return None if own == source else own.resampler(source)


def observe(
    arrays: Mapping[str, Any], layout: Layout, names: Sequence[str] = (), frame: int | None = None
) -> Observation:
    """`arrays` holds fields. It may hold its own axes or `points`, and a `mask` that is true where hidden.

    With several times `t`, it is a history, unless one `frame` is picked from it.
    """
    given = {_spelled(key, (*layout.names, *PLACES, "t", "mask")): value for key, value in arrays.items()}
    for vector in layout.vectors.keys() & given.keys():
        given |= dict(zip(layout.vectors[vector], np.moveaxis(given[vector], -1, 0), strict=False))
    domain, axes = layout.domain, {} if layout.moving else layout.domain.axes
    own = {name: _coordinates(name, given[name]) if name in given else axes[name] for name in axes}
    if isinstance(domain, Mesh) and "points" in given and not layout.moving:
        domain = _probes(given, domain)
    shape, times = tuple(map(len, own.values())) if own else domain.shape, _times(given, layout, frame)
    whole = (1 if times is None else len(times), *shape)
    chosen = _chosen(given, layout, names, shape, frame is not None or times is not None)
    if times is None:
        chosen = {name: _frame(array, len(shape), frame) for name, array in chosen.items()}
    values = np.stack([_shaped(name, array, whole) for name, array in chosen.items()])
    if "mask" in given:
        mask = _numbers("The mask", given["mask"])
        mask = _shaped("The mask", mask, whole if mask.size > np.prod(shape) else (1, *shape))
        if not np.isin(mask, (0, 1)).all():
            raise InputError("The mask must hold 1 or true where a cell is hidden, and 0 or false elsewhere.")
        values[:, np.broadcast_to(mask == 1, whole)] = np.nan
    values[np.isinf(values)] = np.nan
    if (np.abs(values) > LARGEST_VALUE).any():
        raise InputError(f"The observation has values beyond {LARGEST_VALUE:g}. Write a missing one as NaN.")
    if times is not None:
        start, end = span(layout.t)
        kept = [index for index in times.argsort(kind="stable") if start <= times[index] <= end]
        values, times = values[:, kept], times[kept]
    counts, sums = np.isfinite(values).astype(float), np.nan_to_num(values)
    for position, name in enumerate(axes, start=2):
        own[name], (sums, counts) = _gathered(own[name], axes[name], [sums, counts], position)
    if not (seen := counts.any(axis=tuple(range(1, counts.ndim)))).any():
        spans = ({} if times is None else {"t": layout.t}) | axes
        reach = "".join(f", {name} from {axis[0]:.4g} to {axis[-1]:.4g}" for name, axis in spans.items())
        raise InputError(
            f"No cell of the observation is both unmasked and within the campaign's domain{reach}. "
            "Check the mask, and the coordinates' units."
        )
    seen_names = tuple(name for name, kept in zip(chosen, seen, strict=True) if kept)
    seen_layout = replace(layout, names=seen_names, vectors={}, domain=Grid(**own) if own else domain)
    means = (sums / np.where(counts > 0, counts, np.nan))[seen].swapaxes(0, 1)
    means, pixels = means.reshape(*means.shape[:2], -1), float(1 / (1 / counts[counts > 0]).mean())
    return Observation(seen_layout, means, layout.t if len(layout.t) == 1 else times, pixels, layout)


def _times(given: Mapping[str, Any], layout: Layout, frame: int | None) -> np.ndarray | None:
    if frame is not None or np.size(given.get("t", 0)) < 2:
        return None
    if len(layout.t) == 1:
        raise InputError("The observation has several frames, and the campaign one. Choose one with --frame.")
    times = _numbers("t", given["t"])
    if times.ndim != 1 or not np.isfinite(times).all():
        raise InputError("t must list the observation's times, as finite numbers.")
    return times


def _probes(given: Mapping[str, Any], mesh: Mesh) -> Mesh:
    """Where an observation of a mesh was made."""
    points, dimensions = _numbers("points", given["points"]), mesh.points.shape[1]
    if points.ndim != 2 or points.shape[1] != dimensions or not np.isfinite(points).all():
        raise InputError(f"points must be finite coordinates, shaped (n, {dimensions}).")
    return mesh if np.array_equal(points, mesh.points) else Mesh(points)


def field_named(name: str, layout: Layout) -> str:
    if (known := _spelled(name, layout.names)) not in layout.names:
        raise InputError(f"There is no field {name!r}. The campaign's fields are {', '.join(layout.names)}.")
    return known


def _spelled(name: str, known: Sequence[str]) -> str:
    return name if name in known else next((k for k in known if k.casefold() == str(name).casefold()), name)


def _chosen(
    given: Mapping[str, Any], layout: Layout, names: Sequence[str], shape: tuple[int, ...], has_frames: bool
) -> dict[str, np.ndarray]:
    wanted = list(dict.fromkeys(field_named(name, layout) for name in names))
    if UNNAMED in given:
        array, wanted = _numbers("The observation", given[UNNAMED]), wanted or list(layout.names)
        axis = int(has_frames)  # of the fields, in a stack of them
        if array.ndim == len(shape) + 1 + axis and array.shape[axis] == len(wanted):
            return dict(zip(wanted, np.moveaxis(array, axis, 0), strict=True))
        if len(wanted) == 1:
            return {wanted[0]: array}
        raise InputError(
            f"The observation, of shape {array.shape}, does not say which field it is. "
            f"Name it with --field: the campaign's are {', '.join(layout.names)}."
        )
    wanted = wanted or [name for name in layout.names if name in given]
    if missing := [name for name in wanted or layout.names if name not in given]:
        held = ", ".join(map(repr, given)) or "nothing"
        raise InputError(f"The observation has no {' or '.join(missing)}. It holds {held}.")
    return {name: _numbers(name, given[name]) for name in wanted}


def _numbers(name: str, given: Any) -> np.ndarray:
    try:
        return np.ma.filled(np.ma.asarray(given).astype(float, casting="same_kind"), np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} is not an array of real numbers.") from error


def _coordinates(name: str, given: Any) -> np.ndarray:
    axis = np.atleast_1d(_numbers(name, given))
    if axis.ndim == 2:  # as numpy.meshgrid gives them
        axis = axis[0] if (axis == axis[:1]).all() else axis[:, 0]
    if axis.ndim != 1 or not np.isfinite(axis).all() or len(np.unique(axis)) < len(axis) or not len(axis):
        raise InputError(f"{name} must list the centres of the cells: finite numbers, with none repeated.")
    return axis


def pick_frame(frame: int | None, count: int) -> int:
    if frame is None and count > 1:
        raise InputError(
            f"The observation has {count} frames. Choose one with --frame, from 0 to {count - 1}, "
            "or give their times as t."
        )
    if not -count <= (frame or 0) < count:
        raise InputError(f"There is no frame {frame}. The observation's are 0 to {count - 1}.")
    return frame or 0


def _frame(array: np.ndarray, dimensions: int, frame: int | None) -> np.ndarray:
    if array.ndim == dimensions + 1 and array.shape[1:] != (1,):
        return array[pick_frame(frame, len(array))]
    pick_frame(frame, 1)
    return array


def _shaped(name: str, array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """`shape` begins with the frames."""
    if array.squeeze().shape != tuple(size for size in shape if size != 1):
        shape = shape[1:] if shape[0] == 1 else shape
        cure = (
            "Transpose it: rows are y, and columns x."
            if array.shape == shape[::-1]
            else "For another grid, give the cells' centres with it, as x, y and z, or as points."
        )
        raise InputError(f"{name} has shape {array.shape}, but the grid is {shape}. {cure}")
    return array.reshape(shape)


def _gathered(
    own: np.ndarray, campaign: np.ndarray, arrays: list[np.ndarray], position: int
) -> tuple[np.ndarray, list[np.ndarray]]:
    """An axis in rising order and within the campaign's, with the arrays summed where its cells are finer."""
    order = own.argsort()
    own = own[order]
    finer = min(len(own), len(campaign)) > 1 and np.median(np.diff(own)) < FINER * np.median(
        np.diff(campaign)
    )
    ends = np.diff(campaign)[[0, -1]] / 2 if finer else slack(campaign)[[0, -1]]
    inside = (own >= campaign[0] - ends[0]) & (own <= campaign[-1] + ends[1])
    own, arrays = own[inside], [array.take(order[inside], position) for array in arrays]
    if not (finer and len(own)):
        return own.clip(campaign[0], campaign[-1]), arrays
    starts = np.unique(np.searchsorted((campaign[1:] + campaign[:-1]) / 2, own), return_index=True)[1]
    centres = np.add.reduceat(own, starts) / np.diff([*starts, len(own)])
    return centres.clip(campaign[0], campaign[-1]), [np.add.reduceat(a, starts, position) for a in arrays]
