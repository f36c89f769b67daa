"""`init` and `check`, and the tutorial."""

import shlex
from importlib.util import find_spec

import numpy as np
import pytest
import toys
from helpers import TOYS, toy_config

import active_rmi
from active_rmi.io.runfile import read_fields
from active_rmi.workflows.scaffold import kinds


@pytest.mark.parametrize("kind", kinds())
def test_each_kinds_files_pass_the_check_that_init_advises(cli, queue, kind):
    advice = cli("init", kind, "my folder").out.splitlines()[-1]
    done = cli(*shlex.split(advice)[1:])
    assert (
        "/path/to/blast was not found" in done.err if kind == "blast" else "The config is valid" in done.out
    )
    assert ("#SBATCH --cpus-per-task=1" in done.out) == (kind == "slurm")
    assert "exists already" in cli("init", kind, "my folder").err


@pytest.mark.parametrize("kind", ["function", "executable"])
def test_a_trial_shows_the_deck_estimates_the_campaign_and_leaves_nothing(cli, tmp_path, kind):
    cli("init", kind)
    before = set(tmp_path.iterdir())
    done = cli("check", "--config", f"{kind}.toml", "--run", "--budget", 50)
    assert (done.code, done.err) == (0, "") and set(tmp_path.iterdir()) == before
    assert "concentration, at 21 of t, 0 to 1; 128 of x" in done.out and "50 such runs" in done.out
    assert ("--- deck.in\nspeed       = 0.4\n" in done.out) == (kind == "executable")


def test_plug_in_authors_get_the_same_checks_as_a_function(tmp_path):
    trial = active_rmi.check(toy_config(), run=True).trial
    np.testing.assert_allclose(trial.fields["slope"], toys.wave({"a": 1.5, "k": 2.5})["slope"], atol=1e-6)
    assert (
        trial.campaign_seconds(9, 4) == 3 * trial.seconds
        and trial.campaign_bytes(2) >= 2 * trial.result_bytes > 0
    )
    (tmp_path / "start.py").write_text("def state(params):\n    return {'height': [[0.0] * 8] * 16}\n")
    config = toy_config() | {
        "simulator": {"function": f"{TOYS}:wave", "initial_state": f"{tmp_path}/start.py:state"}
    }
    with pytest.raises(
        active_rmi.InputError, match=r"campaign's grid: .* \(16, 8\), but \(y, x\) is \(8, 16\)"
    ):
        active_rmi.check(config, run=True)


@pytest.mark.slow
@pytest.mark.skipif(not find_spec("pyro"), reason="needs pyro-hydro")
def test_the_tutorial_runs_pyro_and_the_ripple_stirs_the_gas(cli, tmp_path):
    cli("init", "pyro")
    config = tmp_path / "pyro.toml"
    config.write_text(config.read_text().replace("columns = 64, rows = 16", "columns = 32, rows = 8"))
    assert cli("loop", "--budget", 4, "--config", config, "--executor", "local").code == 0
    campaign = active_rmi.Campaign.open("results/pyro")
    assert campaign.status().completed == 4
    for run in campaign.status().runs:
        fields, mach = read_fields(run.file).resampled(campaign.layout), run.params["mach"]
        np.testing.assert_allclose(fields["t"], np.linspace(0, 1.5, 16))
        assert fields["density"][0, 0, 0] == pytest.approx(6 * mach**2 / (mach**2 + 5))
        assert np.abs(fields["velocity_y"][0]).max() == 0 < 0.005 < np.abs(fields["velocity_y"][-1]).max()
    assert (
        cli(
            "predict", "mach=1.4", "density_ratio=3", "amplitude=0.1", "--dir", "results/pyro", "-o", "p.h5"
        ).code
        == 0
    )
