"""Campaigns and models that the first release wrote: see make.py."""

import json
import os
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest

from active_rmi import Campaign, load_model

POINT = {"depth": 0.06, "k": 9}


@pytest.fixture
def project(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format-1.zip"), tmp_path / "project")
    return tmp_path / "project"


def said(project, name):
    return {
        key: np.array(value) for key, value in json.loads((project / "said.json").read_text())[name].items()
    }


def history(campaign):
    return json.loads((campaign.folder / "model.json").read_text())["history"]


@pytest.mark.parametrize("surrogate", ["auto", "pod-gp", "generator"])
def test_an_exported_model_predicts_as_it_did(project, surrogate):
    before, now = (
        said(project, f"{surrogate}-model"),
        load_model(project / f"{surrogate}-model").predict(POINT, [1]),
    )
    assert np.abs(now.values - before["values"]).mean() < 1e-4
    assert now.std.mean() == pytest.approx(before["std"].mean(), rel=0.25)
    assert now.estimated_error == pytest.approx(before["estimated_error"], rel=0.05)


@pytest.mark.parametrize("surrogate", ["auto", "pod-gp", "generator"])
def test_a_campaign_opens_resumes_and_keeps_its_history(project, surrogate):
    campaign = Campaign.open(project / surrogate)
    before, points = history(campaign), [run.params for run in campaign.status().runs]
    assert (campaign.status().completed, campaign.status().assessment.runs) == (10, 10)
    truth = runpy.run_path(project / "model.py")["simulate"](POINT, None)["density"][-1]
    now, then = campaign.predict(POINT, [1]).values[0, 0], said(project, surrogate)["values"][0, 0]
    assert np.abs(now - truth).mean() < 1.5 * np.abs(then - truth).mean()
    status = campaign.run(12, sync=surrogate == "auto").status
    assert (
        status.completed == status.assessment.runs == 12
        and [run.params for run in status.runs[:10]] == points
    )
    assert history(campaign)[: len(before)] == before and len(history(campaign)) > len(before)


def test_a_released_export_is_added_to_and_its_runs_are_known(project):
    campaign = Campaign.open(project / "pod-gp")
    assert (
        len(campaign.export(project / "dataset"))
        == len(campaign.import_runs(project / "dataset").known)
        == 10
    )


@pytest.mark.parametrize("survives", range(3))
def test_a_kill_at_any_step_of_the_migration_loses_nothing(project, monkeypatch, survives):
    def tell(a):
        t, x = np.arange(6.0), np.arange(4.0)
        Campaign.open(project / "cropped").tell({"a": a}, {"t": t, "x": x, "u": a * t[:, None] + x})

    steps, replace = iter(range(survives)), os.replace

    def until_killed(*paths):
        if next(steps, None) is None:
            raise KeyboardInterrupt
        replace(*paths)

    with monkeypatch.context() as doomed, pytest.raises(KeyboardInterrupt):
        doomed.setattr(os, "replace", until_killed)
        tell(0.7)
    assert Campaign.open(project / "cropped").status().completed == 2
    for a in (0.8, 0.9):
        tell(a)
    campaign = Campaign.open(project / "cropped")
    np.testing.assert_allclose(campaign.predict({"a": 0.5})["u"][:, 0], 0.5 * np.arange(6))
    assert "t covers 0 to 2" in campaign.status().runs[0].reason and not list(project.rglob("uncropped.h5"))
