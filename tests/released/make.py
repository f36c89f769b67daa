"""Writes format-1.zip. Run it with commit 7f27308 on the path, in an empty folder."""

import json
import shutil
from pathlib import Path

import numpy as np

from active_rmi import Campaign, load_model
from active_rmi.workflows import model_export

MODEL = """import numpy as np

Y, X = (np.arange(40) + 0.5) / 40, (np.arange(12) + 0.5) / 12


def density(p, t):
    face = 0.3 + p["depth"] * np.cos(p["k"] * Y) * (1 + 2 * t[:, None]) + 0.3 * t[:, None]
    return 2 * np.clip((face[:, :, None] - X) * 6 + 0.5, 0, 1)


def simulate(p, workdir):
    t = np.linspace(0, 1, 4)
    return {"t": t, "x": X, "y": Y, "density": density(p, t), "velocity_x": (density(p, t) > 0) * X}


def start(p):
    return {"density": density(p, np.zeros(1))[0]}
"""
CONFIG = """[parameters]
depth = { low = 0.03, high = 0.1 }
k = { low = 5, high = 15 }
[simulator]
function = "model.py:simulate"
initial_state = "model.py:start"
[learner.generator]
widest = 4
narrowest = 4
steps = 20
[execution]
executor = "local"
workers = 1
"""
POINT = {"depth": 0.06, "k": 9}

model_export.STAND_IN_POINTS = (32,)  # to keep the archive small
(project := Path("project").resolve()).mkdir()
(project / "model.py").write_text(MODEL)
(project / "front.toml").write_text(CONFIG)
said = {}
for surrogate in ("auto", "pod-gp", "generator"):
    campaign = Campaign(project / surrogate, project / "front.toml", surrogate=surrogate)
    campaign.run(10, sync=surrogate == "auto")
    campaign.export_model(project / f"{surrogate}-model")
    for name, source in (
        (surrogate, campaign),
        (f"{surrogate}-model", load_model(project / f"{surrogate}-model")),
    ):
        prediction = source.predict(POINT, [1.0])
        said[name] = {"values": prediction.values.tolist(), "std": prediction.std.tolist()}
        said[name]["estimated_error"] = prediction.estimated_error
Campaign.open(project / "pod-gp").export(project / "dataset")
# The first run is short, so the second is stored twice: cropped, and whole.
cropped, x = Campaign(project / "cropped", {"parameters": {"a": {"low": 0, "high": 1}}}), np.arange(4.0)
for a, frames in ((0.1, 3), (0.5, 6)):
    t = np.arange(float(frames))
    cropped.tell({"a": a}, {"t": t, "x": x, "u": a * t[:, None] + x})
(project / "said.json").write_text(json.dumps(said))
shutil.make_archive("format-1", "zip", project)
