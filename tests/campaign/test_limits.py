"""What is past the limits is refused before the budget is spent, with the estimate that shows why."""

import shutil
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import toys
from helpers import WAVE, toy_config

from active_rmi import Campaign, InputError
from active_rmi.data.domain import Grid
from active_rmi.data.fields import Layout
from active_rmi.data.sizes import least_memory
from active_rmi.workflows.limits import check_memory


@pytest.fixture
def campaign(tmp_path):
    made = Campaign(tmp_path / "campaign", toy_config())
    made.tell({"a": 1.5, "k": 2}, toys.wave({"a": 1.5, "k": 2}))
    return made


def set_memory(monkeypatch, total):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=int(total)))


def test_too_many_runs_are_refused_with_nothing_written(cli, tmp_path):
    for command in (["loop", "--budget", 10_001], ["suggest", 10_001]):
        result = cli(*command)
        assert result.code == 2 and "limit of 10,000" in result.err and "3.2 GB" in result.err
    assert not list(tmp_path.iterdir())


def test_the_published_study_fits_a_node_and_not_a_laptop(monkeypatch):
    cells = np.arange(1024.0)
    layout = Layout(("density", "velocity_x", "velocity_y"), np.arange(51.0), Grid(x=cells, y=cells))
    set_memory(monkeypatch, 64e9)
    check_memory(layout, 1626)
    set_memory(monkeypatch, 6e9)
    check_memory(layout, 32)
    with pytest.raises(
        InputError, match=r"1,626 runs of 51 × 3 × 1024 × 1024 values takes at least 2\d\.\d GB"
    ):
        check_memory(layout, 1626)


def test_a_budget_that_memory_cannot_hold_is_refused_with_the_one_that_it_can(campaign, monkeypatch):
    set_memory(monkeypatch, least_memory(campaign.store.layout, 500) + 1)
    with pytest.raises(InputError, match="holds 500 of them"):
        campaign.run(600)
    assert campaign.status().spent == 0


def test_a_new_campaign_halts_as_soon_as_its_first_runs_show_their_size(tmp_path, monkeypatch):
    set_memory(monkeypatch, 5.1e8)
    campaign = Campaign(tmp_path, toy_config())
    with pytest.raises(InputError, match="Learning 5,000 runs"):
        campaign.run(5000)
    assert 0 < campaign.status().completed == campaign.status().spent <= 12


def test_a_budget_that_the_disk_cannot_hold_is_refused(campaign, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1_000_000))
    with pytest.raises(
        InputError, match=r"600 more runs of .* kB each take .* MB of disk, and 1.0 MB is free"
    ):
        campaign.run(600)


def test_too_many_fields_are_refused(tmp_path):
    campaign = Campaign(tmp_path, {"parameters": WAVE})
    campaign.tell({"a": 1, "k": 1}, {"t": [0, 1], "x": [0, 1]} | {f"f{i}": np.eye(2) for i in range(65)})
    with pytest.raises(InputError, match="65 fields are past the limit of 64"):
        campaign.ask()
