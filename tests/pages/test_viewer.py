import re
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlencode, urlsplit

import numpy as np
import psutil
import pytest
from helpers import start
from pages.kit import (
    DRAWN,
    FRAMES,
    PLAIN,
    SCRIPT,
    TEX,
    contents,
    hover,
    new_campaign,
    odd_campaign,
    tell,
    tunnel,
    viewing,
    wait_to_show,
    waves,
)
from scipy.stats import qmc

from active_rmi import Campaign
from active_rmi.data.parameter import Parameter
from active_rmi.store import claimed
from active_rmi.viz.viewer import Viewer, viewer
from active_rmi.viz.viewer.controls import stops
from active_rmi.viz.viewer.scenes import Query, Scenes

MODEL = "Bokeh.documents[0].get_model_by_name"
UPGRADE = {
    "Upgrade": "websocket",
    "Connection": "Upgrade",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
}


def status_of(url, **headers):
    address = urlsplit(url)
    connection = HTTPConnection(address.netloc, timeout=60)
    try:
        connection.request("GET", address.path, headers=headers)
        return connection.getresponse().status
    finally:
        connection.close()


def test_only_this_machine_with_the_token_is_served(told, monkeypatch):
    monkeypatch.setenv("BOKEH_ALLOW_WS_ORIGIN", "*")
    with Viewer(told, port=0) as first, Viewer(told, port=0, token=False) as public:
        url, address = first.url, urlsplit(first.url)
        listening = [c.laddr for c in psutil.Process().net_connections() if c.status == psutil.CONN_LISTEN]
        assert [ip for ip, port in listening if port == address.port] == ["127.0.0.1"]
        assert len(address.path) > 32 and urlsplit(public.url).path == "/"
        assert [status_of(url), status_of(url, Host="localhost:8000"), status_of(public.url)] == [200] * 3
        for path in ("/", "/ws", "/autoload.js", "/static/js/bokeh.min.js", address.path[:-2] + "/"):
            assert status_of(f"http://{address.netloc}{path}") == 403
        for page in (url, public.url):
            assert status_of(page, Host="localhost.example") == 403
            assert status_of(page + "ws", Origin="http://localhost.example", **UPGRADE) == 403
            assert status_of(page + "ws", Origin="http://127.0.0.1:1", **UPGRADE) == 403


def test_a_busy_port_is_refused_if_it_was_asked_for_and_else_passed_over(cli, told, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = cli("view", "--dir", told.folder, "--port", port)
        assert result.code == 2 and "another --port" in result.err
        monkeypatch.setattr("active_rmi.viz.viewer.server.USUAL_PORT", port)
        with Viewer(told) as other:
            assert urlsplit(other.url).port != port


def test_a_refusal_says_where_the_address_is_and_keeps_the_token(told):
    with Viewer(told, port=0) as served, closing(HTTPConnection(urlsplit(served.url).netloc)) as connection:
        connection.request("GET", "/")
        text = connection.getresponse().read().decode()
    assert "`active-rmi view` printed" in text and urlsplit(served.url).path.strip("/") not in text


def test_a_missing_extra_or_campaign_is_named(cli, told, monkeypatch):
    monkeypatch.setattr(Viewer, "run", lambda self: None)
    assert "no campaign in nowhere yet" in cli("view", "--dir", "nowhere", "--port", 0).err
    monkeypatch.setitem(sys.modules, "bokeh", None)
    result = cli("view", "--dir", told.folder)
    assert result.code == 2 and '".[view]"' in result.err


def test_sliders_stop_at_distinct_values_within_the_bounds():
    assert stops(Parameter(low=2, high=5, integer=True)) == [2, 3, 4, 5]
    assert stops(Parameter(low=1e-4, high=1, scale="log"))[::50] == [1e-4, 1e-3, 1e-2, 0.1, 1]
    narrow = stops(Parameter(low=1000, high=1000.001))
    assert len(set(narrow)) == 201 and (narrow[0], narrow[-1]) == (1000, 1000.001)


@pytest.mark.slow
def test_the_page_follows_its_controls_and_skips_stale_ones(tab, told, monkeypatch):
    monkeypatch.setenv("BOKEH_RESOURCES", "cdn")
    asked, answer, before = [], Scenes.answer, contents(told.folder)
    monkeypatch.setattr(Scenes, "answer", lambda self, query: asked.append(query) or answer(self, query))
    with viewing(told, tab) as served:
        tab.route(lambda url: not url.startswith(served.url), lambda route: route.abort())
        tab.goto(served.url)
        tab.wait_for_function(DRAWN)
        wait_to_show(tab, "predicted", told.predict({"a": 1.5, "k": 2.5})["height"][-1])
        asked.clear()
        tab.evaluate(f"for (let stop = 101; stop <= 200; stop++) {MODEL}('slider:parameter:k').value = stop")
        tab.get_by_role("slider").first.press("ArrowLeft")
        tab.get_by_role("combobox").select_option(label="slope")
        expected = told.predict({"a": 1.5, "k": 4}, [0.5])
        wait_to_show(tab, "predicted", expected["slope"])
        wait_to_show(tab, "std", expected.std[0, 1])
        assert len(asked) < 50
        data = told.model().data
        nearest = int(np.linalg.norm(data.points - [0.5, 1], axis=1).argmin())
        wait_to_show(tab, "nearest", data.fields(data.samples[nearest]).values[2, 1])
        (run,) = (run for run in told.status().runs if run.params == data.samples[nearest].params)
        tab.get_by_text(f"The nearest run is {run.id},").wait_for()
        assert all(url.startswith(served.url) for url in tab.requests_made)
    assert contents(told.folder) == before


def test_a_frames_estimate_is_of_the_size_of_its_true_error(tmp_path):
    def growing(point):
        run = waves(point)
        return run | {"height": run["height"] * run["t"][:, None, None] ** 2}

    campaign = new_campaign(tmp_path)
    space, points = campaign.config.space, qmc.Halton(2, rng=0).random(32)
    for point in points[:12]:
        campaign.tell(space.from_unit(point), growing(point))
    scenes, span = Scenes(tmp_path), campaign.model().data.ranges[0]
    scenes.refresh()
    stage, true_errors = scenes.answer(None).stage, []
    for frame, time in ((1, 0.2), (3, 1.0)):
        said, true = [], []
        for point in points[12:]:
            scene = scenes.answer(Query(stage, space.from_unit(point), time, 0)).scene
            said.append(float(re.search(r"([\d.]+)% for this field", scene.caption)[1]) / 100)
            true.append(np.abs(scene.predicted - growing(point)["height"][frame]).mean() / span)
        assert 0.5 < np.mean(said) / np.mean(true) < 2
        true_errors.append(np.mean(true))
    assert true_errors[1] > 10 * true_errors[0]  # so no one figure could pass for both


def test_the_model_never_steps_back_beside_a_loop(tmp_path):
    campaign = tell(new_campaign(tmp_path / "c"), 5)
    earlier = Campaign.open(shutil.copytree(campaign.folder, tmp_path / "earlier"))
    earlier.fit()
    tell(campaign, 1, seed=1)
    scenes = Scenes(campaign.folder)
    with claimed(campaign.folder, looping=True):
        scenes.refresh()
        assert "yet to fit" in scenes.answer(None).warning
        shutil.copy(earlier.store.model_file, campaign.store.model_file)
        scenes.refresh()
        assert "on 5 runs" in scenes.answer(None).standing
    scenes.refresh()
    assert "on 6 runs" in scenes.answer(None).standing


@pytest.mark.slow
def test_the_page_watches_a_campaign_from_before_it_exists(tab, tmp_path, monkeypatch):
    monkeypatch.setattr(viewer, "POLL_SECONDS", 0.2)
    campaign = new_campaign(tmp_path / "c")
    std_axis = "[...Bokeh.index.all_views()].filter(view => view.model.type == 'Figure')[1].model.y_range.end"
    with viewing(campaign, tab) as served:
        tab.goto(served.url)
        tab.get_by_text("There is no campaign").wait_for()
        tell(campaign, 1, rows=0)
        tab.get_by_text("A model needs 3 completed runs").wait_for()
        tell(campaign, 3, seed=1, rows=0).fit()
        tab.get_by_text("on 4 runs").wait_for()
        tab.wait_for_function(DRAWN)
        tab.evaluate(f"{MODEL}('slider:parameter:a').value = 40")
        first = tab.evaluate(std_axis)
        tell(campaign, 20, seed=2, rows=0).fit()
        tab.get_by_text("on 24 runs").wait_for()
        tab.wait_for_function(f"{std_axis} < {first / 4}")
        assert tab.get_by_label("a (cm)").input_value() == "1.2"


@pytest.mark.slow
def test_a_typed_point_is_shown_exactly_and_outlasts_a_reload(tab, told):
    def type_in(name, text):
        tab.get_by_label(name, exact=True).fill(text)
        tab.keyboard.press("Enter")

    expected = told.predict({"a": 1.23456, "k": 2.5}, [0.7])["slope"]
    with viewing(told, tab) as served:
        tab.goto(served.url)
        for name, text, warning in (("a (cm)", "1e300", "extrapolation"), ("t", "9", "never extrapolated")):
            type_in(name, text)
            tab.get_by_text(warning).wait_for()
        type_in("t", SCRIPT)
        tab.get_by_text(f"t must be a number, not '{SCRIPT}'").wait_for()
        type_in("t", "0.7")
        type_in("a (cm)", "1.23456")
        tab.get_by_role("combobox").select_option(label="slope")
        tab.wait_for_function("location.search.includes('slope')")
        for _ in ("as typed", "reloaded"):
            wait_to_show(tab, "predicted", expected)
            assert tab.evaluate(f"{MODEL}('slider:parameter:a').value") == 47
            tab.reload()


@pytest.mark.slow
def test_a_choice_is_a_menu_and_a_broken_constraint_is_named(tab, tmp_path):
    parameters = {"eos": {"choices": ["soft", SCRIPT.replace("=", " ")]}, "g": {"value": 1.4}} | PLAIN
    campaign = tell(new_campaign(tmp_path / "c", parameters), 12)
    campaign = new_campaign(tmp_path / "c", parameters, constraints={"slender": "k - a < 2.9"})
    campaign.fit()
    other = parameters["eos"]["choices"][1]
    with viewing(campaign, tab) as served:
        tab.goto(served.url)
        for choice in ("soft", other):
            tab.get_by_label("eos").select_option(label=choice)
            wait_to_show(
                tab, "predicted", campaign.predict({"eos": choice, "a": 1.5, "k": 2.5}, [1])["height"]
            )
        assert tab.evaluate(f"{MODEL}('slider:parameter:g').disabled")
        for name, text in (("a (cm)", "1"), ("k", "4")):
            tab.get_by_label(name, exact=True).fill(text)
            tab.keyboard.press("Enter")
        tab.get_by_text("slender").wait_for()


@pytest.mark.slow
def test_once_a_cut_tunnel_is_back_the_plots_agree_with_the_controls(browser, told):
    with closing(browser.new_page()) as tab, viewing(told, tab) as served:
        address = urlsplit(served.url)
        with tunnel(address.port) as port:
            tab.goto(f"http://127.0.0.1:{port}{address.path}")
            tab.wait_for_function(DRAWN)
        tab.get_by_text("Reload once it is back").wait_for()
        tab.get_by_role("slider").last.press("End")
        tab.wait_for_function("location.search.endsWith('k=4')")
        with tunnel(address.port, port):
            wait_to_show(tab, "predicted", told.predict({"a": 1.5, "k": 4})["height"][-1])
            assert tab.get_by_label("k", exact=True).input_value() == "4"
            assert not tab.get_by_text("Reload once it is back").count()


@pytest.mark.slow
def test_a_zoom_moves_no_plot_and_another_field_has_its_own_values(tab, told):
    tab.set_viewport_size({"width": 1280, "height": 800})
    with viewing(told, tab) as served:
        tab.goto(served.url)
        tab.wait_for_function(DRAWN)
        height, before = hover(tab, 0.5)["value"], tab.evaluate(FRAMES)
        tab.get_by_role("combobox").select_option(label="slope")
        wait_to_show(tab, "predicted", told.predict({"a": 1.5, "k": 2.5})["slope"][-1])
        assert hover(tab, 0.5)["value"] != height
        plot = "[...Bokeh.index.all_views()].find(view => view.model.type == 'Figure').model"
        tab.evaluate(f"{plot}.y_range.setv({{start: 0.5000001, end: 0.5000002}})")
        tab.wait_for_function(f"{FRAMES}[0].x > {before[0]['x']}")  # to make room for longer labels
        after = tab.evaluate(FRAMES)
    assert [frame["y"] for frame in after] == [frame["y"] for frame in before]
    assert all(f["x"] + f["width"] < 1280 and f["y"] + f["height"] < 800 for f in after)
    assert before[0]["height"] / before[0]["width"] == pytest.approx(0.55, abs=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("rows", [0, 6])
def test_names_stay_text(tab, tmp_path, rows):
    with viewing(odd_campaign(tmp_path, rows), tab) as served:
        tab.goto(f"{served.url}?{urlencode({'field': SCRIPT, 'parameter:$$λ$$': 2})}")
        tab.wait_for_function(DRAWN)
        assert tab.get_by_label("$$λ$$").input_value() == "2"
        for text in ("<b>'$$x$$'", f"{SCRIPT} ({TEX})", "$$λ$$", "t ($t^$)"):
            tab.get_by_text(text, exact=True).wait_for()
        assert tab.locator("option").all_text_contents() == [f"{TEX} ({SCRIPT})"]
        assert tab.evaluate("window.pwned") is None and tab.locator("img, mjx-container").count() == 0
        kinds = "[...Bokeh.index.all_views()].map(view => view.model.type)"
        assert "PlainText" in tab.evaluate(kinds) and "TeX" not in tab.evaluate(kinds)


@pytest.mark.slow
def test_ctrl_c_ends_it_quietly_and_the_page_says_so(browser, told):
    with start(
        "view", "--dir", told.folder, "--port", 0, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        try:
            tab = browser.new_page()
            tab.goto(process.stdout.readline())
            tab.wait_for_function(DRAWN, timeout=120_000)
        finally:
            process.send_signal(signal.SIGINT)
        errors = process.communicate(timeout=60)[1]
    assert process.returncode == 0 and "ssh -N -L" in errors and len(errors.splitlines()) == 2
    tab.get_by_text("The viewer has stopped").wait_for()
