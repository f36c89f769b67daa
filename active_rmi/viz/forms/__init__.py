"""Turns a frame on any domain into a raster, a curve or a number. Only this tells the domains apart."""

from active_rmi.viz.forms.domains import (
    chosen_slice,
    extents,
    form_beside,
    form_of,
    is_trace,
    slice_stops,
    usual_slice,
)
from active_rmi.viz.forms.kinds import Curve, Extent, Form, Number, Raster, Slice, window

__all__ = [
    "Curve",
    "Extent",
    "Form",
    "Number",
    "Raster",
    "Slice",
    "chosen_slice",
    "extents",
    "form_beside",
    "form_of",
    "is_trace",
    "slice_stops",
    "usual_slice",
    "window",
]
