"""A user's folder with a deck, a program and a reader, and stand-ins for Slurm's commands."""

import os
from pathlib import Path

from helpers import WAVE

from active_rmi import Campaign, load_config

SOLVER = """#!/bin/sh
. ./deck.in
echo "$a $k" >> "$(dirname "$0")/log"
high() {{ awk "BEGIN {{ exit !($a > $1) }}"; }}
{before}
echo "$a $k 6" > out.txt
{after}
"""
READER = """import numpy as np
def read(workdir):
    a, k, frames = np.loadtxt(workdir / "out.txt")
    t, x = np.linspace(0, 1, 6)[: int(frames)], np.linspace(0, 1, 16)
    return {"t": t, "x": x, "height": a * np.sin(k * x - t[:, None])}
"""


def write_program(file, text):
    file.parent.mkdir(exist_ok=True)
    file.write_text(text)
    file.chmod(0o755)


class Project:
    """`before` and `after` are lines of shell round the solver's writing of its output."""

    def __init__(self, folder, before="", after="", deck="a={{ a }}\nk={{ k }}\n", **simulator):
        self.folder = Path(folder)
        write_program(self.folder / "solver", SOLVER.format(before=before, after=after))
        (self.folder / "deck.in").write_text(deck)
        (self.folder / "reader.py").write_text(READER)
        simulator = {"command": ["./solver"], "templates": ["deck.in"]} | simulator
        self.table = {
            "parameters": WAVE,
            "simulator": {"folder": str(folder), "reader": f"{folder}/reader.py:read"} | simulator,
            "output": {"t": [0, 1]},
            "learner": {"strategy": "sobol", "surrogate": "pod-gp"},
            "execution": {"executor": "local", "workers": 2},
        }

    def on_slurm(self, **execution):
        self.table["execution"] = {"executor": "slurm", "workers": 2, "poll": 0.1} | execution
        return self

    @property
    def config(self):
        return load_config(self.table)

    @property
    def campaign(self):
        return Campaign(self.folder / "c", self.table)

    @property
    def simulated(self):
        log = self.folder / "log"
        return log.read_text().splitlines() if log.exists() else []

    def edit(self, name, old, new):
        file = self.folder / name
        assert old in file.read_text()
        file.write_text(file.read_text().replace(old, new))


class Commands:
    """Puts `sbatch`, `squeue` and `scancel` first on PATH. Each call is logged, and runs any hooks."""

    def __init__(self, folder, monkeypatch, bodies):
        self.folder = Path(folder, "bin")
        for name, body in bodies.items():
            write_program(
                self.folder / name,
                f'#!/bin/bash\nhere=$(dirname "$0")\necho "$*" >> "$here/{name}.log"\n'
                f'calls=$(wc -l < "$here/{name}.log")\n'
                f'[ -f "$here/{name}.before" ] && . "$here/{name}.before"\n'
                f'( {body}\n) || exit\n[ -f "$here/{name}.after" ] && . "$here/{name}.after"\nexit 0\n',
            )
        monkeypatch.setenv("PATH", f"{self.folder}{os.pathsep}{os.environ['PATH']}")

    def hook(self, name, script):
        (self.folder / name).write_text(script)

    def calls(self, name):
        log = self.folder / f"{name}.log"
        return log.read_text().splitlines() if log.exists() else []


# A job is a file that holds its state. Once the file `full` exists, later jobs wait for ever.
FAKE_SLURM = {
    "sbatch": """[ "$1" = --test-only ] && exit
        job="$here/${1#--job-name=}.job"
        if [ -f "$here/full" ]; then echo PENDING > "$job"; exit; fi
        echo RUNNING > "$job"
        setsid bash -c 'bash "$1"; rm "$0"' "$job" "${@: -1}" >> "${2#--output=}" 2>&1 < /dev/null &""",
    "squeue": """cd "$here"; shopt -s nullglob
        for job in *.job; do echo "$(cat "$job" 2> /dev/null)|None|${job%.job}"; done""",
    "scancel": 'rm -f "$here/${2#--name=}.job"',
}
