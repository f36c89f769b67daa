"""How soon the viewer follows a slider, measured in Chromium, and how long a report and large pictures take.

    python -m benchmarks.viewer [CAMPAIGN]

The campaign is one of the impact: by default 32 runs, kept in .cache/.
"""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from playwright.sync_api import Browser, sync_playwright

from active_rmi import Campaign, write_picture
from active_rmi.data.arrays import read_arrays
from benchmarks.results import save
from benchmarks.runs import CACHE

COMMAND = [sys.executable, "-m", "active_rmi"]
MOVES, DRAG_MOVES = 40, 60
OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
DRAWN = "window.Bokeh?.documents[0]?.get_model_by_name('scene')?.data.predicted.length > 0"
# The clock stops once all three plots have painted the last image that arrived.
FOLLOW = """async ([name, stops]) => {
    const model = name => Bokeh.documents[0].get_model_by_name(name)
    const pause = ms => new Promise(done => setTimeout(done, ms))
    const plots = [...Bokeh.index.all_views()].filter(view => view.model.type == "Figure")
    let images = 0, painted = 0, start = 0
    const arrived = () => images++
    const repainted = () => { painted = performance.now() }
    model("scene").properties.data.change.connect(arrived)
    plots.forEach(plot => plot.repainted.connect(repainted))
    for (const stop of stops) {
        await pause(16)
        start = performance.now()
        model(name).value = stop
    }
    while (!images || painted < start || performance.now() - painted < 400) await pause(50)
    model("scene").properties.data.change.disconnect(arrived)
    plots.forEach(plot => plot.repainted.disconnect(repainted))
    return [painted - start, images]
}"""


@contextmanager
def chromium() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)


def follow(folder: Path) -> dict[str, dict[str, float]]:
    parameter = "slider:parameter:q"
    command = [*COMMAND, "view", "--dir", str(folder), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as viewer, chromium() as browser:
        try:
            page = browser.new_page(viewport={"width": 1500, "height": 800})
            page.goto(viewer.stdout.readline())
            page.wait_for_function(DRAWN, timeout=300_000)
            page.wait_for_timeout(1000)
            results = {}
            # Each move is to another stop, below the one at which the slider starts.
            for kind, slider, count in (("parameter", parameter, 100), ("time", "slider:time", 50)):
                stops = np.random.default_rng(0).permutation(count)[:MOVES].tolist()
                times = [page.evaluate(FOLLOW, [slider, [stop]])[0] for stop in stops]
                results[f"{kind}_ms"] = {
                    "median": np.median(times),
                    "90%": np.quantile(times, 0.9),
                    "most": max(times),
                }
            settled, images = page.evaluate(FOLLOW, [parameter, list(range(120, 120 + DRAG_MOVES))])
            return results | {"drag": {"moves": DRAG_MOVES, "images": images, "last_ms": settled}}
        finally:
            viewer.send_signal(signal.SIGTERM)


def report(folder: Path) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        file, start = Path(scratch, "report.html"), time.perf_counter()
        subprocess.run([*COMMAND, "report", "--dir", folder, "-o", file], check=True)
        return {"seconds": time.perf_counter() - start, "megabytes": file.stat().st_size / 1e6}


def lattice(side: int, corners: list[tuple[int, ...]]) -> dict[str, np.ndarray]:
    """A square or a cube of so many cells a side, with a field at its points."""
    shape = (side + 1,) * len(corners[0])
    points = np.indices(shape).reshape(len(shape), -1).T
    cells = np.flatnonzero((points < side).all(axis=1))[:, None] + np.ravel_multi_index(
        np.transpose(corners), shape
    )
    return {"points": points / side, "cells": cells, "u": np.sin(9 * points / side).sum(axis=1)}


def pictures() -> dict[str, float]:
    """Seconds for a PNG of one steady field."""
    square, rng = [(0, 0), (1, 0), (1, 1), (0, 1)], np.random.default_rng(0)
    runs = {
        "quadrilaterals": lattice(1000, square),
        "hexahedra": lattice(100, [(*corner, z) for z in (0, 1) for corner in square]),
        "cloud": {"points": rng.random((10**6, 3)), "u": rng.random(10**6)},
        "grid": dict.fromkeys("xyz", np.arange(128.0)) | {"u": rng.random((128,) * 3)},
    }
    seconds = {}
    with tempfile.TemporaryDirectory() as scratch:
        for name, arrays in runs.items():
            run, start = read_arrays(arrays), time.perf_counter()
            write_picture(Path(scratch, "run.png"), run)
            seconds[name] = time.perf_counter() - start
    return seconds


if __name__ == "__main__":
    campaign = Path(sys.argv[1]) if sys.argv[1:] else CACHE / "viewer"
    if not sys.argv[1:]:
        Campaign(campaign, "impact").run(32, executor="local", sync=True)
    record = {"load_before": os.getloadavg()[0], **follow(campaign), "report": report(campaign)}
    record["picture_seconds"] = pictures()
    save("viewer", record)
    print(record)
