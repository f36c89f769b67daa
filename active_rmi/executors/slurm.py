"""All that is particular to Slurm. It needs `sbatch`, `squeue` and `scancel`, and no accounting."""

import getpass
import math
import os
import re
import shutil
import subprocess
from collections.abc import Collection

from active_rmi.config import Execution
from active_rmi.errors import InputError
from active_rmi.executors import NeverStarted
from active_rmi.executors.batch import BatchExecutor, JobState, Unavailable
from active_rmi.store import Attempt

COMMAND_SECONDS = 150  # sbatch itself retries a full queue for two minutes
MINUTES_TO_SET_UP = 2

ENDED = {"BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL", "PREEMPTED"}
FAULTS = {
    "TIMEOUT": "reached its Slurm job's time limit",
    "OUT_OF_MEMORY": "ran out of its Slurm job's memory",
}
# Reasons to wait that do not pass as other jobs end. A group's Minutes stay spent, unlike its RunMinutes.
STUCK = re.compile(
    r"Partition(Config|\w+Limit)|\w+Per(Job|Node)\w*|MaxMemPerLimit|QOSMin\w+|"
    r"(QOS|Assoc)Grp(?!\w*Run)\w*(Minutes|Wall)\w*|(QOS|Account)NotAllowed|.*not.permitted.*|"
    r"Invalid(QOS|Account)|Reservation(Deleted|Invalid)|BadConstraints|DependencyNeverSatisfied|JobH[eo]ld\w+"
)
# Every policy's refusal mentions the "job submit limit". The name of the limit, if given, tells them apart.
LASTING = re.compile(r"\b(?!\w*Submit)((QOS|Assoc)[A-Z]|Max\w+Per)\w+")
PASSING = re.compile(
    r"Submit\w*Limit|MaxSubmit|submit limit|temporarily|timed out|try again|queue (is )?full|rate limit|"
    r"unable to contact|connect\w* (failure|refused)|zero bytes|standby mode",
    re.IGNORECASE,
)
RESERVED = re.compile(
    r"-[JoeaMW]|--(job-name|output|error|array|wrap|wait|test-only|clusters?|requeue|open-mode)(=|$)"
)
# These would hide a job from squeue and scancel, multiply it, hold sbatch up, or resize the job's steps.
NEVER_PASSED = re.compile(
    r"SQUEUE_|SCANCEL_|SBATCH_(CLUSTERS|WAIT|ARRAY_INX|ERROR)$|RAY_AUTH|"
    r"SLURM_(JOB|MEM_PER_|CPUS_PER_|TRES_PER_|GPUS|NTASKS|NPROCS|NNODES)"
)
# Where the driver is itself in a job, these describe that job and its MPI rank, unless they are settings.
OF_OWN_JOB = re.compile(
    r"SLURM|PMIX_|PMI_(\w*(RANK|SIZE|PORT)|FD|ID|JOBID|SPAWNED|SHARED_SECRET)$|"
    r"(CUDA|HIP|ROCR)_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL|ZE_AFFINITY_MASK"
)
SETTINGS = re.compile(
    r"SLURM_(CONF|CONF_SERVER|CLUSTERS|JWT|MPI_TYPE|CPU_BIND|PMIX_(DIRECT_CONN\w*|FENCE|TIMEOUT))$|PMIX_MCA_"
)


def slurm_executor(execution: Execution) -> BatchExecutor:
    return BatchExecutor(execution, Slurm(execution))


class Slurm:
    def __init__(self, execution: Execution) -> None:
        self._execution = execution
        # "--partition debug" is meant as two words, and "--comment=two words" as one.
        self._options = [
            word
            for option in map(str.strip, execution.submit_options)
            for word in (option.split(maxsplit=1) if re.match(r"-[\w-]+\s", option) else [option])
        ]
        if reserved := list(filter(RESERVED.match, self._options)):
            raise InputError(
                f"execution.submit_options: remove {reserved[0]}, since jobs are followed by it."
            )
        if any("#SBATCH" in line for line in execution.setup):
            raise InputError("execution.setup: give #SBATCH options in execution.submit_options.")
        if missing := [program for program in ("sbatch", "squeue") if not shutil.which(program)]:
            raise InputError(
                f"The slurm executor needs {missing[0]}, which is not on PATH. "
                "Run on a machine that can submit jobs, or use --executor local."
            )

    def directives(self, timeout: float | None) -> list[str]:
        """Options on the command line, which are the user's, win over these."""
        options = [f"--cpus-per-task={self._execution.cores}"]
        if self._execution.gpus:
            options.append(f"--gres=gpu:{self._execution.gpus}")
        if timeout:
            options.append(f"--time={math.ceil(timeout / 60) + MINUTES_TO_SET_UP}")
        # From Slurm 22.05 to 23.11.1, srun does not inherit --cpus-per-task from its job.
        for_srun = f"export SRUN_CPUS_PER_TASK=${{SLURM_CPUS_PER_TASK:-{self._execution.cores}}}"
        return [*(f"#SBATCH {option}" for option in options), for_srun]

    def submission(self, name: str, attempt: Attempt) -> list[str]:
        log = str(attempt.stderr).replace("%", "%%")
        # A requeued job would find its own earlier output. Retries are the loop's, in fresh folders.
        ours = [f"--job-name={name}", f"--output={log}", "--open-mode=append", "--no-requeue"]
        return ["sbatch", *ours, *self._options, str(attempt.folder / "job.sh")]

    def try_out(self, script: str) -> None:
        self.submit(["sbatch", "--test-only", *self._options], script)

    def submit(self, command: list[str], script: str = "") -> None:
        try:
            _call(command, script)
        except Unavailable as error:
            if PASSING.search(str(error)) and not LASTING.search(str(error)):
                raise
            raise NeverStarted(f"Slurm refused the job, at no cost to the budget:\n{error}") from error

    def query(self) -> dict[str, JobState]:
        whose = f"--user={getpass.getuser()}"
        listing = _call(["squeue", "--noheader", "--all", "--states=all", whose, "--format=%T|%r|%j"])
        states = {}
        for state, reason, name in re.findall(r"^\s*(\w+)\|([^|\n]*)\|(\S+)\s*$", listing, re.MULTILINE):
            live = state not in ENDED and state not in FAULTS
            if live or name not in states:
                stuck = reason if state == "PENDING" and STUCK.fullmatch(reason) else None
                states[name] = JobState(live, state == "COMPLETED", FAULTS.get(state), stuck)
        return states

    def cancel(self, names: Collection[str], *, waiting_only: bool = False) -> None:
        for name in names:
            _call(
                [
                    "scancel",
                    f"--user={getpass.getuser()}",
                    f"--name={name}",
                    *["--state=PENDING"] * waiting_only,
                ]
            )


def _is_passed_on(variable: str) -> bool:
    if variable == "SLURM_CPU_BIND" and "SLURM_CPU_BIND_TYPE" in os.environ:
        return False  # Slurm has set both, to the cores of the driver's own step
    if "SLURM_JOB_ID" in os.environ and OF_OWN_JOB.match(variable):
        return bool(SETTINGS.match(variable))
    return not NEVER_PASSED.match(variable)


def _call(command: list[str], script: str = "") -> str:
    try:
        done = subprocess.run(
            command,
            env={name: value for name, value in os.environ.items() if _is_passed_on(name)},
            input=script,
            capture_output=True,
            errors="replace",
            timeout=COMMAND_SECONDS,
            start_new_session=True,  # or Ctrl-C would make a submission that went through look refused
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Unavailable(str(error)) from error
    if done.returncode:
        raise Unavailable(done.stderr.strip() or f"{command[0]} exited with status {done.returncode}")
    return done.stdout
