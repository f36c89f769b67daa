"""The ways in which schedulers fail, against stand-ins for Slurm's commands."""

import itertools
import subprocess
from contextlib import closing

import pytest
from adapters.kit import Project
from helpers import start, wait_until

from active_rmi import ActiveRmiError, InputError, check
from active_rmi.config import Execution
from active_rmi.data.run import Proposal
from active_rmi.executors import NeverStarted, batch
from active_rmi.executors.slurm import Slurm, slurm_executor
from active_rmi.simulation import simulator_sources
from active_rmi.store import Manifest

POLICY = "Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)"


def refusing(words, calls=1000):
    return f'if [ $calls -le {calls} ]; then echo "sbatch: error: {words}" >&2; exit 1; fi'


def attempts(project, count):
    store = project.campaign.store
    store.save_manifest(Manifest(config=project.config, sources=simulator_sources(project.config)))
    return [store.new_attempt(store.add(Proposal({"a": 1.5, "k": k}, "test")).id) for k in range(count)]


@pytest.mark.parametrize(
    "words", ["Invalid partition name specified", f"QOSMaxWallDurationPerJobLimit {POLICY}"]
)
def test_a_lasting_refusal_is_shown_in_its_own_words_and_costs_nothing(tmp_path, queue, words):
    project = Project(tmp_path).on_slurm()
    queue.hook("sbatch.before", refusing(words))
    with pytest.raises(ActiveRmiError) as refusal:
        project.campaign.run(2)
    assert words in str(refusal.value)
    assert (project.campaign.status().spent, len(queue.calls("sbatch"))) == (0, 1)
    with pytest.raises(InputError, match="Slurm refused"):
        check(project.table)


def test_a_full_queue_is_waited_out_and_waiting_is_not_timed(tmp_path, queue, caplog):
    project = Project(tmp_path, timeout=2).on_slurm(setup=["sleep 2.1"])
    queue.hook("sbatch.before", refusing(f"QOSMaxSubmitJobPerUserLimit {POLICY}", calls=2))
    status = project.campaign.run(2).status
    assert (status.spent, status.completed, [run.attempts for run in status.runs]) == (2, 2, [1, 1])
    assert caplog.text.count("QOSMaxSubmitJobPerUserLimit") == 1


def test_a_submission_that_timed_out_but_went_through_is_not_repeated(tmp_path, queue):
    queue.hook("sbatch.after", refusing("Socket timed out on send/recv operation"))
    assert Project(tmp_path).on_slurm().campaign.run(1).status.completed == len(queue.calls("sbatch")) == 1


def test_while_squeue_fails_the_result_file_decides(tmp_path, queue):
    queue.hook("squeue.before", "echo slurm_load_jobs error >&2; exit 1")
    status = Project(tmp_path, before="sleep 0.5").on_slurm().campaign.run(2).status
    assert (status.completed, len(queue.calls("sbatch"))) == (2, 2) and queue.calls("squeue")


def test_a_job_that_vanishes_with_its_node_is_run_again_and_condemns_no_region(tmp_path, queue):
    queue.hook("sbatch.before", "[ $calls = 1 ] && exit 0")
    status = Project(tmp_path).on_slurm().campaign.run(1).status
    assert (status.spent, status.completed, status.failed, status.runs[0].attempts) == (1, 1, 0, 2)


def test_a_job_that_reaches_its_time_limit_is_a_failed_run(tmp_path, queue):
    queue.hook("sbatch.before", 'echo TIMEOUT > "$here/${1#--job-name=}.job"; exit 0')
    with pytest.raises(ActiveRmiError, match="reached its Slurm job's time limit"):
        Project(tmp_path).on_slurm().campaign.run(1)


def test_a_broken_set_up_line_halts_with_its_message(tmp_path, queue):
    project = Project(tmp_path).on_slurm(setup=["modulo load mpi"])
    with pytest.raises(ActiveRmiError, match="modulo: command not found"):
        project.campaign.run(1)
    assert project.campaign.status().failed == 0


def test_when_every_run_fails_the_waiting_jobs_are_taken_back(tmp_path, queue):
    queue.hook("sbatch.before", '[ $calls = 5 ] && touch "$here/full"')
    project = Project(tmp_path, before="exit 1").on_slurm(workers=12)
    with pytest.raises(ActiveRmiError, match="Halted"):
        project.campaign.run(12)
    assert project.campaign.status().spent == 4 and not list(queue.folder.glob("*.job"))


def test_200_jobs_cost_one_query_an_interval_and_fewer_after_errors(tmp_path, queue, monkeypatch):
    clock = type("Clock", (), {"now": 0.0, "monotonic": staticmethod(lambda: clock.now)})
    monkeypatch.setattr(batch, "time", clock)
    project = Project(tmp_path).on_slurm(poll=10)
    executor = slurm_executor(project.config.execution)
    executor.close()  # its thread, so that the test keeps the time
    futures = []
    for attempt in attempts(project, 200):
        attempt.job_file.write_text(f'{{"name": "job{attempt.run_id}", "accepted": true}}')
        futures.append(executor.reattach(attempt))
    queue.hook("squeue.before", "[ $calls -gt 3 ] && exit 1; seq -f 'RUNNING|None|job%g' 0 199; exit")
    asked = []
    for clock.now in range(0, 175, 5):
        executor.tend()
        asked += [clock.now] * (len(queue.calls("squeue")) - len(asked))
    assert [later - earlier for earlier, later in itertools.pairwise(asked)] == [10, 10, 10, 20, 40, 80]
    assert not any(future.done() for future in futures)


def test_the_drivers_own_job_does_not_leak_into_new_ones(tmp_path, queue, monkeypatch):
    inherited = {
        "SLURM_JOB_ID": "7",
        "SLURM_MEM_PER_NODE": "1",
        "SQUEUE_PARTITION": "p",
        "CUDA_VISIBLE_DEVICES": "3",
        "SLURM_CPU_BIND": "quiet,mask_cpu:0x3",
        "SLURM_CPU_BIND_TYPE": "mask_cpu:",
    }
    for name, value in (inherited | {"SLURM_CONF": "/site/slurm.conf"}).items():
        monkeypatch.setenv(name, value)
    project = Project(tmp_path, after="env").on_slurm()
    project.campaign.run(1)
    seen = project.campaign.store.attempts(0)[0].stdout.read_text().splitlines()
    assert "SLURM_CONF=/site/slurm.conf" in seen and not [
        line for line in seen if line.startswith(tuple(inherited))
    ]


@pytest.mark.parametrize(
    "own_job",
    [{}, {"SLURM_JOB_ID": "7", "PMI_RANK": "0", "PMI_FD": "5", "PMIX_RANK": "0", "HIP_VISIBLE_DEVICES": "1"}],
)
def test_the_sites_mpi_settings_reach_the_job(tmp_path, queue, monkeypatch, own_job):
    kept = {"SLURM_MPI_TYPE": "pmix", "SLURM_CPU_BIND": "cores", "PMI_NO_FORK": "1", "PMIX_MCA_gds": "hash"}
    dropped = own_job | {"SBATCH_CLUSTERS": "other", "SBATCH_WAIT": "1", "SBATCH_ARRAY_INX": "0-9"}
    for name, value in (kept | dropped).items():
        monkeypatch.setenv(name, value)
    project = Project(tmp_path, after="env").on_slurm(cores=3)
    project.campaign.run(1)
    lines = project.campaign.store.attempts(0)[0].stdout.read_text().splitlines()
    seen = dict(line.partition("=")[::2] for line in lines)
    assert kept.items() <= seen.items() and not dropped.keys() & seen
    assert seen["SRUN_CPUS_PER_TASK"] == "3"


@pytest.mark.parametrize(
    ("words", "error"),
    [
        *((f"Max{what}PerAccount {POLICY}", NeverStarted) for what in ("Cpu", "GRES", "Node")),
        (f"MaxSubmitJobsPerAccount {POLICY}", batch.Unavailable),
        (f"AssocGrpSubmitJobsLimit {POLICY}", batch.Unavailable),
        ("Rate limit exceeded", batch.Unavailable),
    ],
)
def test_only_a_refusal_that_will_pass_is_tried_again(queue, words, error):
    queue.hook("sbatch.before", refusing(words))
    with pytest.raises(error):
        Slurm(Execution()).try_out("")


def test_only_a_wait_that_will_not_end_is_warned_of(queue):
    stuck = ["AssocGrpCPUMinutesLimit", "QOSGrpWallLimit", "QOSMinGRES", "QOSNotAllowed", "InvalidAccount"]
    passing = ["Priority", "AssocGrpCPURunMinutesLimit", "QOSGrpCpuLimit", "MaxCpuPerAccount"]
    queue.hook("squeue.before", "".join(f"echo 'PENDING|{reason}|{reason}'\n" for reason in stuck + passing))
    assert [name for name, job in Slurm(Execution()).query().items() if job.stuck] == stuck


def test_a_driver_killed_just_after_sbatch_adopts_the_job(tmp_path, queue):
    project = Project(tmp_path, before=f"until [ -f {tmp_path}/go ]; do sleep 0.05; done").on_slurm()
    attempts(project, 1)
    queue.hook("sbatch.after", "kill -9 $PPID")
    assert start("loop", "--budget", 1, "--dir", tmp_path / "c").wait() == -9
    with pytest.raises(InputError, match="has jobs in the queue"):
        project.campaign.run(1, executor="local")
    queue.hook("squeue.after", f"[ $calls -ge 5 ] && touch {tmp_path}/go")
    assert (
        project.campaign.run(1).status.completed == len(queue.calls("sbatch")) == len(project.simulated) == 1
    )


def test_a_job_that_failed_to_be_read_while_no_driver_ran_is_read_again(tmp_path, queue):
    project = Project(tmp_path).on_slurm()
    project.edit("reader.py", "out.txt", "ouf.txt")
    [attempt] = attempts(project, 1)
    with closing(slurm_executor(project.config.execution)) as executor:
        executor.submit(attempt).result()
    attempt.job_file.write_text('{"name": "unattended", "accepted": true}')
    project.edit("reader.py", "ouf.txt", "out.txt")
    assert project.campaign.run(1).status.completed == len(project.simulated) == 1


def test_a_job_that_was_given_up_or_is_run_twice_simulates_nothing(tmp_path, queue):
    project = Project(tmp_path, before="exit 1").on_slurm()
    [given_up] = attempts(project, 1)
    current = project.campaign.store.new_attempt(0)
    current.start()
    with closing(slurm_executor(project.config.execution)) as executor:
        for attempt in (given_up, current):
            subprocess.run(["bash", "-c", executor.script(attempt, None)], check=True)
    assert not project.simulated


def test_cancel_ends_the_jobs_that_a_driver_left(tmp_path, queue, cli):
    project = Project(tmp_path).on_slurm()
    (queue.folder / "full").touch()
    with closing(slurm_executor(project.config.execution)) as executor:
        executor.submit(*attempts(project, 1))
        wait_until(lambda: list(queue.folder.glob("*.job")))
    assert "Cancelled 1 jobs" in cli("cancel", "--dir", "c").out
    assert not list(queue.folder.glob("*.job"))


def test_without_sbatch_it_is_bad_input(tmp_path, monkeypatch, cli):
    monkeypatch.setenv("PATH", str(tmp_path))
    done = cli("loop", "--budget", 4, "--config", "burgers", "--executor", "slurm")
    assert done.code == 2 and "needs sbatch" in done.err and not list(tmp_path.iterdir())


@pytest.mark.parametrize("execution", [{"submit_options": ["-J mine"]}, {"setup": ["#SBATCH -p debug"]}])
def test_options_that_would_lose_track_of_jobs_are_refused(tmp_path, queue, execution):
    with pytest.raises(InputError, match="submit_options"):
        check(Project(tmp_path).on_slurm(**execution).table)


def test_stop_takes_back_waiting_jobs_and_lets_running_ones_finish(tmp_path, queue):
    def stop_once_queued(progress):
        if len(list(queue.folder.glob("*.job"))) == 3 and project.simulated:
            project.campaign.stop()
        if progress.leaving and progress.running == 1:
            (tmp_path / "go").touch()

    queue.hook("sbatch.after", 'touch "$here/full"')
    project = Project(tmp_path, before=f"until [ -f {tmp_path}/go ]; do sleep 0.05; done").on_slurm(workers=3)
    outcome = project.campaign.run(9, report=stop_once_queued)
    assert (outcome.ending, outcome.status.spent, outcome.status.completed) == ("stopped", 1, 1)


def test_at_the_walltime_jobs_stay_in_the_queue(tmp_path, queue, monkeypatch):
    def let_time_run_out(progress):
        if list(queue.folder.glob("*.job")):
            monkeypatch.setattr("active_rmi.workflows.loop.walltime.Walltime.left", 0)

    (queue.folder / "full").touch()
    outcome = Project(tmp_path).on_slurm().campaign.run(1, walltime="1h", report=let_time_run_out)
    assert (outcome.ending, outcome.status.pending) == ("walltime", 1) and list(queue.folder.glob("*.job"))
