"""The arrays that a saved fit keeps in `cache/` change no answer, whatever becomes of them."""

import errno
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import toys
from helpers import FRONT, TOYS

from active_rmi import Campaign, quantities
from active_rmi.io import array_cache, runfile
from active_rmi.learner import dataset
from active_rmi.store import claimed

POINT = {"depth": 0.05, "k": 23, "phase": 1}


def mass(fields):
    return fields["density"][-1].sum()


def answers(folder):
    campaign = Campaign.open(folder)
    whole, frame = campaign.predict(POINT), Campaign.open(folder).predict(POINT, [0.4])
    value = quantities(campaign, mass, points=[POINT])["mass"].values[0]
    return np.hstack([whole.values, whole.std, frame.values[[0] * 7]]), whole.estimated_error, value


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    simulator = {"initial_state": f"{TOYS}:front_start"}
    config = {"parameters": FRONT, "simulator": simulator}
    campaign = Campaign(tmp_path_factory.mktemp("fitted") / "c", config, surrogate="local-gp")
    for point in campaign.config.space.random(10, 0):
        campaign.tell(point, toys.front(point))
    campaign.fit()
    return campaign.folder, answers(campaign.folder)


@pytest.fixture
def case(fitted, tmp_path, monkeypatch):
    monkeypatch.setattr(dataset, "CACHED_VALUES", 0)
    folder, (fields, *rest) = shutil.copytree(fitted[0], tmp_path / "c"), fitted[1]

    def check():
        found, *others = answers(folder)
        assert np.array_equal(found, fields) and others == rest

    return SimpleNamespace(folder=folder, check=check, files=lambda: sorted(folder.glob("cache/*")))


def test_a_second_process_reads_no_whole_run_and_answers_the_same(case, monkeypatch):
    case.check()
    case.check()
    frames, read = [], runfile.read_values
    monkeypatch.setattr(
        runfile, "read_values", lambda file, some: frames.append(len(some)) or read(file, some)
    )
    Campaign.open(case.folder).predict(POINT)
    assert sum(frames) <= 1


@pytest.mark.parametrize("kept", [0, 40, 200])
def test_truncated_files_are_written_again(case, kept):
    case.check()
    whole = {file: file.read_bytes() for file in case.files()}
    for file, content in whole.items():
        file.write_bytes(content[:kept])
    case.check()
    assert {file: file.read_bytes() for file in case.files()} == whole


def test_a_quota_or_a_nearly_full_disk_costs_only_time(case, monkeypatch):
    def over_quota(descriptor):
        raise OSError(errno.EDQUOT, "Disk quota exceeded")

    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", over_quota)
        case.check()
    monkeypatch.setattr(array_cache, "GREATEST_SHARE", 1e-15)
    case.check()
    assert not case.files()


def test_nothing_is_kept_beside_a_loop_and_a_new_fit_replaces_the_old(case):
    with claimed(case.folder, looping=True):
        case.check()
    assert not case.files()
    case.check()
    old, campaign, near = case.files(), Campaign.open(case.folder), POINT | {"k": 23.01}
    campaign.tell(near, toys.front(near))
    campaign.fit()
    found = Campaign.open(case.folder).predict(POINT)["density"]
    assert np.abs(found - toys.front(POINT)["density"]).mean() < 1e-3
    assert case.files() and not set(old) & set(case.files())
