import subprocess
import sys

import numpy as np
import pytest
import toys
from helpers import TOYS, WAVE, alive, toy_config

from active_rmi import ActiveRmiError, Campaign, InputError, OutputError, simulate
from active_rmi.io.runfile import read_fields
from active_rmi.store import claimed


def points(campaign):
    return [run.params for run in campaign.status().runs]


def test_the_loop_spends_its_budget_learns_and_continues(tmp_path):
    log = tmp_path / "log"
    config = toy_config(log=str(log))
    Campaign(tmp_path / "c", config).run(10)
    Campaign(tmp_path / "c", config).run(10)
    status = Campaign(tmp_path / "c").run(20).status
    assert (status.budget, status.spent, status.completed, status.pending) == (20, 20, 20, 0)
    assert len(log.read_text().splitlines()) == len(set(log.read_text().splitlines())) == 20
    assert status.runs[-1].origin == "hybrid" and status.runs[-1].scores
    assert status.assessment.runs == 20
    point = {"a": 1.3, "k": 2.2}
    np.testing.assert_allclose(
        Campaign.open(tmp_path / "c").predict(point)["height"], toys.wave(point)["height"], atol=0.01
    )


def test_in_rounds_the_seed_fixes_every_point_however_the_work_is_split(tmp_path):
    whole, split, other = (Campaign(tmp_path / str(i), toy_config(), seed=s) for i, s in enumerate((3, 3, 4)))
    whole.run(15, sync=True)
    split.run(8, sync=True, workers=1)
    Campaign(split.folder).run(15, sync=True, workers=3)
    other.run(6, sync=True)
    assert points(whole) == points(split)
    assert points(whole)[0] != points(other)[0]


def test_a_slot_is_refilled_while_a_slow_run_goes_on(tmp_path):
    (tmp_path / "slow.py").write_text(
        "import time\nfrom toys import wave\n"
        "def simulate(params, workdir):\n"
        "    while workdir.parents[1].name == '0000' and not (workdir.parents[2] / '0008').exists():\n"
        "        time.sleep(0.02)\n"
        "    return wave(params)\n"
    )
    config = toy_config() | {"simulator": {"function": f"{tmp_path}/slow.py:simulate", "timeout": 100}}
    assert Campaign(tmp_path / "c", config).run(9).status.completed == 9


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("raise", "ZeroDivisionError: [bold]no[/bold] time step"),
        ("segfault", "killed by SIGSEGV"),
        ("exit", "exited with status 0"),
        ("nan", "height has 1 non-finite"),
        ("shape", "slope has shape"),
    ],
)
def test_a_failed_run_is_recorded_and_the_loop_goes_on(tmp_path, fault, reason):
    status = Campaign(tmp_path, toy_config("faulty", fault=fault, above=1.75), strategy="sobol").run(8).status
    assert (status.spent, status.completed, status.failed, status.assessment.runs) == (8, 6, 2, 6)
    assert all((run.params["a"] > 1.75) == (reason in (run.reason or "")) for run in status.runs)


def test_a_first_run_that_stops_early_does_not_shorten_the_campaign(tmp_path):
    campaign = Campaign(tmp_path, toy_config("short_at_first"))
    status = campaign.run(9, workers=1).status
    assert (status.completed, status.failed, status.assessment.runs) == (8, 1, 8)
    assert status.runs[0].reason == "t covers 0 to 0.4, but 0 to 1 is needed"
    second = status.runs[1]
    np.testing.assert_allclose(
        read_fields(second.file)["slope"], toys.wave(second.params)["slope"], atol=1e-6
    )
    assert len(campaign.predict(second.params)["t"]) == 6 and not list(tmp_path.rglob("uncropped.h5"))


def test_a_timeout_ends_the_whole_tree(tmp_path):
    campaign = Campaign(tmp_path, toy_config("faulty", timeout=1.5, fault="hang", above=1.5))
    [failed] = [run for run in campaign.run(2).status.runs if run.reason]
    assert failed.reason == "timed out after 1.5 s"
    assert not any(alive(int(pid)) for pid in next(tmp_path.rglob("pids")).read_text().split())


def test_when_every_run_fails_it_halts_and_may_be_mended(tmp_path):
    with pytest.raises(ActiveRmiError, match=r"(?s)Halted.*attempt-1.*the solver's last words"):
        Campaign(tmp_path, toy_config("faulty", fault="raise")).run(50)
    failed = Campaign(tmp_path).status().failed
    assert failed <= 5
    assert Campaign(tmp_path, toy_config()).run(9).status.completed == 9 - failed
    assert not Campaign.open(tmp_path).model().failures.chance(np.random.default_rng(0).random((50, 2))).any()


def test_an_exhausted_integer_space_ends_the_loop(tmp_path):
    parameters = {"a": {"low": 1, "high": 3, "integer": True}, "k": {"low": 1, "high": 3, "integer": True}}
    outcome = Campaign(tmp_path, toy_config(parameters=parameters)).run(20)
    assert outcome.ending == "exhausted"
    assert sorted((run.params["a"], run.params["k"]) for run in outcome.status.runs) == [
        (a, k) for a in (1, 2, 3) for k in (1, 2, 3)
    ]


def test_a_broken_strategy_halts_the_loop_and_loses_no_run(tmp_path):
    (tmp_path / "mine.py").write_text("def choose(menu):\n    return 1 / 0\n")
    campaign = Campaign(tmp_path / "c", toy_config(seconds=0.1), strategy=f"{tmp_path}/mine.py:choose")
    with pytest.raises(InputError, match=r"mine\.py:choose failed: ZeroDivisionError"):
        campaign.run(12)
    assert campaign.status().pending == 0 and campaign.status().completed >= 5


def test_each_run_gets_its_own_cores_and_gpus(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,7")
    config = toy_config("environment")
    config["execution"] |= {"cores": 3, "gpus": 1}
    Campaign(tmp_path, config).run(2)
    assert [file.read_text() for file in tmp_path.rglob("threads")] == ["3", "3"]
    assert sorted(file.read_text() for file in tmp_path.rglob("gpus")) == ["5", "7"]


@pytest.fixture
def started(tmp_path):
    (tmp_path / "model.py").write_text(TOYS.read_text())
    config = toy_config() | {"simulator": {"function": f"{tmp_path}/model.py:wave"}}
    campaign = Campaign(tmp_path / "c", config)
    campaign.tell({"a": 1, "k": 1}, toys.wave({"a": 1, "k": 1}))
    return campaign


def test_another_seed_or_strategy_is_refused_unless_meant(started):
    for change, shown in (({"seed": 1}, "seed: 0 -> 1"), ({"strategy": "LHS"}, "strategy: hybrid -> lhs")):
        with pytest.raises(InputError, match=rf"(?s){shown}.*--dir"):
            Campaign(started.folder, **change).run(1)
    Campaign(started.folder, strategy="lhs", accept_changes=True).run(1)
    assert Campaign(started.folder).config.learner.strategy == "lhs"


def test_a_changed_simulator_is_refused_but_a_new_comment_is_not(started, tmp_path):
    model = tmp_path / "model.py"
    model.write_text(model.read_text() + "# a remark\n")
    assert len(Campaign(started.folder).ask()) == 1
    model.write_text(model.read_text().replace("np.sin(phase)", "np.tan(phase)"))
    with pytest.raises(InputError, match=r"(?s)-.*np\.sin.*\+.*np\.tan"):
        Campaign(started.folder).run(3)


def test_other_parameters_are_refused_even_if_meant(started):
    config = started.config.model_dump() | {"parameters": WAVE | {"c": {"low": 0, "high": 1}}}
    with pytest.raises(InputError, match=r"parameters: \['a', 'k'\] -> \['a', 'k', 'c'\]"):
        Campaign(started.folder, config, accept_changes=True).run(3)


def test_another_grid_can_be_chosen_with_no_new_simulation(started):
    config = started.config.model_dump() | {"output": {"x": [0.0, 0.5]}}
    outcome = Campaign(started.folder, config).run(3)
    assert (
        outcome.status.spent == 3 and Campaign.open(started.folder).predict({"a": 1, "k": 1})["x"].max() < 0.5
    )


def test_a_second_driver_is_refused_and_a_dead_one_is_replaced(started):
    with claimed(started.folder), pytest.raises(InputError, match="already running"):
        started.run(1)
    die = "import os, sys, active_rmi.store as s\nwith s.claimed(s.Store(sys.argv[1]).folder): os._exit(0)"
    subprocess.run([sys.executable, "-c", die, started.folder], check=True)
    assert list((started.folder / "drivers").iterdir())
    assert started.run(1).status.spent == 1


def test_ask_and_tell_need_no_simulator(tmp_path):
    campaign = Campaign(tmp_path, {"parameters": WAVE})
    asked = campaign.ask(8)
    for run in asked[:6]:
        campaign.tell(run, toys.wave(run.params))
    campaign.tell(asked[6], failure="out of memory")
    with pytest.raises(OutputError, match="t covers"):
        campaign.tell(asked[7], toys.wave(asked[7].params) | {"t": toys.T / 2})
    with pytest.raises(InputError, match="already has a result"):
        campaign.tell(asked[0], toys.wave(asked[1].params))
    campaign.tell({"a": 1.5, "k": 2}, toys.wave({"a": 1.5, "k": 2}))
    status = campaign.status()
    assert (status.spent, status.completed, status.failed, status.pending) == (8, 7, 1, 1)
    prediction = campaign.predict({"a": 1.5, "k": 2})
    np.testing.assert_allclose(prediction["slope"], toys.wave({"a": 1.5, "k": 2})["slope"], atol=0.05)


def test_a_damaged_model_file_is_rebuilt(tmp_path):
    Campaign(tmp_path, toy_config()).run(6)
    (tmp_path / "model.json").write_text('{"runs": ')
    assert Campaign.open(tmp_path).status().assessment is None
    assert Campaign.open(tmp_path).run(6).status.assessment.runs == 6


def test_simulate_gives_the_simulators_own_fields():
    point = {"a": 1.5, "k": 2}
    np.testing.assert_allclose(simulate(point, toy_config())["slope"], toys.wave(point)["slope"], atol=1e-6)
