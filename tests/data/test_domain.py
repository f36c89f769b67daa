"""Grids and meshes against exact sizes and linear fields."""

from itertools import permutations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import Delaunay

from active_rmi import OutputError
from active_rmi.data.arrays import read_arrays
from active_rmi.data.common_layout import common_layout
from active_rmi.data.domain import Grid, Mesh
from active_rmi.data.fields import Layout
from active_rmi.data.output import Output

seeds = st.integers(0, 2**32 - 1)
CUBE = np.array([(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0), (0, 0, 1), (1, 0, 1), (1, 1, 1), (0, 1, 1)])


def box(seed, dimensions):
    inner = np.random.default_rng(seed).uniform(0.05, 0.95, (30, dimensions))
    points = np.vstack([list(product((0, 1), repeat=dimensions)), inner])
    return Mesh(points, Delaunay(points).simplices)


@given(seeds, st.sampled_from([2, 3]), st.sampled_from([1e-24, 1, 1e21]), st.booleans())
def test_a_linear_field_is_integrated_and_resampled_exactly(seed, dimensions, size, as_cloud):
    source, target = (
        Mesh(size * m.points, m.cells) for m in (box(seed, dimensions), box(seed + 1, dimensions))
    )
    slope = np.arange(1, dimensions + 1) / size
    assert source.weights @ source.points @ slope == pytest.approx(size * slope.sum() / 2)
    resample = target.resampler(Mesh(source.points) if as_cloud else source)
    np.testing.assert_allclose(
        resample((source.points @ slope)[None, None])[0, 0], target.points @ slope, atol=1e-6
    )


@pytest.mark.parametrize("corners", [CUBE, CUBE[:4], CUBE[:4, :2], CUBE[[0, 1, 3, 4]], CUBE[:2, :1]])
def test_each_kind_of_cell_has_its_size_and_holds_its_own_value(corners):
    stretch = np.array([3, 1, 1][: corners.shape[1]])
    points, cells = np.vstack([corners, corners * stretch + 5]), np.arange(2 * len(corners)).reshape(2, -1)
    mesh = Mesh(points, cells, on_cells=True)
    np.testing.assert_allclose(mesh.weights, [0.25, 0.75])
    probes = Mesh(np.vstack([mesh.coordinates, 0 * stretch + 3]))
    np.testing.assert_allclose(probes.resampler(mesh)(np.array([[[7.0, 9.0]]])), [[[7, 9, np.nan]]])


@given(seeds, st.integers(1, 200))
def test_a_subsample_is_small_and_lies_where_it_says(seed, most):
    for domain in (box(seed, 2), Grid(x=np.arange(9), y=np.arange(7) ** 2, z=np.arange(5))):
        cells, some = domain.subsample(most)
        assert len(cells) <= most and some.weights.sum() == pytest.approx(1)
        np.testing.assert_array_equal(some.coordinates, domain.coordinates[cells])


def test_fresh_clouds_of_one_size_are_not_taken_for_one_that_moves():
    clouds = [Mesh(np.random.default_rng(seed).random((200, 2))) for seed in range(3)]
    assert not Mesh.are_moving(clouds) and Mesh.are_moving([clouds[0], Mesh(clouds[0].points ** 2)])


def history(end=1.0, frames=6, cells=8, start=0.0, names=("u",)):
    return Layout(names, np.linspace(start, end, frames), Grid(x=(np.arange(cells) + 0.5) / cells))


def test_the_layout_is_the_same_in_every_order_of_the_runs():
    runs = [
        history(),
        history(1.003, 11),
        history(0.4, 3),
        history(cells=12, names=("v", "u")),
        history(2, 11),
    ]
    [(layout, unfit)] = {
        (found, *rest.items()) for found, rest in (common_layout(p, Output()) for p in permutations(runs))
    }
    assert (layout.shape, layout.t[-1], unfit[0]) == ((11, 2, 1, 12), 1, runs[2])


def test_runs_that_all_end_at_different_times_are_all_used():
    layout, unfit = common_layout([history(end, 21) for end in (1, 1.3, 1.6, 2)], Output())
    assert (layout.t[-1], unfit) == (1, {})


def test_a_restart_overwrites_the_frames_that_it_repeats():
    run = read_arrays({"t": [0, 1, 2, 1, 2, 2, 3], "u": [0, -1, -1, 1, -1, 2, 3]})
    assert run["t"].tolist() == run["u"].tolist() == [0, 1, 2, 3]


def test_nan_is_a_hole_only_if_it_is_one_in_every_frame():
    run = {"t": [0, 1], "x": [0, 1], "u": np.array([[np.nan, 1], [np.nan, 2]])}
    assert np.isnan(read_arrays(run)["u"][:, 0]).all()
    for wrong in (run | {"u": [[0, 1], [np.nan, 2]]}, {"x": [0, 1], "u": [np.nan, 1]}):
        with pytest.raises(OutputError, match="1 non-finite"):
            read_arrays(wrong)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"cells": [[1, 2, 4]]}, "indices of points, from 0 to 3"),
        ({"cells": [[0, 1, 2], [0, 1, 2, 3]]}, "same number of corners"),
        ({"cells": [[0, 1, 2, 3, 0]]}, "must list corners"),
        ({"points": np.zeros((2, 4, 2))}, "the same in every frame"),
        ({"u": np.zeros(5)}, r"u has shape \(5,\), but \(n\) is \(4,\)"),
        ({"v": np.zeros((4, 2)), "v_x": np.zeros(4)}, "v_x is given twice"),
    ],
)
def test_a_mesh_that_cannot_be_used_is_named(change, message):
    with pytest.raises(OutputError, match=message):
        read_arrays({"points": CUBE[:4, :2], "cells": [[0, 1, 2]], "u": np.zeros(4)} | change)
