"""The ways in which outside programs fail, and what a campaign does about each."""

import shutil
import sys

import numpy as np
import pytest
from adapters.kit import Project
from helpers import alive

from active_rmi import ActiveRmiError, Campaign, InputError, check, simulate
from active_rmi.data.run import Proposal
from active_rmi.io.runfile import read_fields

POINT = {"a": 1.5, "k": 2.0}


@pytest.mark.parametrize(
    ("after", "reason"),
    [
        ("rm out.txt", "out.txt not found"),
        ("echo nan 2 6 > out.txt", "height has 96 non-finite"),
        ("echo 1 2 > out.txt", "not enough values"),
        ("echo 1 2 4 > out.txt", "t covers 0 to 0.6, but 0 to 1 is needed"),
        ("echo bad zone; exit 3", "(?s)solver exited with status 3.*bad zone"),
        ("kill -SEGV $$", "solver killed by SIGSEGV"),
    ],
)
def test_bad_output_is_a_failed_run_with_its_reason(tmp_path, monkeypatch, after, reason):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with pytest.raises(ActiveRmiError, match=reason):
        simulate(POINT, Project(tmp_path, after=after).config)


def test_the_model_equals_one_trained_without_the_failed_runs(tmp_path, cli):
    project = Project(tmp_path, after="high 1.75 && echo $a $k 4 > out.txt && echo no time step; true")
    runs = project.campaign.run(8).status.runs
    assert [run.params["a"] > 1.75 for run in runs] == [run.state == "failed" for run in runs]
    project.campaign.export(tmp_path / "good")
    clean = Campaign(tmp_path / "clean", project.table)
    assert len(clean.import_runs(tmp_path / "good").added) == 6
    (tmp_path / "c/model.json").unlink()  # its warm start depends on the order in which runs ended
    np.testing.assert_allclose(project.campaign.predict(POINT).values, clean.predict(POINT).values, atol=1e-6)
    said = cli("status", "--dir", "c").out
    assert "t covers 0 to 0.6" in said and "no time step" in said


def test_one_crash_in_twenty_leaves_counts_that_add_up(tmp_path):
    project = Project(tmp_path)
    project.edit(
        "reader.py",
        "    t, x",
        "    if workdir.parts[-3] == '0007': __import__('ctypes').string_at(0)\n    t, x",
    )
    status = project.campaign.run(20).status
    assert (status.spent, status.completed, status.failed, status.pending) == (20, 19, 1, 0)
    assert "SIGSEGV" in status.runs[7].reason and len(set(project.simulated)) == 20


@pytest.mark.slow
def test_a_corner_that_always_crashes_is_avoided_and_flagged(tmp_path):
    project = Project(tmp_path, before="high 1.7 && exit 1")
    project.table["learner"] = {}
    runs = project.campaign.run(40, sync=True).status.runs
    assert sum(run.state == "failed" for run in runs[20:]) <= 3  # filling space would lose six
    assert any("fail" in warning for warning in project.campaign.predict({"a": 1.95, "k": 2}).warnings)
    assert not project.campaign.predict({"a": 1.2, "k": 2}).warnings


def test_a_mistake_halts_early_with_evidence_and_the_rest_of_the_budget(tmp_path):
    project = Project(tmp_path, before="echo unknown keyword >&2; exit 1")
    with pytest.raises(ActiveRmiError, match=r"(?s)status 1.*attempt-1.*unknown keyword"):
        project.campaign.run(50)
    assert project.campaign.status().spent == len(project.simulated) <= 5


def test_an_earlier_attempts_output_is_never_read(tmp_path):
    project = Project(tmp_path, after="high 1.5 && rm out.txt; true")
    store = project.campaign.store
    project.campaign.run(2)
    left = store.new_attempt(store.add(Proposal({"a": 1.9, "k": 2.0}, "test")).id)
    (left.workdir / "out.txt").write_text("1.9 2 6")
    run = project.campaign.run(3).status.runs[2]
    assert (run.state, run.attempts) == ("failed", 2) and "not found" in run.reason


def test_a_timeout_ends_a_grandchild_that_ignores_sigterm_before_the_slot_is_reused(tmp_path):
    hang = f"""if [ -f {tmp_path}/pid ]; then kill -0 $(cat {tmp_path}/pid) && exit 9
        else setsid sh -c 'trap "" TERM; echo $$ > {tmp_path}/pid; sleep 600' & sleep 600; fi"""
    runs = Project(tmp_path, before=hang, timeout=1.5).campaign.run(2, workers=1).status.runs
    assert [run.reason for run in runs] == ["timed out after 1.5 s", None]
    assert not alive(int((tmp_path / "pid").read_text()))


def test_a_rounded_value_is_what_is_stored_and_learned(tmp_path):
    project = Project(tmp_path, deck="a={{ a:.2f }}\nk={{k}}\n")
    project.table["parameters"] = {
        "a": {"low": 1.004, "high": 1.996},
        "k": {"low": 1, "high": 9, "integer": True},
    }
    runs = project.campaign.run(2).status.runs
    assert sorted(project.simulated) == sorted(f"{run.params['a']:.2f} {run.params['k']:d}" for run in runs)
    assert all(run.params["a"] == round(run.params["a"], 2) for run in runs)
    assert [project.config.space.from_unit([end, end])["a"] for end in (0, 1)] == [1.01, 1.99]
    with pytest.raises(InputError, match="leave 891 distinct points"):
        project.campaign.run(900)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"deck": "a={{ a }}\nk={{ K }}\n"},
            r"deck.in, line 2: unknown placeholder {{ K }}. The names are a, k",
        ),
        ({"deck": "a={{ a }}\n"}, "parameter k never reaches the simulator"),
        ({"deck": "a={{ a * 2 }} {{ k }}"}, "arithmetic outside the braces"),
        ({"deck": "{{ a:d }} {{ k }}"}, "needs integer = true"),
        ({"command": ["./solver", "{{ c:.3f }}"]}, "simulator.command: unknown placeholder"),
        ({"command": ["./solver --fast"]}, "not found. Give each word"),
        ({"command": ["reader.py"]}, r"not executable \(chmod"),
        ({"templates": ["gone.in"]}, "Cannot read .*gone.in"),
        ({"files": ["mesh"]}, "simulator.files: there is no"),
        ({"options": {"cells": 4}}, "options.cells is used by no"),
        ({"reader": "silo"}, "not one of the readers: blast, blueprint, columns, files, netcdf, npz"),
        ({"reader": None}, "no reader"),
        ({"function": "m.py:f"}, "either a function or a command"),
    ],
)
def test_a_mistake_in_the_set_up_is_reported_before_anything_runs(tmp_path, changes, message):
    project = Project(tmp_path, **changes)
    with pytest.raises(InputError, match=message):
        project.campaign.run(4)
    assert not (tmp_path / "c").exists() and not project.simulated


def test_the_program_gets_its_words_files_and_environment_with_no_shell(tmp_path):
    (tmp_path / "tables").mkdir()
    (tmp_path / "tables/eos").write_text("{{ a }}")
    (tmp_path / "out.txt").write_text("from a trial by hand")
    project = Project(
        tmp_path,
        after='printf "%s\\n" "$@" "$TAG" "$OMP_NUM_THREADS" "$(cat tables/eos)"',
        command=["./solver", "$HOME; *", "-n", 4, "--k={{ k }}", "{{ python }}", "out.txt"],
        files=["tables"],
        environment={"TAG": "on {{ cores }}"},
    )
    project.table["execution"]["cores"] = 3
    [run] = project.campaign.run(1).status.runs
    words = [
        "$HOME; *",
        "-n",
        "4",
        f"--k={run.params['k']!r}",
        sys.executable,
        "out.txt",
        "on 3",
        "3",
        "{{ a }}",
    ]
    assert project.campaign.store.attempts(0)[0].stdout.read_text().splitlines() == words
    assert any("names out.txt" in warning for warning in check(project.table).warnings)


def test_a_changed_deck_or_program_is_refused_with_the_difference(tmp_path):
    project = Project(tmp_path, deck="a={{ a }}\nk={{ k }}\ncfl=0.5\n")
    project.campaign.run(1)
    project.edit("deck.in", "0.5", "0.9")
    project.edit("solver", "6", "5")
    with pytest.raises(InputError, match=r'(?s)\+echo "\$a \$k 5".*-cfl=0.5\n\+cfl=0.9'):
        project.campaign.run(2)


def test_a_deck_edited_during_the_campaign_halts_it_and_fails_no_run(tmp_path):
    project = Project(tmp_path, after=f"echo cfl=2 >> {tmp_path}/deck.in")
    with pytest.raises(ActiveRmiError, match=r"deck\.in has changed"):
        project.campaign.run(2, workers=1)
    assert (project.campaign.status().failed, len(project.simulated)) == (0, 1)


def test_after_a_broken_reader_is_mended_its_runs_are_read_again(tmp_path):
    project = Project(tmp_path)
    project.edit("reader.py", "out.txt", "ouf.txt")
    with pytest.raises(ActiveRmiError, match="Halted"):
        project.campaign.run(6)
    simulated = project.simulated
    project.edit("reader.py", "ouf.txt", "oug.txt")
    with pytest.raises(ActiveRmiError, match="can read none"):
        project.campaign.run(6)
    assert project.simulated == simulated
    project.edit("reader.py", "oug.txt", "out.txt")
    assert project.campaign.run(6).status.completed == len(project.simulated) == 6


def test_a_reader_that_misread_replaces_the_results_the_grid_and_the_model(tmp_path):
    project = Project(tmp_path)
    project.campaign.run(4)
    before = project.campaign.predict(POINT)
    project.edit("reader.py", '"x": x, "height": a', '"x": 2 * x, "height": -a')
    project.campaign.run(4)
    after = project.campaign.predict(POINT)
    assert len(project.simulated) == 4 and after["x"][-1] == 2
    np.testing.assert_allclose(after.values, -before.values, atol=0.05)
    assert len(project.campaign.reread()) == 4 and project.campaign.status().assessment is None


def test_a_run_whose_output_was_cleared_away_keeps_its_result(tmp_path, caplog):
    project = Project(tmp_path)
    [run] = project.campaign.run(1).status.runs
    before = read_fields(run.file).values
    (run.file.parent / "attempt-1/work/out.txt").unlink()
    project.edit("reader.py", ": a *", ": -a *")
    project.campaign.run(1)
    np.testing.assert_array_equal(read_fields(run.file).values, before)
    assert "1 runs keep their earlier results" in caplog.text


def test_a_run_that_was_simulated_but_not_stored_is_not_simulated_again(tmp_path):
    project = Project(tmp_path)
    project.campaign.run(1).status.runs[0].file.unlink()
    moved = shutil.move(tmp_path / "c", tmp_path / "moved")
    assert Campaign(moved).run(1).status.completed == len(project.simulated) == 1
