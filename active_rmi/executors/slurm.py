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
STUCK = re.compile(
    r"Partition(Config|\w+Limit)|\w+PerJob\w*|BadConstraints|DependencyNeverSatisfied|JobHeld\w+"
)
# Every policy's refusal mentions the "job submit limit". The name of the limit, if given, tells them apart.
LASTING = re.compile(r"\b(QOS|Assoc)(?!\w*Submit)[A-Z]\w+")
PASSING = re.compile(
    r"Submit\w*Limit|MaxSubmit|submit limit|temporarily|timed out|try again|queue is full|"
    r"unable to contact|connect\w* (failure|refused)|zero bytes|standby mode",
    re.IGNORECASE,
)
RESERVED = re.compile(
    r"-[JoeaMW]|--(job-name|output|error|array|wrap|wait|test-only|clusters?|requeue|open-mode)(=|$)"
)
# These describe the job that the driver itself is in, or would filter what squeue and scancel see.
INHERITED = re.compile(r"SLURM(?!_(CONF|CONF_SERVER|CLUSTERS|JWT)$)|SQUEUE_|SCANCEL_|PMIX?_|RAY_AUTH")
JOB_DEVICES = ("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL")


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
        return [f"#SBATCH {option}" for option in options]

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


def _call(command: list[str], script: str = "") -> str:
    dropped = JOB_DEVICES if "SLURM_JOB_ID" in os.environ else ()
    environment = {k: v for k, v in os.environ.items() if not INHERITED.match(k) and k not in dropped}
    try:
        done = subprocess.run(
            command,
            env=environment,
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
