import json
import re
import shlex
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
import toys
from helpers import toy_file

from active_rmi import Campaign
from active_rmi.cli import app, counter


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    Campaign(folder / "c", toy_file(folder)).run(14, executor="local", sync=True)
    return folder / "c"


def test_the_loop_reports_progress_and_its_advice_works(cli, tmp_path):
    done = cli("loop", "--budget", 8, "--config", toy_file(tmp_path), "--executor", "local")
    assert done.code == 0
    assert "8/8 done, 0 running, 0 failed | CV error" in done.err and len(done.err.splitlines()) <= 5
    assert "Cross-validated error" in done.out and "Stored in results/toy" in done.out
    for advice in done.out.splitlines()[-2:]:
        assert cli(*shlex.split(advice)[1:]).code == 0
    status = json.loads(cli("status", "--dir", "results/toy", "--json").out)
    assert [status[key] for key in ("budget", "spent", "completed", "failed", "pending")] == [
        16,
        16,
        16,
        0,
        0,
    ]
    assert {"id", "state", "params", "origin", "attempts", "reason", "file"} <= status["runs"][0].keys()
    assert h5py.is_hdf5(status["runs"][0]["file"]) and h5py.is_hdf5("prediction.h5")


def test_simulate_writes_a_run(cli, tmp_path):
    assert cli("simulate", "K=2", "a=1.5", "--config", toy_file(tmp_path), "-o", "run.h5").code == 0
    with h5py.File("run.h5", locking=False) as file:
        assert list(file.attrs["parameter_names"]) == ["a", "k"]
        assert list(file.attrs["parameter_units"]) == ["cm", ""]
        np.testing.assert_allclose(file["fields"][:, 0], toys.wave({"a": 1.5, "k": 2})["height"], atol=1e-6)


def test_predict_gives_any_times_in_the_order_asked(cli, trained):
    assert cli("predict", "a=1.5", "k=2", "--dir", trained, "--times", "0.7,0.2", "-o", "p.h5").code == 0
    truth = toys.wave({"a": 1.5, "k": 2})["height"]
    with h5py.File("p.h5", locking=False) as file:
        np.testing.assert_allclose(file["inputs"][:], [[1.5, 2, 0.7], [1.5, 2, 0.2]], rtol=1e-6)
        np.testing.assert_allclose(file["fields"][:, 0], [truth[3:5].mean(axis=0), truth[1]], atol=0.03)
        assert file["std"].shape == file["fields"].shape and (file["std"][:] > 0).all()
        assert 0 < file.attrs["estimated_error"] < 0.02


def test_predict_takes_a_table_and_warns_outside_the_bounds(cli, trained, tmp_path):
    (tmp_path / "points.csv").write_text("k,a\n2,1.5\n5,1\n")
    done = cli("predict", "--points", "points.csv", "--dir", trained, "-o", "out")
    assert "simulation_0001.h5: k = 5 is outside its bounds" in done.err and "0000" not in done.err
    for name, expected in (("simulation_0000.h5", [1.5, 2]), ("simulation_0001.h5", [1, 5])):
        with h5py.File(tmp_path / "out" / name, locking=False) as file:
            assert file["inputs"][0, :2].tolist() == expected


def test_predictions_do_not_overwrite_a_folder_of_simulations(cli, trained, tmp_path):
    (tmp_path / "points.csv").write_text("k,a\n2,1.5\n")
    precious = (trained / "runs/0000/result.h5").read_bytes()
    (tmp_path / "simulation_0000.h5").write_bytes(precious)
    assert cli("predict", "--points", "points.csv", "--dir", trained, "-o", ".").code == 2
    assert (tmp_path / "simulation_0000.h5").read_bytes() == precious


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("loop --budget 0", "budget must be from 1"),
        ("loop --budget 8 --workers 0", "execution.workers"),
        ("loop --budget 8 --tolerance -1", "tolerance must be"),
        ("loop --budget 8 --strategy best", "'best' is not one of the strategies: hybrid"),
        ("loop --budget 8 --surrogate gone.py:Model", "there is no file"),
        ("loop --budget 8 --executor cloud", "not one of the executors"),
        ("loop --budget 8 --config missing.toml", "neither a file nor one of the presets"),
        ("status --dir nowhere", "no campaign in"),
        ("simulate b=0.2 q=7 -o run.h5", "No value for s"),
        ("simulate b 0.2 -o run.h5", "NAME=VALUE"),
        ("simulate b=0.2 q=7 s=1 -o nowhere/run.h5", "Cannot write"),
        ("predict a=1 k=x --dir {trained} -o p.h5", "k must be a finite number"),
        ("predict a=1 k=1 --dir {trained} --times 2 -o p.h5", "never extrapolated"),
        ("predict a=1 k=1 --dir {trained} --times soon -o p.h5", "--times takes numbers"),
    ],
)
def test_bad_input_exits_2_names_the_cause_and_writes_nothing(cli, trained, tmp_path, command, message):
    done = cli(*command.format(trained=trained).split())
    assert (done.code, done.out) == (2, "")
    assert message in done.err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("command", ["--help", "status --dir {trained}"])
def test_quick_commands_load_no_heavy_library(trained, command):
    words = command.format(trained=trained).split()
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "active_rmi", *words],
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported and not imported & {"torch", "ray", "numba", "scipy", "h5py"}


def test_help_puts_every_command_under_a_heading_and_the_version_is_the_changelogs(cli):
    sections = dict(re.findall(r"^(\S.*):\n((?:  .*\n)+)", cli("--help").out, re.M))
    assert "  invert " in sections["Answer questions"] and "  loop " in sections["Learn it"]
    listed = re.findall(r"^  ([a-z][\w-]*) ", "".join(sections.values()), re.M)
    assert sorted(listed) == sorted(command.name for command in app.registered_commands)
    changelog = (Path(__file__).parents[2] / "CHANGELOG.md").read_text()
    assert cli("--version").out.split() == ["active-rmi", re.search(r"^## (\S+)", changelog, re.M)[1]]


def test_a_log_gets_a_few_lines_unless_each_step_is_slow(monkeypatch):
    def lines(seconds_each):
        log, shown = counter.Log(), []
        for done in range(101):
            monkeypatch.setattr(counter, "time", SimpleNamespace(monotonic=lambda at=done: at * seconds_each))
            shown += [done for _ in range(2) if log.is_due("runs", done, 100)]
        return shown

    assert lines(1) == [0, 25, 50, 75, 100] and lines(3600) == list(range(101))
