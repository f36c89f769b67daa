import json

import numpy as np
import pytest
import toys
from helpers import toy_config, toy_file

from active_rmi import Campaign, InputError
from active_rmi.data.arrays import read_arrays
from active_rmi.io.runfile import write_run


@pytest.fixture(scope="module")
def campaign(tmp_path_factory):
    folder = tmp_path_factory.mktemp("evaluated")
    extra = f"options = {{ log = '{folder}/log' }}\n[output.units]\nheight = 'cm'"
    campaign = Campaign(folder / "c", toy_file(folder, extra=extra))
    campaign.run(10, executor="local", sync=True)
    return campaign


def test_fresh_runs_are_simulated_once_and_never_learned(cli, campaign):
    text = cli("evaluate", "--held-out", 5, "--dir", campaign.folder).out
    assert "Nearest run" in text and " cm" in text and "estimated_error" in text
    result = json.loads(cli("evaluate", "--held-out", 8, "--dir", campaign.folder, "--json").out)
    assert (result["trained_on"], result["held_out"], campaign.status().spent) == (10, 8, 10)
    assert len((campaign.folder.parent / "log").read_text().splitlines()) == 18
    assert result["mean_error"] < result["worst_error"] < result["nearest_run_mean_error"]


def test_a_folder_is_scored_by_the_published_measure_without_the_training_runs(campaign, tmp_path):
    points = [{"a": 1.2, "k": 3.9}, {"a": 1.9, "k": 1.1}, campaign.status().runs[0].params]
    for index, point in enumerate(points):
        write_run(tmp_path / f"{index}.h5", point, read_arrays(toys.wave(point)), {})
    truths = np.array([read_arrays(toys.wave(point)).values for point in points[:2]])
    misses = np.abs([campaign.predict(point).values for point in points[:2]] - truths).mean(axis=(1, 3, 4))
    errors = (misses / np.ptp(truths, axis=(0, 1, 3, 4))).mean(axis=1)
    result = campaign.evaluate(tmp_path)
    assert (result.held_out, result.mean_error, result.worst_error) == pytest.approx(
        (2, errors.mean(), errors.max()), rel=1e-4
    )
    assert result.fields["slope"].mean_difference == pytest.approx(misses[:, 1].mean(), rel=1e-4)
    with pytest.raises(InputError, match="None of those runs is held out"):
        campaign.evaluate(campaign.folder)


def test_a_tolerance_stops_the_loop_once_it_is_truly_met(cli, tmp_path):
    loop = "loop", "--config", toy_file(tmp_path), "--executor", "local", "--sync", "--dir", "c"
    assert "ran out before the tolerance" in cli(*loop, "--budget", 8, "--tolerance", 1e-7).out
    assert "Tolerance met" in cli(*loop, "--budget", 60, "--tolerance", 5e-4).out
    spent = Campaign.open("c").status().spent
    assert spent < 30 and Campaign.open("c").evaluate(12).mean_error < 5e-4
    assert "Tolerance met" in cli(*loop, "--budget", 60, "--tolerance", 5e-4).out
    assert Campaign.open("c").status().spent == spent


def test_a_campaign_with_too_few_runs_says_so(tmp_path):
    campaign = Campaign(tmp_path, toy_config())
    campaign.run(2)
    with pytest.raises(InputError, match="needs 3 completed runs"):
        campaign.evaluate(4)
