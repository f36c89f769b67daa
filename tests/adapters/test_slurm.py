"""Against a real Slurm, whose daemons live in a network namespace that has nothing but loopback."""

import subprocess

import pytest
from adapters.kit import Commands, Project
from faults.sandbox import SLURM_PROGRAMS, lacking, private_slurm
from helpers import start, wait_until

from active_rmi import ActiveRmiError, InputError, check
from active_rmi.store import Manifest

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cluster():
    if reason := lacking(*SLURM_PROGRAMS):
        pytest.skip(reason)
    with private_slurm() as commands:
        yield commands


@pytest.fixture
def slurm(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield Commands(tmp_path, monkeypatch, cluster)
    subprocess.run(["scancel", "--user=root"], check=True)
    wait_until(lambda: not live())


def live(state="PENDING,RUNNING"):
    return subprocess.check_output(["squeue", "-h", "-t", state, "-o", "%i"], text=True).split()


def test_a_campaign_runs_as_capped_jobs_with_the_users_options(tmp_path, slurm, monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "999999")
    folder = tmp_path / "it's 100%j $(odd)"
    folder.mkdir()
    counted = "echo $GREETING $SLURM_CPUS_PER_TASK $SLURM_JOB_PARTITION; ls ../../../*/*/job.json | wc -l"
    project = Project(folder, after=counted, command=["srun", "./solver"], timeout="5m")
    project.on_slurm(
        poll=0.5, cores=2, submit_options=["-p main", "--comment=a b"], setup=["export GREETING=hi"]
    )
    status = project.campaign.run(6).status
    assert (status.completed, len(slurm.calls("sbatch"))) == (6, 6) and status.assessment
    for run in status.runs:
        attempt = project.campaign.store.attempts(run.id)[0]
        said, in_flight = attempt.stdout.read_text().splitlines()
        assert said == "hi 2 main" and 1 <= int(in_flight) <= 2


def test_live_jobs_are_adopted_and_a_cancelled_one_is_run_again(tmp_path, slurm):
    project = Project(tmp_path, before=f"until [ -f {tmp_path}/go ]; do sleep 0.1; done").on_slurm(poll=0.5)
    project.campaign.store.save_manifest(Manifest(config=project.config))
    driver = start("loop", "--budget", 3, "--dir", tmp_path / "c")
    wait_until(lambda: len(project.simulated) == 2)
    driver.kill()
    driver.wait()
    subprocess.run(["scancel", live()[0]], check=True)
    slurm.hook("sbatch.after", f"touch {tmp_path}/go")
    status = project.campaign.run(3).status
    assert (status.spent, status.completed, len(slurm.calls("sbatch"))) == (3, 3, 4)
    assert sorted(run.attempts for run in status.runs) == [1, 1, 2]


def test_time_in_the_queue_does_not_count_towards_the_timeout(tmp_path, slurm):
    project = Project(tmp_path, timeout=2).on_slurm(poll=0.5, submit_options=["--begin=now+4"])
    assert project.campaign.run(1).status.completed == 1


def test_a_refusal_is_in_slurms_words(tmp_path, slurm):
    project = Project(tmp_path).on_slurm(submit_options=["--partition=nowhere"])
    with pytest.raises(InputError, match=r"(?i)invalid partition"):
        check(project.table)
    with pytest.raises(ActiveRmiError, match=r"(?i)invalid partition"):
        project.campaign.run(3)
    assert project.campaign.status().spent == 0


def test_when_every_run_fails_the_queue_is_emptied_and_the_budget_kept(tmp_path, slurm):
    project = Project(tmp_path, before="exit 1").on_slurm(poll=0.5, workers=20, cores=4)
    with pytest.raises(ActiveRmiError, match="Halted"):
        project.campaign.run(20)
    assert project.campaign.status().spent == len(project.simulated) <= 8 and not live("PENDING")


def test_the_starter_files_pass_a_trial_as_a_job(tmp_path, slurm, cli):
    cli("init", "slurm")
    done = cli("check", "--config", "slurm.toml", "--run")
    assert done.code == 0 and "#SBATCH --time=12" in done.out and "100 such runs, 8 at a time" in done.out
