"""Pictures, the report and the viewer, on each kind of domain."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from pages import shapes
from pages.kit import DRAWN, figures, hover, viewing, wait_to_show, words
from pages.shapes import SHAPES, campaign_of
from PIL import Image

from active_rmi.data.arrays import read_arrays
from active_rmi.data.fields import Prediction
from active_rmi.viz.pictures.files import write_picture
from active_rmi.viz.pictures.panels import drawing
from active_rmi.viz.report import write_report
from active_rmi.viz.report.comparison import comparison
from active_rmi.viz.viewer.scenes import MEAN_MISS, Query, Scenes, frame_error

POINT, MIDDLE = (0.5, 0.5), {"a": 1.5, "k": 2.5}
SCENE = "Bokeh.documents[0].get_model_by_name('scene').data"


def pixels(file):
    with Image.open(file) as image:
        return np.array(image.convert("RGB"), dtype=int)


def with_std(arrays, std):
    run = read_arrays(arrays)
    return Prediction(run.layout, run.values, {}, np.full_like(run.values, std), 0.01)


def scene_of(campaign, params, time=None):
    scenes = Scenes(campaign.folder)
    scenes.refresh()
    stage = scenes.answer(None).stage
    return stage, scenes.answer(Query(stage, params, time, 0)).scene


@pytest.mark.parametrize("suffix", [".png", ".gif"])
def test_a_fill_value_is_drawn_as_a_hole_is(tmp_path, suffix):
    holed, filled = (
        pixels(write_picture(tmp_path / f"p{suffix}", read_arrays(shape(POINT)), times=[0.25]))
        for shape in (shapes.holed, shapes.filled)
    )
    np.testing.assert_array_equal(holed, filled)
    # The first coloured row is the image's top, and the hole lies in the middle of the image.
    coloured = np.ptp(holed, axis=2) > 40
    columns = np.flatnonzero(coloured.any(axis=0))
    rows, last = np.flatnonzero(coloured[:, columns[5]]), np.argmax(np.diff(columns) > 1)
    assert holed[int(rows.mean()), int(columns[:last].mean())].min() > 240


def test_a_vector_gives_its_components_its_units_and_a_steady_run_has_no_time(tmp_path):
    run, units = read_arrays(shapes.triangles(POINT)), {"velocity": "m/s", "velocity_y": "cm/s", "u": "K"}
    text = words(write_picture(tmp_path / "p.svg", run, units=units, fields=["velocity"]).read_text())
    assert "velocity_x (m/s)" in text and "velocity_y (cm/s)" in text
    assert "(K)" not in text and "t =" not in text


def test_a_trace_has_a_band_and_a_moving_dot(tmp_path):
    wide, narrow = (
        pixels(write_picture(tmp_path / "p.png", with_std(shapes.trace(POINT), std))) for std in (0.3, 1e-6)
    )
    band = [(np.abs(image - [196, 229, 247]).max(axis=2) < 3).sum() for image in (wide, narrow)]
    assert band[0] > 10 * band[1]
    with Image.open(write_picture(tmp_path / "p.gif", read_arrays(shapes.trace(POINT)))) as gif:
        assert gif.n_frames == 30


def test_a_number_is_written_with_its_interval(tmp_path):
    text = words(write_picture(tmp_path / "p.svg", with_std({"drag": 101325.5}, 0.1)).read_text())
    assert "101325.5 90%: 101325.34 to 101325.66" in text


def test_predict_slices_where_it_is_told(cli, tmp_path):
    command = "predict", "a=1.5", "k=2", "--dir", campaign_of(shapes.volume, tmp_path / "c").folder, "-o"
    assert cli(*command, "p.svg", "--slice", "x=0.3").code == 0
    text = words(Path("p.svg").read_text())
    assert "Slice at x = 0.3" in text and {"y", "z"} <= set(text.split())
    assert cli(*command, "q.h5", "-o", "q.png", "--slice", "x=3").code == 2 and not Path("q.h5").exists()


def test_the_report_slices_through_the_largest_error():
    truth = read_arrays(shapes.volume(POINT))
    guess = replace(truth, values=truth.values.copy())
    guess.values[1, 0, 3, 2, 6] += 1
    guess.values[2, 0, 0, 0, 0] = np.nan
    with drawing():
        figure = comparison(truth, guess, np.ones(1), {})
    assert figure.get_suptitle() == "t = 0.5. Slice at z = 0.7"
    assert np.argwhere(figure.axes[2].images[0].get_array()).tolist() == [[2, 6]]


def test_a_frames_error_weighs_cells_and_skips_holes():
    std, weights = np.array([[1, 5, np.nan]]), np.array([0.3, 0.1, 0.6])
    assert frame_error(std, weights, 4) == pytest.approx(MEAN_MISS / 2)
    assert frame_error(std * np.nan, weights, 4) is None


def test_the_viewer_leaves_a_fill_value_out_of_its_images_and_scales(tmp_path):
    stage, scene = scene_of(campaign_of(shapes.filled, tmp_path), MIDDLE, 0.25)
    for image in (scene.predicted, scene.std, scene.nearest):
        np.testing.assert_array_equal(np.isnan(image), shapes.holed(POINT)["u"].mask[0])
    assert stage.scales[0].high < 20 and re.search(r"range: [01]\.\d+% for this field", scene.caption)


def test_the_viewer_draws_each_mesh_where_it_has_moved(tmp_path):
    _, scene = scene_of(campaign_of(shapes.moving, tmp_path), MIDDLE)
    assert scene.form.x.high == pytest.approx(1.5, abs=0.01)
    assert scene.nearest_form.x.high == pytest.approx(
        float(re.search(r"a = ([\d.]+)", scene.caption)[1]), abs=1e-3
    )


@pytest.mark.slow
@pytest.mark.parametrize("shape", SHAPES)
def test_every_domain_is_reported_and_viewed(tab, tmp_path, shape):
    campaign = campaign_of(shape, tmp_path / "c")
    write_report(campaign, tmp_path / "r.html")
    page, has_clock = (tmp_path / "r.html").read_text(), "t" in shape(POINT) and shape is not shapes.trace
    drawn = words("".join(figures(page)))
    assert "Simulated" in drawn and ("t = " in drawn) == has_clock
    assert not re.search(r"\b(nan|inf|1e\+?30)\b", words(page) + drawn)
    with viewing(campaign, tab) as served:
        tab.goto(served.url)
        tab.wait_for_function(DRAWN)
        assert tab.get_by_label("t", exact=True).count() == has_clock
        assert tab.get_by_label("Slice across").count() == (
            shape in (shapes.solid, shapes.tube, shapes.volume)
        )


@pytest.mark.slow
def test_a_slice_follows_its_controls_and_outlasts_a_reload(tab, tmp_path):
    campaign = campaign_of(shapes.volume, tmp_path)
    expected = campaign.predict(MIDDLE)["u"][-1]
    with viewing(campaign, tab) as served:
        tab.goto(served.url)
        wait_to_show(tab, "predicted", expected[2])
        tab.get_by_label("Slice across").select_option("x")
        wait_to_show(tab, "predicted", expected[..., 4])
        tab.get_by_role("slider").nth(1).press("Home")
        tab.wait_for_function("location.search.includes('x=0.0625')")
        for _ in ("as set", "reloaded"):
            wait_to_show(tab, "predicted", expected[..., 0])
            assert list(hover(tab, 0.5)) == ["y", "z", "value"]
            assert not tab.get_by_label("z", exact=True).is_visible()
            tab.reload()


@pytest.mark.slow
def test_the_plots_make_room_for_a_mesh_that_moves_out_of_view(tab, tmp_path):
    end = "[...Bokeh.index.all_views()].find(view => view.model.type == 'Figure').model.x_range.end"
    with viewing(campaign_of(shapes.moving, tmp_path), tab) as served:
        tab.goto(served.url)
        tab.wait_for_function(DRAWN)
        before = tab.evaluate(end)
        tab.get_by_role("slider").first.press("End")
        tab.wait_for_function(f"{SCENE}.predicted_dw[0] > {before} && {end} > {SCENE}.predicted_dw[0]")
        assert tab.evaluate(f"{SCENE}.nearest_dw[0]") <= before


@pytest.mark.slow
def test_the_page_follows_a_layout_that_changes(tab, tmp_path):
    campaign, finer = campaign_of(shapes.volume, tmp_path), np.linspace(0.1, 0.9, 9)
    with viewing(campaign, tab) as served:
        tab.goto(f"{served.url}?axis=x")
        tab.wait_for_function(f"{DRAWN} && {SCENE}.predicted[0].length == 5 * 6")
        campaign.tell({"a": 1, "k": 1}, shapes.volume(POINT) | {"z": finer, "u": np.ones((3, 9, 6, 8))})
        campaign.fit()
        # The browser keeps the earlier plots' source for a while, so its name is no longer unique.
        sources = "[...Bokeh.index.all_views()].filter(view => view.model.type == 'GlyphRenderer')"
        tab.wait_for_function(f"{sources}[0]?.model.data_source.data.predicted?.[0].length == 9 * 6")
        assert tab.get_by_label("Slice across").input_value() == "x"
