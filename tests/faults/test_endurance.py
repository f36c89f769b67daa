"""Many runs, many rounds, and neighbours on the same machine."""

import gc
import os
from contextlib import closing

import numpy as np
import psutil
import pytest
from faults.rig import Rig, finish
from helpers import toy_config

from active_rmi import Campaign
from active_rmi.store import Store


@pytest.mark.slow
def test_two_campaigns_share_a_machine_and_a_long_tmpdir(tmp_path, network):
    for name in ("one", "two", "t" * 200):
        (tmp_path / name).mkdir()
    environment = os.environ | {"TMPDIR": str(tmp_path / ("t" * 200)), "RAY_ADDRESS": "127.0.0.1:7001"}
    with closing(Rig(tmp_path / "one")) as one, closing(Rig(tmp_path / "two")) as two:
        drivers = {}
        for rig in (one, two):
            rig.hold("all")
            drivers[rig] = rig.loop(2, "--executor", "ray", inside=network, env=environment)
        for rig, driver in drivers.items():
            rig.wait_for(lambda rig=rig: len(rig.events("started")) == 2, driver)
        for rig, driver in drivers.items():  # the second is mid-run when the first shuts its Ray down
            rig.release()
            assert "2 completed" in finish(driver) and rig.runs("started") == [0, 1]


@pytest.mark.slow
def test_memory_and_open_files_level_off_over_a_hundred_rounds(tmp_path):
    config = toy_config() | {"learner": {"strategy": "sobol", "surrogate": "pod-gp", "round_size": 1}}
    usage = {}

    def measure(progress):
        if progress.completed in (30, 106) and not progress.running:
            gc.collect()
            processes = [psutil.Process(), *psutil.Process().children()]
            usage[progress.completed] = np.sum(
                [(p.memory_info().rss, p.num_fds()) for p in processes], axis=0
            )

    Campaign(tmp_path, config).run(106, sync=True, workers=1, report=measure)
    memory, files = usage[106] - usage[30]
    assert len(list(tmp_path.glob("rounds/*"))) == 101 and memory < 60e6 and files <= 4


@pytest.mark.slow
def test_the_loop_reads_no_old_run_to_start_a_new_one(tmp_path, monkeypatch):
    """With the learner's reading, which its job needs, left out."""
    config = toy_config() | {"learner": {"surrogate": "pod-gp", "initial": 20}}
    reads, read_run = [], Store._read_run
    campaign = Campaign(tmp_path, config)

    def counted(store, run_id):
        reads.extend([run_id] * (store is campaign.store))
        return read_run(store, run_id)

    monkeypatch.setattr(Store, "_read_run", counted)
    campaign.run(20)
    assert reads.count(0) == reads.count(19) == 2
