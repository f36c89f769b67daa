"""Fields, axes, times and parameters read right at any magnitude, and on a large offset."""

import re
from dataclasses import replace

import numpy as np
import pytest
from pages.kit import DRAWN, figures, hover, new_campaign, viewing, waves, words
from scipy.stats import qmc

from active_rmi.data.domain import Grid
from active_rmi.data.fields import Fields, Layout
from active_rmi.viz.pictures.files import write_picture
from active_rmi.viz.pictures.style import Scale, digits
from active_rmi.viz.report import write_report
from active_rmi.viz.viewer import scenes

MAGNITUDES = [(0, 1e-24), (3e11, 1e10), (5.7e21, 1e21), (101325, 0.02)]  # an offset, and a unit
# Bokeh paints its labels, so they are caught on the way to the canvas, with whether they end inside it.
PAINTED = """
window.painted = []
const paint = CanvasRenderingContext2D.prototype.fillText
CanvasRenderingContext2D.prototype.fillText = function (text, x, y) {
    const end = this.getTransform().transformPoint({x: x + this.measureText(text).width, y})
    painted.push([text, end.x <= this.canvas.width])
    paint.call(this, text, x, y)
}
"""


def scaled_campaign(folder, offset, unit, rows=6):
    """Its axes, times and first parameter are scaled. Its fields are not."""
    campaign = new_campaign(folder, {"a": {"low": offset, "high": offset + unit}, "k": {"low": 1, "high": 4}})
    for point in qmc.Halton(2, rng=0).random(6):
        run = waves(point, ["height"], rows)
        axes = {name: offset + unit * run[name] for name in "txy" if name in run}
        campaign.tell(campaign.config.space.from_unit(point), run | axes)
    return campaign


def test_digits_resolve_a_span_and_tell_values_apart():
    assert [digits(values) for values in ([0, 1e-24], [1e21, 2e21], [3], [101324.96, 101325.04])] == [
        4,
        4,
        4,
        10,
    ]
    assert digits([0, 1, 1.000001]) == 7


@pytest.mark.parametrize(("offset", "unit"), MAGNITUDES)
def test_a_picture_keeps_its_times_its_point_and_its_field_apart(tmp_path, offset, unit):
    run = {name: offset + unit * values for name, values in waves([0.5], ["height"]).items()}
    fields = Fields(Layout(("height",), run["t"], Grid(x=run["x"], y=run["y"])), run["height"][:, None])
    svg = write_picture(tmp_path / "p.svg", fields, params={"a": offset + unit / 3}).read_text()
    shown = [float(number) for number in re.findall(r">(?:t|Simulated at a) = ([^<]+)", svg)]
    assert shown == pytest.approx([*run["t"], offset + unit / 3], rel=0, abs=unit / 100)
    assert offset != 101325 or "101325.02" in words(svg).split()


@pytest.mark.slow
def test_the_report_tells_points_apart_on_a_large_offset(tmp_path):
    campaign = scaled_campaign(tmp_path / "c", 101325, 0.02)
    write_report(campaign, tmp_path / "r.html")
    page, truth = (tmp_path / "r.html").read_text(), [run.params["a"] for run in campaign.status().runs]
    listed = re.findall(r'<tr><td class="number">\d</td><td class="number">([^<]+)', page)
    assert [float(number) for number in listed] == pytest.approx(truth, rel=0, abs=1e-5)
    for run, number in re.findall(r"Run (\d): a = ([\d.]+)", page):
        assert float(number) == pytest.approx(truth[int(run)], rel=0, abs=1e-4)
    assert "101325.02" in words("".join(figures(page))).split()


@pytest.mark.slow
@pytest.mark.parametrize("rows", [0, 6])
@pytest.mark.parametrize(("offset", "unit"), MAGNITUDES)
def test_the_viewer_writes_any_magnitude(tab, tmp_path, monkeypatch, offset, unit, rows):
    answer, shown = scenes.Scenes.answer, []

    def in_float64(self, query):
        given = answer(self, query)
        if scene := given.scene:
            mean, nearest = (offset + unit * a.astype(float) for a in (scene.predicted, scene.nearest))
            shown.append(replace(scene, predicted=mean, nearest=nearest, std=unit * scene.std))
        return replace(given, scene=scene and shown[-1])

    monkeypatch.setattr(scenes.Scenes, "answer", in_float64)
    monkeypatch.setattr(scenes, "_scales", lambda _: [Scale.of_field(offset + unit * np.array([-2, 2]))])
    tab.add_init_script(PAINTED)
    with viewing(scaled_campaign(tmp_path, offset, unit, rows), tab) as served:
        tab.goto(served.url)
        tab.wait_for_function(DRAWN)
        tip = hover(tab, 0.3)
        column = np.abs(offset + unit * np.linspace(0, 2, 12) - tip["x"]).argmin()
        row = np.abs(offset + unit * np.linspace(0, 1, 6) - tip["y"]).argmin() if rows else 0
        value = tip["value" if rows else "predicted"]
        assert column == 3 and value == pytest.approx(
            np.atleast_2d(shown[-1].predicted)[row, column], rel=0, abs=unit / 200
        )
        typed = [float(box.input_value()) for box in tab.get_by_role("textbox").all()[:2]]
        assert typed == pytest.approx([offset + unit, offset + unit / 2], rel=0, abs=unit / 200)
        ticks = {text: whole for text, whole in tab.evaluate("painted") if re.fullmatch(r"[-−\d.e+]+", text)}
    assert all(ticks.values()) and max(map(len, ticks)) <= len("101325.005")
    places = [(float(text.replace("−", "-")) - offset) / unit for text in ticks]
    assert len([place for place in places if -2.3 < place < 0]) >= 1  # on the field's scale alone
    assert len([place for place in places if 0 < place < 2.3]) >= 2
