"""Every way in which a loop is told to end, with the driver a real process."""

import os
import signal
import subprocess
import sys
import time

import pytest
from faults.rig import family, finish
from helpers import alive, toy_config, wait_until

from active_rmi import ActiveRmiError, Campaign
from active_rmi.store import claimed, running_loop

STUCK = """import hashlib
from pathlib import Path
def choose(menu):
    Path(__file__).with_name("choosing").touch()
    hashlib.pbkdf2_hmac("sha512", b"", b"", 2**31 - 1)  # one call into a library, of many minutes
"""
DYING = """import os, active_rmi.cli, active_rmi.{module}
step = active_rmi.{owner}.{step}
def then_die(*arguments):
    step(*arguments)
    os.kill(os.getpid(), {death})
active_rmi.{owner}.{step} = then_die
active_rmi.cli.main()
"""
HELD_MODEL = """import time
from pathlib import Path
from active_rmi.learner.surrogates.pod_gp import PodGP
class Model(PodGP):
    def restore(self, data):
        self.log(data, False)
        super().restore(data)
    def fit(self, data):
        self.log(data, True)
        super().fit(data)
    def log(self, data, training):
        with Path(__file__).with_name("fits").open("a") as log:
            print(len(data), training, file=log)
        while len(data) > 6 and Path(__file__).with_name("hold-fit").exists():
            time.sleep(0.02)
"""


def test_stop_lets_running_simulations_finish_and_stops_no_later_loop(rig, cli):
    def stop_once_busy(progress):
        if progress.running == 2 and not progress.leaving:
            assert "is running the loop" in cli("status", "--dir", rig.dir).out
            assert "will start nothing more" in cli("stop", "--dir", rig.dir).out
        if progress.leaving:
            rig.release()

    rig.hold("all")
    outcome = rig.campaign.run(9, report=stop_once_busy)
    assert (outcome.ending, outcome.status.completed, outcome.status.pending) == ("stopped", 2, 0)
    assert "No loop is running" in cli("stop", "--dir", rig.dir).out
    with claimed(rig.dir, looping=True):
        late = running_loop(rig.dir).stop_file
    late.touch()  # a request that arrived just as its loop ended
    assert rig.campaign.run(3).ending == "budget"
    assert rig.runs("finished") == [0, 1, 2] and not list((rig.dir / "drivers").iterdir())


def test_nothing_starts_that_an_earlier_allocation_shows_cannot_finish(rig):
    rig.campaign.run(1)
    [attempt] = rig.campaign.store.attempts(0)
    os.utime(attempt.folder / "started", (time.time() - 3600,) * 2)
    with pytest.raises(ActiveRmiError, match="No run could finish within the walltime of 1:00:00"):
        rig.campaign.run(3, walltime="1h")
    assert rig.runs("started") == [0]
    assert rig.campaign.run(3, walltime="1h50m").ending == "budget"


def test_the_walltime_asks_to_be_run_again_once_a_run_proves_too_long(tmp_path, cli):
    (tmp_path / "slow.py").write_text(
        "import os, time\nfrom toys import wave\n"
        "def simulate(params, workdir):\n"
        "    os.utime(workdir.parent / 'started', (time.time() - 3000,) * 2)\n"
        "    return wave(params)\n"
    )
    config = toy_config() | {"simulator": {"function": f"{tmp_path}/slow.py:simulate"}}
    Campaign("c", config).run(1)
    os.utime("c/runs/0000/attempt-1/started")
    done = cli("loop", "--budget", 9, "--dir", "c", "--walltime", "1h", "--workers", 1)
    status = Campaign.open("c").status()
    assert (done.code, status.completed, status.pending) == (75, 2, 0) and "same command resumes" in done.out


def test_a_run_that_outlasts_the_walltime_is_cut_short_and_stays_pending(rig, monkeypatch):
    def let_time_run_out(progress):
        if progress.completed == 1 and 1 in rig.runs("started"):
            monkeypatch.setattr("active_rmi.workflows.loop.walltime.Walltime.left", 0)

    rig.hold(1)
    outcome = rig.campaign.run(2, walltime="1h", report=let_time_run_out)
    assert (outcome.ending, outcome.status.pending, outcome.status.failed) == ("walltime", 1, 0)
    assert not rig.stragglers()


@pytest.mark.slow
@pytest.mark.parametrize("executor", ["local", "ray"])
def test_ctrl_c_does_not_wait_for_the_learner(rig, executor):
    (rig.folder / "stuck.py").write_text(STUCK)
    rig.edit('"sobol"', '"stuck.py:choose"\ninitial = 2')
    driver = rig.loop(9, "--executor", executor)
    rig.wait_for((rig.folder / "choosing").exists, driver)
    processes = family(driver)
    os.killpg(driver.pid, signal.SIGINT)
    assert "the same command resumes" in finish(driver, 130)
    wait_until(lambda: not any(map(alive, processes)))
    assert not list((rig.dir / "drivers").iterdir())


@pytest.mark.slow
@pytest.mark.parametrize(("executor", "death"), [("local", signal.SIGTERM), ("ray", signal.SIGKILL)])
def test_a_run_that_is_being_stored_outlives_its_driver_and_is_not_repeated(rig, executor, death):
    rig.hold("storing", 1)
    driver = rig.loop(2, "--executor", executor)
    rig.wait_for(lambda: rig.runs("storing") == [0] and rig.runs("started") == [0, 1], driver)
    os.killpg(driver.pid, death)
    [cut] = [event.pid for event in rig.events("started") if event.run == 1]
    wait_until(lambda: not alive(cut))
    if death == signal.SIGTERM:  # it is waiting for the run to be stored, until a scheduler loses patience
        driver.kill()
    driver.wait()
    status = rig.campaign.run(2, report=lambda progress: rig.release()).status
    assert [run.attempts for run in status.runs if run.file] == [1, 2]
    assert rig.runs("finished") == [0, 1]
    wait_until(lambda: not rig.stragglers())


@pytest.mark.slow
def test_readers_follow_a_running_loop_and_a_kill_during_training_changes_no_point(rig, cli):
    def fits():
        return (rig.folder / "fits").read_text().splitlines()

    (rig.folder / "stalled.py").write_text(HELD_MODEL)
    rig.edit('"pod-gp"', '"stalled.py:Model"')
    rig.edit('"sobol"', '"variance"')
    rig.hold("fit")
    driver = rig.loop(14, "--sync")
    rig.wait_for(lambda: (rig.folder / "fits").exists() and "10 True" in fits(), driver)
    viewer = Campaign.open(rig.dir)
    assert len(viewer.model().data) == 6 and viewer.model() is viewer.model()
    assert cli("predict", "a=1.5", "k=2", "--dir", rig.dir, "-o", "p.h5").code == 0
    assert viewer.status().completed == 10 and fits() == ["6 True", "10 True", "6 False", "6 False"]
    driver.kill()
    driver.wait()

    rig.release()
    rig.hold(10)
    driver = rig.loop(14, "--sync")
    rig.wait_for(lambda: viewer.status().completed == 13, driver)
    assert len(viewer.model().data) == 10 and fits()[-1] == "10 False"
    rig.release()
    finish(driver)
    assert len(viewer.model().data) == 14 and fits()[-1] == "14 False"
    assert rig.runs("finished") == list(range(14))
    whole = Campaign("whole", rig.config).run(14, sync=True).status
    assert [run.params for run in viewer.status().runs] == [run.params for run in whole.runs]


@pytest.mark.slow
def test_death_at_each_step_of_dispatch_changes_no_point_and_repeats_no_run(rig):
    rig.edit('"sobol"', '"variance"\ninitial = 3\nround_size = 2')
    for owner, step, death in (
        ("store.Store", "add", signal.SIGKILL),
        ("store.Store", "new_attempt", signal.SIGTERM),
        ("learner.menu.Menu", "take", signal.SIGKILL),
        ("store.Store", "save_round", signal.SIGKILL),
    ):
        script = DYING.format(module=owner.rpartition(".")[0], owner=owner, step=step, death=int(death))
        words = ["loop", "--budget", "9", "--sync", "--config", rig.config, "--dir", rig.dir]
        assert subprocess.run([sys.executable, "-c", script, *words]).returncode in (-death, 128 + death)
        wait_until(lambda: not rig.stragglers())
    resumed = rig.campaign.run(9, sync=True).status
    assert resumed.completed == resumed.spent == 9 and rig.runs("finished") == list(range(9))
    whole = Campaign(rig.folder / "whole", rig.config).run(9, sync=True).status
    assert [run.params for run in resumed.runs] == [run.params for run in whole.runs]
