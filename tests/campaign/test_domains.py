"""Every kind of output, from the simulator's arrays to predictions and answers."""

import inspect

import h5py
import numpy as np
import pytest
import xarray
from helpers import WAVE, told
from scipy.spatial import Delaunay

from active_rmi import Campaign, InputError, OutputError, compare, invert, load_model, quantities, sensitivity
from active_rmi.data.arrays import read_arrays
from active_rmi.io.runfile import read_fields
from active_rmi.testing import problems

POINT = {"a": 1.43, "k": 2.17}
T = np.linspace(0, 1, 4)


def square(n, seed=0):
    """Triangles on the unit square."""
    inner = np.random.default_rng(seed).uniform(0.05, 0.95, (n * n, 2))
    edge = np.linspace(0, 1, n)
    rim = np.unique([(*pair,)[::way] for way in (1, -1) for s in edge for pair in ((s, 0), (s, 1))], axis=0)
    points = np.vstack([rim, inner])
    return {"points": points, "cells": Delaunay(points).simplices}


def smooth(p, x, y=0):
    return p["a"] * np.sin(p["k"] * x + y)


@pytest.mark.parametrize(
    "problem",
    [pytest.param(p, marks=[pytest.mark.slow] * (p is not problems.mesh)) for p in problems.PROBLEMS],
)
def test_each_kind_goes_through_every_command(cli, tmp_path, problem):
    parameters = "[parameters]\na = { low = 1, high = 2 }\nk = { low = 1, high = 3 }\n"
    (tmp_path / "model.py").write_text(
        f"{inspect.getsource(problems)}\ndef run(p, workdir): return {problem.__name__}(p)"
    )
    (tmp_path / "c.toml").write_text(
        f"{parameters}[simulator]\nfunction = 'model.py:run'\n[execution]\nexecutor = 'local'"
    )
    for command in (
        "check --run --config c.toml",
        "loop --budget 24 --config c.toml --dir c --sync",
        "export --dir c -o out",
    ):
        assert cli(*command.split()).code == 0, command
    campaign, truth = Campaign.open("c"), np.ma.filled(problem(POINT)["u"], np.nan)
    prediction = campaign.predict(POINT)
    assert prediction["u"].shape == truth.shape and prediction.std.shape == prediction.values.shape
    np.testing.assert_allclose(prediction["u"], truth, atol=0.15)
    result = campaign.evaluate(12)
    assert result.mean_error < result.nearest_run_mean_error / 4 and result.coverage > 0.5

    assert cli("predict", "a=1.43", "k=2.17", "--dir", "c", "-o", "p.h5").code == 0
    np.testing.assert_array_equal(read_fields(tmp_path / "p.h5")["u"], prediction["u"])
    again = Campaign("again", "c.toml")
    assert len(again.import_runs("out").added) == 24
    np.testing.assert_allclose(again.predict(POINT)["u"], truth, atol=0.15)
    campaign.export_model("model")
    np.testing.assert_array_equal(load_model("model").predict(POINT).values, prediction.values)

    def mean(fields):
        return np.nanmean(fields["u"])

    assert quantities("c", mean, points=[POINT])["mean"].values[0].value == pytest.approx(
        np.nanmean(truth), abs=0.03
    )
    assert sensitivity("c", mean, samples=16).total["k"].value > 0.3
    steady = campaign.layout.steady
    found = invert(
        "c", {"u": truth if steady else truth[2]}, known={"k": 2.17}, time=None if steady else T[2]
    )
    assert found.answers[0].params["a"] == pytest.approx(1.43, abs=0.1)
    replayed = compare("rivals", config="c.toml", strategies=["ivr"], pool="c", held_out=3, budget=8, seeds=1)
    assert replayed.entries["ivr"]["mean"].error[-1].value < 0.3


def test_a_steady_campaign_takes_no_times(tmp_path):
    with pytest.raises(InputError, match="steady"):
        told(tmp_path, problems.number).predict(POINT, [0.5])


@pytest.mark.parametrize("order", ["tyx", "txy", "xty"])
def test_a_dataset_is_read_by_the_names_of_its_dimensions(order):
    arrays = problems.plane(POINT) | {"y": problems.X, "u": np.random.default_rng(0).random((4, 8, 8))}
    dataset = xarray.Dataset({"u": (list("tyx"), arrays["u"])}, {name: arrays[name] for name in "txy"})
    turned = dataset.transpose(*order).rename(t="time")
    np.testing.assert_array_equal(read_arrays(turned)["u"], arrays["u"])
    np.testing.assert_array_equal(
        read_arrays({**{n: arrays[n] for n in "txy"}, "u": turned["u"]})["u"], arrays["u"]
    )


def test_output_on_two_domains_is_refused(tmp_path):
    with pytest.raises(OutputError, match="one domain"):
        read_arrays(problems.plane(POINT) | {"energy": T})
    with pytest.raises(OutputError, match="one domain"):
        told(tmp_path, problems.plane, 1).tell(POINT, problems.mesh(POINT))


def test_fields_may_bear_the_names_of_a_volumes_axis_or_a_meshs_parts():
    arrays = problems.plane(POINT)
    assert read_arrays(arrays | dict.fromkeys(("z", "points", "cells"), arrays["u"])).layout.names[2:] == (
        "z",
        "points",
        "cells",
    )


def test_runs_on_different_meshes_are_learned_on_the_finest(tmp_path):
    def remeshed(p):
        mesh = square(int(4 * p["k"]) + 6, int(1000 * p["a"]))
        return mesh | {"u": smooth(p, *mesh["points"].T)}

    campaign = told(tmp_path, remeshed)
    prediction = campaign.predict(POINT)
    assert len(prediction["u"]) == max(len(read_fields(run.file)["u"]) for run in campaign.status().runs)
    assert np.abs(prediction["u"] - smooth(POINT, *prediction["points"].T)).mean() < 0.02


@pytest.mark.parametrize("with_cells", [True, False])
def test_a_mesh_that_moves_with_the_parameters_is_predicted_where_it_lies(tmp_path, with_cells):
    def stretched(p):
        mesh = square(6)
        points = mesh["points"] * (p["a"] ** 2, 1) + (0, p["k"])
        return (mesh if with_cells else {}) | {"points": points, "u": smooth(p, mesh["points"][:, 0])}

    campaign = told(tmp_path / "c", stretched)
    campaign.export_model(tmp_path / "model")
    for prediction in (campaign.predict(POINT), load_model(tmp_path / "model").predict(POINT)):
        for name in ("points", "u"):
            np.testing.assert_allclose(prediction[name], stretched(POINT)[name], atol=5e-3)


def test_a_grid_whose_length_is_a_parameter_is_not_cropped(tmp_path):
    def longer(p):
        return {"t": T, "x": problems.X * 10 * p["a"], "u": smooth(p, problems.X, T[:, None])}

    prediction = told(tmp_path, longer).predict(POINT)
    for name in ("x", "u"):
        np.testing.assert_allclose(prediction[name], longer(POINT)[name], atol=5e-3)


def test_a_grid_that_gains_cells_has_values_only_as_far_as_it_reaches(tmp_path):
    def longer(p):
        x = (np.arange(round(20 * p["a"])) + 0.5) / 20
        return {"x": x, "u": smooth(p, x)}

    prediction = told(tmp_path, longer, 24).predict(POINT)
    held = ~np.isnan(prediction["u"])
    assert len(held) >= 39 and abs(held.sum() - 20 * POINT["a"]) <= 1.5 and held[: held.sum()].all()
    assert np.abs(prediction["u"] - smooth(POINT, prediction["x"]))[held].mean() < 0.02


def test_a_hole_that_grows_with_a_parameter_is_predicted(tmp_path):
    x = np.linspace(0, 1, 24)

    def obstacle(p):
        return {
            "x": x,
            "y": x,
            "u": np.ma.masked_where(
                np.hypot(x - 0.5, x[:, None] - 0.5) < p["a"] / 5, smooth(p, x, x[:, None])
            ),
        }

    campaign, truth = told(tmp_path, obstacle, 24), obstacle(POINT)["u"]
    prediction = campaign.predict(POINT)
    assert (np.isnan(prediction["u"]) != truth.mask).sum() < 0.15 * truth.mask.sum()
    assert np.nanmean(np.abs(prediction["u"] - truth.filled(np.nan))) < 0.01
    np.testing.assert_array_equal(np.isnan(prediction.std), np.isnan(prediction.values))


def test_cells_count_by_their_size(tmp_path):
    x = np.concatenate([np.linspace(0, 0.01, 90), np.linspace(0.1, 1, 10)])

    def rough_near_the_wall(p):
        return {"x": x, "u": smooth(p, x) + (x < 0.05) * np.sin(400 * p["a"] * p["k"])}

    told(tmp_path / "tests", rough_near_the_wall, 8, seed=1)
    campaign = told(tmp_path / "c", rough_near_the_wall)
    runs = Campaign.open(tmp_path / "tests").status().runs
    truths = np.array([rough_near_the_wall(run.params)["u"] for run in runs])
    misses = np.abs([campaign.predict(run.params)["u"] for run in runs] - truths) / np.ptp(truths)
    expected = np.average(misses.mean(axis=0), weights=np.gradient(x))
    assert campaign.evaluate(tmp_path / "tests").mean_error == pytest.approx(expected, rel=1e-4)
    assert expected < misses.mean() / 3


@pytest.mark.parametrize("first", [24, 16])
def test_resolutions_mix_and_the_finest_is_kept_whichever_comes_first(tmp_path, first):
    campaign = Campaign(tmp_path, {"parameters": WAVE, "output": {"x": [0, 1]}})
    for index, point in enumerate(problems.design(12)):
        x = (np.arange(cells := first if index == 0 else 40 - first) + 0.5) / cells
        run = campaign.tell(
            point, {"t": T, "x": x, "u": smooth(point, x, T[:, None]), f"only_{cells}": x + 0 * T[:, None]}
        )
        with h5py.File(run.file) as file:
            assert (file["fields"].shape, file["fields"].dtype) == ((4, 2, cells), np.float64)
    prediction = campaign.predict(POINT)
    assert len(prediction["x"]) == 24 and set(prediction.layout.names) == {"u", "only_16", "only_24"}
    assert np.abs(prediction["u"] - smooth(POINT, prediction["x"], T[:, None])).mean() < 0.02
    np.testing.assert_allclose(prediction["only_24"][0], prediction["x"], atol=1e-5)
    coarse = Campaign(tmp_path, {"parameters": WAVE, "output": {"x": [0, 1], "columns": 5, "fields": ["u"]}})
    assert coarse.predict(POINT).values.shape == (4, 1, 1, 5)


def test_a_one_dimensional_export_has_professors_four_axes(tmp_path):
    [file, *_] = told(tmp_path / "c", problems.line, 2).export(tmp_path / "out")
    with h5py.File(file) as exported:
        assert (exported["fields"].shape, exported["fields"].dtype) == ((4, 1, 1, 8), np.float32)
