"""Campaigns for the pages, told their runs in this process, and ways to read what is drawn of them."""

import base64
import html
import re
import socket
import threading
from contextlib import contextmanager, suppress

import numpy as np
from helpers import wait_until
from scipy.stats import qmc

from active_rmi import Campaign
from active_rmi.viz.viewer import Viewer

PLAIN = {"a": {"low": 1.0, "high": 2.0, "units": "cm"}, "k": {"low": 1.0, "high": 4.0}}
SCRIPT = "<script>window.pwned=1</script>"
TEX = "$x^$ $$\\frac$$ <img src=x onerror='window.pwned=1'> \"q\""
ODD = {
    SCRIPT: {"low": 1e-3, "high": 10.0, "scale": "log", "units": TEX},
    "$$λ$$": {"low": 1, "high": 6, "integer": True},
}
DRAWN = "window.Bokeh?.documents[0]?.get_model_by_name('scene')?.data.predicted.length > 0"
FRAMES = """[...Bokeh.index.all_views()].filter(view => view.model.type == "Figure").map(view => {
    const [plot, frame] = [view.el.getBoundingClientRect(), view.frame.bbox]
    return {x: plot.x + frame.x0, y: plot.y + frame.y0, width: frame.width, height: frame.height}
})"""


def waves(point, names=("height", "slope"), rows=6, columns=12):
    """Smooth in a point of the unit cube. With no rows, space has one dimension."""
    t, x = np.array([0, 0.2, 0.5, 1]), np.linspace(0, 2, columns)
    y = np.linspace(0, 1, rows or 1)
    phase = (1 + 2 * point[-1]) * x + y[:, None] - t[:, None, None] + 0.1 * sum(point)
    fields = {name: (1 + point[0]) * np.sin(phase + index) for index, name in enumerate(names)}
    if rows:
        return {"t": t, "x": x, "y": y} | fields
    return {"t": t, "x": x} | {name: values[:, 0] for name, values in fields.items()}


def tell(campaign, count, seed=0, **shape):
    space = campaign.config.space
    for row in space.snap(qmc.Halton(space.dimension, rng=seed).random(count)):
        campaign.tell(space.from_unit(row), waves(row, **shape))
    return campaign


def new_campaign(folder, parameters=PLAIN, **tables):
    return Campaign(folder, {"parameters": parameters, "learner": {"surrogate": "pod-gp"}} | tables)


def odd_campaign(folder, rows):
    """Every name, unit and message in it is one that a browser, matplotlib or Bokeh might obey."""
    units = {TEX: SCRIPT, "x": TEX, "y": "$$y$$", "t": "$t^$"}
    campaign = tell(
        new_campaign(folder, ODD, name="<b>'$$x$$'", output={"units": units}), 8, names=[TEX], rows=rows
    )
    campaign.tell({SCRIPT: 9.0, "$$λ$$": 6}, failure=f"{SCRIPT} {TEX}")
    return campaign


def words(page):
    return " ".join(html.unescape(re.sub(r"<style>.*?</style>|<[^>]*>", "", page, flags=re.S)).split())


def figures(page):
    return [base64.b64decode(svg).decode() for svg in re.findall(r'svg\+xml;base64,([^"]*)', page)]


def contents(folder):
    return {file: file.stat().st_mtime_ns for file in folder.rglob("*")}


@contextmanager
def viewing(campaign, tab):
    with Viewer(campaign, port=0) as viewer:
        thread = threading.Thread(target=viewer.run)
        thread.start()
        try:
            yield viewer
        finally:
            tab.goto("about:blank")  # or it would complain of the lost connection
            viewer.stop()
            thread.join()


def wait_to_show(tab, name, values):
    tab.wait_for_function(
        """([name, wanted]) => {
            const shown = window.Bokeh?.documents[0]?.get_model_by_name('scene')?.data[name][0]
            return shown && wanted.every((value, index) => Math.abs(value - shown[index]) < 1e-5)
        }""",
        arg=[name, values.ravel().tolist()],
    )


def hover(tab, across):
    """The tooltip's numbers, with the pointer so far across the first plot."""
    rows = tab.locator(".bk-tooltip-row-value")

    def arrived():
        frame = tab.evaluate(FRAMES)[0]
        tab.mouse.move(0, 0)
        tab.mouse.move(frame["x"] + across * frame["width"], frame["y"] + 0.4 * frame["height"], steps=3)
        tab.wait_for_timeout(200)
        return rows.count()

    wait_until(arrived, 30)
    names = [name.strip(": ") for name in tab.locator(".bk-tooltip-row-label").all_inner_texts()]
    return dict(zip(names, map(float, rows.all_inner_texts()), strict=True))


@contextmanager
def tunnel(target, port=0):
    """Relays a loopback port, which it yields, to the target one. Leaving cuts every connection."""
    listener = socket.create_server(("127.0.0.1", port))
    sockets = [listener]

    def copy(source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)

    def accept():
        with suppress(OSError):
            while True:
                pair = listener.accept()[0], socket.create_connection(("127.0.0.1", target))
                sockets.extend(pair)
                for ends in (pair, pair[::-1]):
                    threading.Thread(target=copy, args=ends, daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    try:
        yield listener.getsockname()[1]
    finally:
        for each in sockets:
            with each, suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
