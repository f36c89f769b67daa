"""The driver as a real process, killed."""

import signal
import subprocess

import psutil
import pytest
from helpers import alive, start, toy_file, wait_until

from active_rmi import Campaign


def results(folder):
    return len(list(folder.glob("runs/*/result.h5")))


@pytest.mark.parametrize(
    ("executor", "death"),
    [("local", signal.SIGKILL), ("local", signal.SIGINT), ("ray", signal.SIGKILL), ("ray", signal.SIGTERM)],
)
def test_nothing_outlives_the_driver(tmp_path, executor, death):
    config = toy_file(tmp_path, "faulty", "options = { fault = 'hang' }")
    arguments = "--config", config, "--dir", tmp_path / "c", "--executor", executor, "--workers", 1
    driver = start("loop", "--budget", 4, *arguments, stderr=subprocess.PIPE)
    wait_until(lambda: any(file.read_text() for file in tmp_path.rglob("pids")))
    family = [process.pid for process in psutil.Process(driver.pid).children(recursive=True)]
    assert {int(pid) for pid in next(tmp_path.rglob("pids")).read_text().split()} <= set(family)
    driver.send_signal(death)
    said = driver.communicate(timeout=120)[1]
    wait_until(lambda: not any(map(alive, family)), seconds=45)
    status = Campaign.open(tmp_path / "c").status()
    assert (status.pending, status.failed) == (1, 0)
    assert ("the same command resumes" in said) == (death != signal.SIGKILL)


def test_a_killed_campaign_resumes_to_the_same_points(tmp_path):
    config = toy_file(tmp_path, extra="options = { seconds = 0.15 }")
    killed = tmp_path / "killed"
    driver = start(
        "loop", "--budget", 14, "--sync", "--executor", "local", "--config", config, "--dir", killed
    )
    wait_until(lambda: results(killed) >= 8)
    driver.kill()
    driver.wait()
    finished = {file: file.stat().st_mtime_ns for file in killed.glob("runs/*/result.h5")}
    resumed = Campaign(killed, config).run(14, sync=True, executor="local").status
    whole = Campaign(tmp_path / "whole", config).run(14, sync=True, executor="local").status
    assert (resumed.spent, resumed.completed) == (14, 14)
    assert [run.params for run in resumed.runs] == [run.params for run in whole.runs]
    assert finished == {file: file.stat().st_mtime_ns for file in finished}
