import signal
import socket
import subprocess
import sys
from http.client import HTTPConnection
from urllib.parse import urlsplit

import numpy as np
import psutil
import pytest
from helpers import start
from pages.kit import SCRIPT, TEX, contents, new_campaign, odd_campaign, tell, viewing

from active_rmi.data.space import Parameter
from active_rmi.viz.viewer import Viewer, viewer
from active_rmi.viz.viewer.controls import stops
from active_rmi.viz.viewer.scenes import Scenes

MODEL = "Bokeh.documents[0].get_model_by_name"
DRAWN = "window.Bokeh?.documents[0]?.get_model_by_name('scene')?.data.predicted.length > 0"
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


def wait_to_show(tab, name, values):
    tab.wait_for_function(
        f"""([name, wanted]) => {{
            const shown = {MODEL}('scene').data[name][0]
            return wanted.every((value, index) => Math.abs(value - shown[index]) < 1e-5)
        }}""",
        arg=[name, values.ravel().tolist()],
    )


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


def test_a_missing_extra_or_campaign_is_named(cli, told, monkeypatch):
    assert "There is no campaign" in cli("view", "--dir", "nowhere").err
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
        tab.evaluate(f"for (let stop = 101; stop <= 200; stop++) {MODEL}('parameter:k').value = stop")
        tab.get_by_role("slider").first.press("ArrowLeft")
        tab.get_by_role("combobox").select_option(label="slope")
        expected = told.predict({"a": 1.5, "k": 4}, [0.5])
        wait_to_show(tab, "predicted", expected["slope"])
        wait_to_show(tab, "std", expected.std[0, 1])
        assert len(asked) < 50
        data = told.model().data
        nearest = int(np.linalg.norm(data.points - [0.5, 1], axis=1).argmin())
        wait_to_show(tab, "nearest", data.samples[nearest].read(np.array([2]))[0, 1])
        tab.get_by_text(f"The nearest run is {nearest},").wait_for()
        assert all(url.startswith(served.url) for url in tab.requests_made)
    assert contents(told.folder) == before


@pytest.mark.slow
def test_the_page_watches_a_campaign_from_before_its_first_model(tab, tmp_path, monkeypatch):
    monkeypatch.setattr(viewer, "POLL_SECONDS", 0.2)
    campaign = tell(new_campaign(tmp_path), 1)
    with viewing(campaign, tab) as served:
        tab.goto(served.url)
        tab.get_by_text("A model needs 3 completed runs").wait_for()
        tell(campaign, 4, seed=1).fit()
        tab.wait_for_function(DRAWN)
        tab.evaluate(f"{MODEL}('parameter:a').value = 0")
        tell(campaign, 4, seed=2).fit()
        tab.get_by_text("on 9 runs").wait_for()
        tab.get_by_text("a = 1 cm", exact=True).wait_for()


@pytest.mark.slow
@pytest.mark.parametrize("rows", [0, 6])
def test_names_stay_text(tab, tmp_path, rows):
    with viewing(odd_campaign(tmp_path, rows), tab) as served:
        tab.goto(served.url)
        tab.wait_for_function(DRAWN)
        for text in ("<b>'$$x$$'", f"{SCRIPT} = 0.1 {TEX}", "$$n$$ = 4", "t = 1 $t^$"):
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
