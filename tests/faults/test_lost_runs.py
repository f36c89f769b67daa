"""Ways in which runs could be lost, mixed or mislabelled."""

import subprocess
import sys

import h5py
import numpy as np
import pytest
import toys
from helpers import WAVE, told, toy_config

from active_rmi import Campaign, InputError
from active_rmi.io.runfile import read_fields
from active_rmi.testing.problems import design


def table(folder, gains, points=None):
    folder.mkdir(exist_ok=True)
    rows = ["a,k,folder"]
    for index, (gain, point) in enumerate(zip(gains, points or design(len(gains)), strict=True)):
        np.savez(folder / f"{index}.npz", x=[0, 1], u=[gain, point["a"]])
        rows.append(f"{point['a']},{point['k']},{index}.npz")
    (folder / "runs.csv").write_text("\n".join(rows))
    return folder / "runs.csv"


def gains(campaign):
    return [read_fields(run.file)["u"][0] for run in campaign.status().runs]


@pytest.mark.parametrize("mode", ["r", "r+"])
def test_a_result_that_a_notebook_has_open_is_not_damaged(tmp_path, mode):
    campaign = Campaign(tmp_path, toy_config())
    with h5py.File(campaign.run(3).status.runs[0].file, mode):
        assert Campaign.open(tmp_path).run(4).status.assessment.runs == 4
    assert not list(tmp_path.rglob("*damaged*")) and campaign.status().runs[0].attempts == 1


def test_filters_in_another_order_are_not_damage(tmp_path):
    file = told(tmp_path, toys.wave, 1).status().runs[0].file
    with h5py.File(file, "r+") as result:
        values, settings = result.pop("fields")[:], h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        settings.set_chunk((1, *values.shape[1:]))
        settings.set_fletcher32()
        settings.set_shuffle()
        settings.set_deflate(4)
        h5py.h5d.create(
            result.id, b"fields", h5py.h5t.IEEE_F64LE, h5py.h5s.create_simple(values.shape), settings
        )
        result["fields"][:] = values
    np.testing.assert_array_equal(read_fields(file).values, values)


def test_corrected_files_replace_their_runs_and_the_earlier_results_are_kept(tmp_path):
    campaign = Campaign(tmp_path / "c", {"parameters": WAVE})
    campaign.import_runs(table(tmp_path / "data", [1] * 4))
    campaign.fit()
    imported = campaign.import_runs(table(tmp_path / "data", [2, 2, 2, 1, 2]))
    assert [len(part) for part in (imported.added, imported.replaced, imported.known)] == [1, 3, 1]
    assert gains(campaign) == [2, 2, 2, 1, 2] and campaign.status().assessment is None
    assert len(list(campaign.folder.rglob("earlier-result.h5"))) == 3


def test_other_results_at_the_same_points_are_taken_only_if_that_is_meant(tmp_path):
    campaign = Campaign(tmp_path / "c", {"parameters": WAVE})
    campaign.import_runs(table(tmp_path / "old", [1, 1]))
    with pytest.raises(InputError, match=r"(?s)0\.npz\) differs from run 0.*--accept-changes"):
        campaign.import_runs(new := table(tmp_path / "new", [2, 1, 2]))
    assert gains(campaign) == [1, 1]
    Campaign(campaign.folder, accept_changes=True).import_runs(new)
    assert gains(campaign) == [2, 1, 2]


def test_runs_that_repeat_a_point_are_all_kept_and_averaged(tmp_path):
    campaign, points = Campaign(tmp_path / "c", {"parameters": WAVE}), design(4) * 2
    campaign.import_runs(table(tmp_path / "data", [1] * 4, points[:4]))
    source = table(tmp_path / "data", [1] * 4 + [3] * 4, points)
    assert len(campaign.import_runs(source).added) == 4 and len(campaign.import_runs(source).known) == 8
    assert campaign.predict(points[0])["u"][0] == pytest.approx(2, abs=0.1)


def test_a_run_that_stops_early_is_kept_and_serves_once_shorter_times_are_chosen(tmp_path):
    campaign = Campaign(tmp_path, toy_config("short_at_first"))
    assert "t covers 0 to 0.4" in campaign.run(4, workers=1).status.runs[0].reason
    shorter = Campaign(tmp_path, toy_config("short_at_first") | {"output": {"t": [0, 0.4]}})
    assert shorter.run(4).status.assessment.runs == 4


@pytest.mark.parametrize("name", ["run.vtk", "run.CSV", "run.xdmf"])
def test_a_file_is_never_written_in_another_format_than_its_name_says(cli, tmp_path, name):
    told("c", toys.wave, 3)
    said = cli("predict", "a=1", "k=2", "--dir", "c", "-o", name)
    assert said.code == 2 and "cannot be written" in said.err and not (tmp_path / name).exists()


def test_the_drafts_of_a_killed_export_are_cleared(tmp_path):
    script = (
        "import os, pathlib; from active_rmi.io.atomic import drafting_folder\n"
        "with drafting_folder(pathlib.Path('model').resolve()) as draft:\n"
        "    (draft / 'basis.h5').touch(); os._exit(9)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=False)
    assert list(tmp_path.glob(".model.*"))
    told(tmp_path / "c", toys.wave, 3).export_model(tmp_path / "model")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["c", "model"]


def test_a_private_file_that_the_settings_name_is_watched_but_not_copied(tmp_path):
    (key := tmp_path / "licence.key").write_text("open sesame")
    key.chmod(0o600)
    (tmp_path / "m.py").write_text("def run(p, workdir, key):\n    return {'u': p['a']}")
    config = toy_config() | {"simulator": {"function": f"{tmp_path}/m.py:run", "options": {"key": str(key)}}}
    Campaign(tmp_path / "c", config).run(1)
    assert "sesame" not in (tmp_path / "c/dependencies.json").read_text()
    key.write_text("changed")
    with pytest.raises(InputError, match="licence"):
        Campaign(tmp_path / "c", config).run(2)
