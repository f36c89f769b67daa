"""A campaign whose simulations can be watched and held, and whose drivers are real processes."""

import signal
import subprocess
from collections import namedtuple
from pathlib import Path

import psutil
from helpers import COMMAND, TOYS, alive, wait_until

from active_rmi import Campaign, load_config

Event = namedtuple("Event", "run attempt pid node")
CONFIG = """[parameters]
a = {{ low = 1, high = 2 }}
k = {{ low = 1, high = 4 }}
[simulator]
function = "{toys}:gated"
options = {{ folder = "{folder}" }}
[learner]
surrogate = "pod-gp"
strategy = "sobol"
[execution]
executor = "local"
workers = 2
"""


class Rig:
    def __init__(self, folder):
        self.folder, self.dir, self.config = Path(folder), Path(folder, "c"), Path(folder, "rig.toml")
        self.config.write_text(CONFIG.format(toys=TOYS, folder=folder))
        self._started = []

    @property
    def campaign(self):
        return Campaign(self.dir, load_config(self.config))

    def edit(self, old, new):
        assert old in self.config.read_text()
        self.config.write_text(self.config.read_text().replace(old, new))

    def start(self, *words, inside=(), **keywords):
        """A command in a process group of its own, as a terminal would start it."""
        process = subprocess.Popen(
            [*map(str, inside), *COMMAND, *map(str, words)],
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            **{"cwd": self.folder} | keywords,
        )
        self._started.append(process)
        return process

    def loop(self, budget, *options, **keywords):
        return self.start(
            "loop", "--budget", budget, "--config", self.config, "--dir", self.dir, *options, **keywords
        )

    def hold(self, *what):
        for name in what:
            (self.folder / f"hold-{name}").touch()

    def release(self):
        for file in self.folder.glob("hold-*"):
            file.unlink()

    def events(self, stage):
        log = self.folder / "log"
        lines = [line.split() for line in log.read_text().splitlines()] if log.exists() else []
        return [Event(*map(int, words[1:4]), words[4]) for words in lines if words[0] == stage]

    def runs(self, stage):
        return sorted(event.run for event in self.events(stage))

    def wait_for(self, condition, driver):
        """Should the driver end first, fail with what it said."""
        wait_until(lambda: condition() or driver.poll() is not None)
        assert condition(), driver.communicate()[1]

    def stragglers(self):
        pids = [event.pid for event in self.events("started")]
        return list(
            filter(
                alive,
                [*pids, *(int(pid) for file in self.dir.rglob("child") for pid in file.read_text().split())],
            )
        )

    def close(self):
        self.release()
        for process in self._started:
            process.terminate()
            process.communicate(timeout=60)


def finish(process, code=0):
    """Its standard output and error, once it has ended with this code."""
    said = "".join(process.communicate(timeout=240))
    assert process.returncode == code and "Traceback" not in said, said
    return said


def family(process):
    return [process.pid, *(child.pid for child in psutil.Process(process.pid).children(recursive=True))]
