"""The learner as a gest-api generator."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import toys

from active_rmi import Campaign, InputError

VOCS = pytest.importorskip("gest_api.vocs").VOCS
from active_rmi.workflows.generator import FieldGenerator  # noqa: E402

DOCS = Path(__file__).parents[2] / "docs/existing-data.md"


def test_it_suggests_and_ingests_arrays_files_and_failures(tmp_path):
    variables = {"a": [1, 2], "k": {1, 2, 3}}
    vocs = VOCS(variables=variables, constants={"cells": 16}, observables=["t", "x", "y", "height"])
    generator = FieldGenerator(vocs, tmp_path / "c")
    points = generator.suggest(3)
    assert all(point["cells"] == 16 and type(point["k"]) is int for point in points)
    results = [point | toys.wave(point) for point in points[:2]]
    results[1]["height"][0] = np.nan
    generator.ingest([*results, results[0]])
    np.savez(tmp_path / "run.npz", **toys.wave(points[2]))
    by_file = FieldGenerator(VOCS(variables=variables, observables=["folder"]), tmp_path / "c")
    by_file.ingest([points[2] | {"folder": tmp_path / "run.npz"}])
    assert [run.state for run in generator.campaign.status().runs] == ["completed", "failed", "completed"]


@pytest.mark.parametrize(
    "wrong", [{"variables": {"a": {1, 5}}}, {"constraints": {"c": ["LESS_THAN", 0]}}, {"observables": []}]
)
def test_what_it_cannot_serve_is_refused(tmp_path, wrong):
    with pytest.raises(InputError):
        FieldGenerator(VOCS(**{"variables": {"a": [1, 2]}, "observables": ["height"]} | wrong), tmp_path)


@pytest.mark.slow
@pytest.mark.skipif(not find_spec("libensemble"), reason="needs libensemble")
def test_libensemble_drives_it_with_the_script_in_the_docs(tmp_path, monkeypatch):
    monkeypatch.setenv("LIBE_PLATFORM", "generic_rocm")  # or it would look up the machine's domain name
    (tmp_path / "drive.py").write_text(DOCS.read_text().split("```python\n")[-1].partition("```")[0])
    subprocess.run([sys.executable, "drive.py"], cwd=tmp_path, check=True, timeout=600)
    campaign = Campaign.open(tmp_path / "results/wave")
    status = campaign.status()
    assert status.completed >= 16 and status.runs[-1].origin == "hybrid"
    prediction = campaign.predict({"a": 1.5, "k": 2})
    truth = 1.5 * np.sin(2 * prediction["x"] - prediction["t"][:, None])
    np.testing.assert_allclose(prediction["height"], truth, atol=0.05)
