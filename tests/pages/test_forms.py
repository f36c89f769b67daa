"""Each kind of domain as pixels, as a curve or as a number."""

import numpy as np
import pytest
from pages import shapes
from pages.shapes import ell, ramp

from active_rmi.data.arrays import read_arrays
from active_rmi.data.domain.simplices import SPLITS
from active_rmi.errors import InputError
from active_rmi.viz.forms import Slice, chosen_slice, form_of, slice_stops, usual_slice

ORIGIN = 0, 0


def drawn(arrays, cut=None):
    """The first frame's pixels, and where each lies."""
    run = read_arrays(arrays)
    form = form_of(run.layout, 100, chosen_slice(cut, run.layout.domain))
    image = form.sample(run.flat[0, 0])
    place = dict(
        zip(
            (form.x.name, form.y.name),
            np.meshgrid(form.x.centres(image.shape[1]), form.y.centres(len(image))),
            strict=True,
        )
    )
    if form.slice:
        place[form.slice.axis] = np.full(image.shape, form.slice.position)
    return image, np.stack([place[name] for name in sorted(place)], axis=-1)


@pytest.mark.parametrize("split", [False, True])
@pytest.mark.parametrize(
    ("dimensions", "cut"), [(2, None), (3, None), (3, "z=0"), (3, "z=1"), (3, "x=0.7"), (3, {"y": 0.4})]
)
def test_a_mesh_is_interpolated_exactly_within_its_own_outline(dimensions, cut, split):
    points, cells = ell(dimensions)
    if split:
        cells = cells[:, SPLITS[dimensions, 2**dimensions]].reshape(-1, dimensions + 1)
    image, places = drawn({"points": points, "cells": cells, "u": ramp(points)}, cut)
    expected = np.where(places[..., :2].min(axis=-1) > 0.5, np.nan, ramp(places))
    np.testing.assert_allclose(image, expected, atol=1e-6)


@pytest.mark.parametrize("dimensions", [2, 3])
def test_values_on_cells_are_flat(dimensions):
    points, cells = ell(dimensions)
    arrays = {"points": points, "cells": cells, "u": ramp(points[cells].mean(axis=1))}
    image, places = drawn(arrays, "z=0.9" if dimensions == 3 else None)
    inside = places[..., :2].min(axis=-1) < 0.5
    np.testing.assert_allclose(image, np.where(inside, ramp((np.floor(6 * places) + 0.5) / 6), np.nan))


@pytest.mark.parametrize(("offset", "unit"), [(0, 1e-24), (101325, 0.02)])
def test_a_mesh_keeps_its_values_at_any_magnitude(offset, unit):
    run = shapes.triangles(ORIGIN)
    image, _ = drawn(run | {name: offset + unit * run[name] for name in ("points", "u")})
    np.testing.assert_allclose((image - offset) / unit, drawn(run)[0], atol=1e-6)


def test_a_flat_mesh_in_three_dimensions_is_drawn_in_its_plane():
    run = shapes.triangles(ORIGIN)
    upright = run | {"points": np.insert(run["points"], 0, 7, axis=1)}
    np.testing.assert_array_equal(drawn(upright)[0], drawn(run)[0])
    assert not slice_stops(read_arrays(upright).layout.domain)


@pytest.mark.parametrize(("cut", "side"), [(None, 1), ("y=0", -1)])
def test_a_surface_shows_its_near_side_until_that_is_cut_away(cut, side):
    image, places = drawn(shapes.tube(ORIGIN), cut)
    places[..., 1] = side * np.sqrt(1 - places[..., 0] ** 2)
    np.testing.assert_allclose(image[:, 50:-50], ramp(places)[:, 50:-50], atol=0.05)


def test_segments_are_lines_with_nothing_between():
    image, places = drawn(shapes.truss(ORIGIN))
    off = np.abs(places - np.round(2 * places) / 2).min(axis=-1)
    assert np.isnan(image[off > 0.01]).all()
    on = (off < 0.003) & (np.abs(places - 0.25).max(axis=-1) < 0.253)
    assert on.any() and np.abs(image - ramp(places))[on].max() < 0.03


def test_a_mesh_in_one_dimension_is_a_curve_with_its_gap():
    run = read_arrays(shapes.rod(ORIGIN))
    curve = form_of(run.layout, 100)
    np.testing.assert_array_equal(curve.places, [0, 0.2, 0.2, 0.2, 0.4, np.nan, 0.6, 1, 1])
    np.testing.assert_array_equal(curve.sample(run.flat[0, 0]), curve.places)


@pytest.mark.parametrize("dimensions", [2, 3])
def test_a_cloud_fills_its_region_and_not_its_hull(dimensions):
    points, _ = ell(dimensions, 16)
    image, places = drawn({"points": points, "u": ramp(points)})
    depth = places[..., :2].min(axis=-1)
    assert np.isnan(image[depth > 0.65]).all()
    assert np.abs(image - ramp(places))[depth < 0.5].max() < 3 / 32


@pytest.mark.parametrize(
    ("cut", "plane"), [(None, np.s_[2]), ("z=0.85", np.s_[4]), ("y=0.2", np.s_[:, 1]), ("x", np.s_[..., 4])]
)
def test_a_slice_of_a_grid_shows_the_cells_that_it_cuts(cut, plane):
    run = shapes.volume(ORIGIN)
    np.testing.assert_array_equal(drawn(run, cut)[0], run["u"][0][plane])


def test_a_volume_of_one_layer_is_seen_face_on():
    run = shapes.volume(ORIGIN)
    domain = read_arrays(run | {"y": [3.0], "u": run["u"][:, :, :1]}).layout.domain
    assert usual_slice(domain) == Slice("y", 3.0)


@pytest.mark.parametrize("shape", [shapes.volume, shapes.solid])
def test_a_slice_that_misses_is_refused(shape):
    with pytest.raises(InputError, match="misses the domain"):
        drawn(shape(ORIGIN), "z=1.1")
