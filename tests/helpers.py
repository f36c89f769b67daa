"""What several test files share."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
from scipy.stats import qmc

from active_rmi import Campaign
from active_rmi.config import LearnerSettings, Physics, load_config
from active_rmi.data.arrays import read_arrays
from active_rmi.learner import Learner, Sample
from active_rmi.testing.problems import design

TOYS = Path(__file__).with_name("toys.py")
WAVE = {"a": {"low": 1.0, "high": 2.0}, "k": {"low": 1.0, "high": 4.0}}
FRONT = {"depth": {"low": 0.03, "high": 0.1}, "k": {"low": 10, "high": 40}, "phase": {"low": 0, "high": 3}}
QUICK = {"auto": {"members": ["local-gp", "pod-gp"]}}  # a network would take most of the tests' time
COMMAND = [sys.executable, "-m", "active_rmi"]


def toy_config(function="wave", parameters=WAVE, timeout=None, **options):
    simulator = {"function": f"{TOYS}:{function}", "options": options, "timeout": timeout}
    return {
        "parameters": parameters,
        "simulator": simulator,
        "execution": {"executor": "local", "workers": 2},
    }


def toy_file(folder, function="wave", extra=""):
    file = folder / "toy.toml"
    file.write_text(
        "[parameters]\na = { low = 1, high = 2, units = 'cm' }\nk = { low = 1, high = 4 }\n"
        f"[simulator]\nfunction = '{TOYS}:{function}'\n{extra}\n"
    )
    return file


def told(folder, simulate, count=16, seed=0):
    """A campaign that was told evenly spread runs, with k up to 3."""
    campaign = Campaign(folder, {"parameters": WAVE, "learner": QUICK})
    for point in design(count, seed):
        campaign.tell(point, simulate(point))
    return campaign


def start(*arguments, **keywords):
    def heed_interrupts():  # tests that were started in the background would pass on an ignored SIGINT
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    return subprocess.Popen(
        [*COMMAND, *map(str, arguments)], text=True, preexec_fn=heed_interrupts, **keywords
    )


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Bench:
    """A learner, and a simulator in this process. Unless a surrogate is named, it has the GPs alone."""

    def __init__(self, simulate, parameters=WAVE, initial_state=None, physics=None, **settings):
        settings = settings if "surrogate" in settings else QUICK | settings
        self.space = load_config({"parameters": parameters}).space
        self.learner = Learner(
            self.space, LearnerSettings(**settings), Physics(**physics or {}), initial_state
        )
        self.simulate, self.samples, self.failed, self.layout = simulate, [], [], None

    def truth(self, params):
        return read_arrays(self.simulate(params))

    def tell(self, points):
        for params in points:
            try:
                fields = self.truth(params)
            except ArithmeticError:
                self.failed.append(params)
                continue
            self.layout = fields.layout
            self.samples.append(Sample.of(params, fields))
        self.learner.tell(self.layout, self.samples, self.failed)
        return self

    def design(self, count, seed=0):
        return [self.space.from_unit(row) for row in qmc.Halton(self.space.dimension, rng=seed).random(count)]

    def run(self, budget, batch=4):
        proposals = []
        while len(proposals) < budget:
            asked = self.learner.ask(min(batch, budget - len(proposals)), budget=budget)
            self.tell(proposal.params for proposal in asked)
            proposals += asked
        return proposals

    def errors(self, points):
        truths = np.array([self.truth(params).values for params in points])
        predictions = np.array([self.learner.predict(params).values for params in points])
        return (np.abs(predictions - truths).mean(axis=(1, 3, 4)) / np.ptp(truths, axis=(0, 1, 3, 4))).mean(
            axis=1
        )
