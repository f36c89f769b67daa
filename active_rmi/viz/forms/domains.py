"""Which form suits a domain, and where one of three dimensions can be sliced."""

import math
from collections.abc import Mapping

import numpy as np

from active_rmi.data.domain import Domain, Mesh
from active_rmi.data.fields import Layout
from active_rmi.errors import InputError
from active_rmi.viz.forms import grids, meshes
from active_rmi.viz.forms.kinds import Curve, Extent, Form, Number, Slice

MESH_STEPS = 100  # of a slice, from one side of a mesh to the other
CLEARANCE = 25  # steps beyond a surface, from where all of it is seen even if it moves


def is_trace(layout: Layout) -> bool:
    """With no space, time is the axis: a whole history is one frame."""
    return not layout.domain.shape and len(layout.t) > 1


def form_of(layout: Layout, most_pixels: int, cut: Slice | None = None) -> Form:
    """A grid is thinned to `most_pixels` a side. A volume is drawn at `cut`, or else at its usual slice."""
    domain = layout.domain
    if not domain.shape:
        times = Extent("t", float(layout.t[0]), float(layout.t[-1]))
        return Curve(times, layout.t, np.arange(len(layout.t))) if is_trace(layout) else Number()
    cut = cut or usual_slice(domain)
    axes = [extent for name, extent in extents(domain).items() if not cut or name != cut.axis]
    if isinstance(domain, Mesh):
        return meshes.raster(domain, *axes, cut) if len(axes) > 1 else meshes.curve(domain, *axes)
    if len(axes) == 1:
        return Curve(axes[0], domain.axes["x"], np.arange(domain.size))
    return grids.raster(domain, axes[0], axes[1], cut, most_pixels)


def form_beside(first: Form, layout: Layout, most_pixels: int, cut: Slice | None) -> Form:
    """For another run of the same campaign. If only one of the two lies flat, both take the `first` form."""
    if not layout.moving:
        return first
    form = form_of(layout, most_pixels, cut)
    return form if [axis.name for axis in form.axes] == [axis.name for axis in first.axes] else first


def extents(domain: Domain) -> dict[str, Extent]:
    """Along each axis that is drawn, in the order x, y, z."""
    if isinstance(domain, Mesh):
        return meshes.extents(domain)
    return {name: grids.extent(name, domain.axes[name]) for name in sorted(domain.axes)}


def slice_stops(domain: Domain) -> dict[str, list[float]]:
    """For each axis, the positions at which a slider stops. Empty unless there are three axes."""
    if len(axes := extents(domain)) < 3:
        return {}
    if not isinstance(domain, Mesh):
        return {name: domain.axes[name].tolist() for name in axes}
    shares = np.arange(MESH_STEPS + 1 + CLEARANCE * _is_surface(domain)) / MESH_STEPS
    stops = {name: low + shares * (high - low) for name, low, high in axes.values()}
    # Rounding error would label zero as 5.551e-17.
    return {name: np.where(abs(s) < 1e-12 * np.ptp(s), 0, s).tolist() for name, s in stops.items()}


def usual_slice(domain: Domain, axis: str | None = None, through: int | None = None) -> Slice | None:
    """Through the middle of a solid, or the cell `through`; clear of a surface; and None for the rest."""
    if not (stops := slice_stops(domain)):
        return None
    if isinstance(domain, Mesh) and _is_surface(domain):
        axis = axis or meshes.facing_axis(domain)
        return Slice(axis, stops[axis][-1])
    axis = axis or next((name for name in stops if len(stops[name]) == 1), "z")
    if through is None:
        return Slice(axis, stops[axis][len(stops[axis]) // 2])
    return Slice(axis, float(domain.coordinates[through, "xyz".index(axis)]))


def chosen_slice(wanted: str | Mapping[str, float | str] | None, domain: Domain | None) -> Slice | None:
    """A user's "z=0.4", {"z": 0.4} or plain "z". With no domain yet, only the spelling is checked."""
    if wanted is None:
        return usual_slice(domain) if domain else None
    text = ",".join(f"{k}={v}" for k, v in wanted.items()) if isinstance(wanted, Mapping) else str(wanted)
    axis, placed, number = (part.strip() for part in text.partition("="))
    try:
        position = float(number) if placed else 0.0
    except ValueError:
        position = math.nan
    if axis not in ("x", "y", "z") or not math.isfinite(position):
        raise InputError(f"A slice is an axis and a position on it, such as z=0.4, not {text!r}.")
    if domain is None:
        return None
    if len(axes := extents(domain)) < 3:
        raise InputError(f"Only three dimensions can be sliced, and these fields have {len(axes)}.")
    if not placed:
        return usual_slice(domain, axis)
    _, low, high = axes[axis]
    slack = 1e-6 * (high - low)
    if position < low - slack or (position > high + slack and not _is_surface(domain)):
        raise InputError(f"The slice {text} misses the domain, whose {axis} is from {low:.8g} to {high:.8g}.")
    return Slice(axis, position if _is_surface(domain) else min(max(position, low), high))


def _is_surface(domain: Domain) -> bool:
    """Segments count too: neither fills a volume."""
    return isinstance(domain, Mesh) and domain.cell_dimension < 3
