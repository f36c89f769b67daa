"""Campaigns for the pages, told their runs in this process, and ways to read what is drawn of them."""

import base64
import html
import re
import threading
from contextlib import contextmanager

import numpy as np
from scipy.stats import qmc

from active_rmi import Campaign
from active_rmi.viz.viewer import Viewer

PLAIN = {"a": {"low": 1.0, "high": 2.0, "units": "cm"}, "k": {"low": 1.0, "high": 4.0}}
SCRIPT = "<script>window.pwned=1</script>"
TEX = "$x^$ $$\\frac$$ <img src=x onerror='window.pwned=1'> \"q\""
ODD = {
    SCRIPT: {"low": 1e-3, "high": 10.0, "scale": "log", "units": TEX},
    "$$n$$": {"low": 1, "high": 6, "integer": True},
}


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
    campaign.tell({SCRIPT: 9.0, "$$n$$": 6}, failure=f"{SCRIPT} {TEX}")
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
