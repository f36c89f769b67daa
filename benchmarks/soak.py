"""Kills the driver at random moments, under each executor, and audits what the simulator says it ran.

    python -m benchmarks.soak [local] [ray] [slurm]

It needs root, for a network namespace, and Slurm's daemons for the last.
"""

import argparse
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil

from active_rmi import Campaign
from active_rmi.io.runfile import read_fields
from benchmarks.results import RESULTS, load, save

sys.path.append(str(Path(__file__).parents[1] / "tests"))  # smithers installs a package of that name
import toys
from faults.sandbox import SLURM_PROGRAMS, lacking, private_network, private_slurm

EXECUTORS = ("local", "ray", "slurm")
SIGNALS = {signal.SIGKILL: 8, signal.SIGTERM: 1, signal.SIGINT: 1}  # with their weights
SHARE_AT_START_UP = 0.2
PATIENCE_SECONDS = 900
MUST_BE_ZERO = ("lost", "finished_and_repeated", "processes_left", "drafts_left", "off_budget")
CONFIG = """[parameters]
a = {{ low = 1, high = 2 }}
k = {{ low = 1, high = 4 }}
[simulator]
function = "{toys}:unreliable"
options = {{ log = "{folder}/log" }}
[learner]
strategy = "sobol"
surrogate = "pod-gp"
[execution]
executor = "{executor}"
workers = 4
poll = 1
"""


class Soak:
    def __init__(self, folder: Path, executor: str, runs: int, inside: list[str]) -> None:
        self._folder, self._runs = folder, runs
        (folder / "log").touch()
        (folder / "soak.toml").write_text(CONFIG.format(toys=toys.__file__, folder=folder, executor=executor))
        loop = ["loop", "--budget", str(runs), "--config", "soak.toml", "--dir", "c"]
        self._command = [*inside, sys.executable, "-m", "active_rmi", *loop]
        self._seen: set[psutil.Process] = set()
        self._signals: Counter[str] = Counter()

    def kill_a_driver(self, started: int, delay: float, death: signal.Signals, whole_group: bool) -> None:
        """The moment is `delay` seconds after so many points have been started."""
        driver, deadline = self._start(), time.monotonic() + PATIENCE_SECONDS
        while len(self._logged("started")) < started and driver.poll() is None:
            assert time.monotonic() < deadline, "the driver hangs"
            time.sleep(0.05)
        time.sleep(delay)
        if driver.poll() is None:
            self._seen |= set(psutil.Process(driver.pid).children(recursive=True))
            (os.killpg if whole_group else os.kill)(driver.pid, death)
            self._signals[death.name] += 1
        else:
            self._check_ended_well(driver)
        driver.wait(PATIENCE_SECONDS)

    def finish(self) -> dict[str, object]:
        self._check_ended_well(self._start())
        status = Campaign.open(self._folder / "c").status()
        started, finished, crashed = map(self._logged, ("started", "finished", "crashed"))
        ended = finished + crashed
        right = {
            (run.params["a"], run.params["k"])
            for run in status.runs
            if run.file
            and np.allclose(read_fields(run.file)["height"], toys.wave(run.params)["height"], atol=1e-6)
        }
        failed = {(run.params["a"], run.params["k"]) for run in status.runs if run.reason}
        return {
            "kills": dict(self._signals),
            "completed": status.completed,
            "crashed": status.failed,
            "off_budget": abs(status.spent - self._runs) + abs(len(started) - self._runs) + status.pending,
            "lost": len(finished.keys() - right) + len(crashed.keys() - failed),
            "finished_and_repeated": ended.total() - len(ended),
            "cut_short_and_restarted": started.total() - ended.total(),
            "processes_left": len(self._survivors()),
            "drafts_left": len(list(self._folder.rglob("*.part"))),
        }

    def _start(self) -> subprocess.Popen[bytes]:
        with (self._folder / "output").open("wb") as output:
            return subprocess.Popen(
                self._command,
                cwd=self._folder,
                env=os.environ | {"SOAK": str(self._folder)},
                stdout=output,
                stderr=output,
                start_new_session=True,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )

    def _check_ended_well(self, driver: subprocess.Popen[bytes]) -> None:
        if driver.wait(PATIENCE_SECONDS):
            sys.exit(f"A driver failed by itself:\n{(self._folder / 'output').read_text()}")

    def _logged(self, event: str) -> Counter[tuple[float, float]]:
        lines = map(str.split, (self._folder / "log").read_text().splitlines())
        return Counter((float(words[1]), float(words[2])) for words in lines if words[0] == event)

    def _survivors(self) -> list[psutil.Process]:
        """Every killed driver's descendants, and whatever else has inherited a driver's environment."""
        time.sleep(5)
        survivors = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                ours = process in self._seen or process.environ().get("SOAK") == str(self._folder)
                survivors += [process] * (ours and process.status() != psutil.STATUS_ZOMBIE)
        return survivors


@contextmanager
def surroundings(executor: str, folder: Path) -> Iterator[list[str]]:
    """The words to put before the driver's command."""
    if executor != "slurm":
        with private_network() as inside:
            yield inside
        return
    with private_slurm() as commands:
        for name, line in commands.items():
            (folder / name).write_text(f"#!/bin/sh\nexec {line}\n")
            (folder / name).chmod(0o755)
        yield ["env", f"PATH={folder}{os.pathsep}{os.environ['PATH']}"]


def soak(executor: str, runs: int, kills: int, seed: int) -> dict[str, object]:
    rng = random.Random(f"{executor} {seed}")
    with tempfile.TemporaryDirectory() as folder, surroundings(executor, Path(folder)) as inside:
        trial = Soak(Path(folder), executor, runs, inside)
        for started in sorted(rng.randint(1, round(0.95 * runs)) for _ in range(kills)):
            early = rng.random() < SHARE_AT_START_UP
            moment = (0, rng.uniform(0.2, 6)) if early else (started, rng.uniform(0, 0.4))
            [death] = rng.choices(list(SIGNALS), list(SIGNALS.values()))
            trial.kill_a_driver(*moment, death, whole_group=rng.random() < 0.5)
            print(f"{executor}: {death.name} at about run {started}", file=sys.stderr)
        return {"runs": runs} | trial.finish()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("executors", nargs="*", default=EXECUTORS, metavar="|".join(EXECUTORS))
    for name, default in (("runs", 200), ("kills", 30), ("seed", 0)):
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    if reason := lacking(*SLURM_PROGRAMS * ("slurm" in options.executors)):
        sys.exit(f"The soak {reason}.")
    faults = []
    for executor in options.executors:
        audit = soak(executor, options.runs, options.kills, options.seed)
        print(executor, audit)
        save("soak", (load("soak") if (RESULTS / "soak.json").exists() else {}) | {executor: audit})
        faults += [f"{executor}: {name} is {audit[name]}" for name in MUST_BE_ZERO if audit[name]]
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
