"""Containers, clocks, file systems and locales that are unlike a workstation's."""

import errno
import json
import os
import subprocess
import sys
import time

import numpy as np
import pytest
from helpers import COMMAND, toy_config, toy_file

from active_rmi import ActiveRmiError, Campaign, InputError
from active_rmi.config import Execution
from active_rmi.data import cgroups
from active_rmi.data.domain import Grid
from active_rmi.data.fields import Layout
from active_rmi.io.atomic import discard_if_abandoned
from active_rmi.store import running_loop
from active_rmi.workflows.limits import check_memory

V1 = {
    "cpu/cpu.cfs_quota_us": "250000",
    "cpu/cpu.cfs_period_us": "100000",
    "memory/memory.limit_in_bytes": "2000000000",
}
V2 = {
    "pod/cpu.max": "250000 100000",
    "pod/memory.max": "2000000000",
    "pod/own/cpu.max": "max 100000",
    "pod/own/memory.max": "max",
}


@pytest.mark.parametrize(
    ("membership", "files"), [("4:memory:/docker/a\n2:cpu,cpuacct:/docker/a\n", V1), ("0::/pod/own\n", V2)]
)
def test_a_containers_limits_are_honoured(tmp_path, monkeypatch, membership, files):
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(cgroups, "MOUNT", tmp_path)
    monkeypatch.setattr(cgroups, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    assert Execution().slots == 3
    cells = np.arange(1024.0)
    with pytest.raises(InputError, match=r"may use 2\.0 GB"):
        check_memory(Layout(("density",), np.arange(51.0), Grid(x=cells, y=cells)), 1626)


@pytest.mark.parametrize(
    ("skew", "silence", "alive"), [(125, 0, True), (7200, 0, True), (-7200, 4000, False)]
)
def test_another_machines_files_age_by_the_file_systems_clock(tmp_path, monkeypatch, skew, silence, alive):
    (tmp_path / "drivers").mkdir()
    claim, draft = tmp_path / "drivers/1.json", tmp_path / ".model.json.0-1-0.part"
    now = time.time()
    for file in (claim, draft):
        file.write_text(json.dumps({"host": "elsewhere", "pid": 1, "started": 0, "loop": True}))
        os.utime(file, (now - silence,) * 2)
    monkeypatch.setattr(time, "time", lambda: now + skew)
    discard_if_abandoned(draft)
    assert bool(running_loop(tmp_path)) == draft.exists() == alive


def test_a_file_system_without_hard_links_is_named_as_the_cause(tmp_path, monkeypatch):
    def link(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "link", link)
    with pytest.raises(ActiveRmiError, match="has no hard links"):
        Campaign(tmp_path, toy_config()).run(2)


@pytest.mark.parametrize(
    ("old", "new", "command", "code", "said"),
    [
        ("\nk =", "\n'ρ' =", ["check"], 0, r"\u03c1=2.5"),
        ("[parameters]", "name = 'ρ'\n[parameters]", ["suggest", "2"], 2, "PYTHONUTF8=1"),
    ],
)
def test_an_ascii_locale_gives_no_traceback(tmp_path, old, new, command, code, said):
    file = toy_file(tmp_path)
    file.write_text(file.read_text().replace(old, new), encoding="utf-8")
    done = subprocess.run(
        [*COMMAND, *command, "--config", file],
        env=os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0"},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == code and said in done.stdout + done.stderr, done.stdout + done.stderr


LONG_LINE = """
import numpy as np
from active_rmi import Campaign
t, x = np.linspace(0, 1, 11), np.linspace(0, 1, 20_000)
def front(p): return {"t": t, "x": x, "u": np.tanh(20 * (x - 0.3 - 0.2 * p["a"] - 0.3 * p["b"] * t[:, None]))}
def start(p): return {"u": front(p)["u"][0]}
if __name__ == "__main__":
    config = {"parameters": dict.fromkeys("ab", {"low": 0, "high": 1}), "learner": {"surrogate": "local-gp"}}
    campaign = Campaign("c", config | {"simulator": {"initial_state": f"{__file__}:start"}})
    for point in campaign.config.space.random(24, 0):
        campaign.tell(point, front(point))
    error = np.abs(campaign.predict(point := {"a": 0.3, "b": 0.4})["u"] - front(point)["u"]).mean()
    status = open("/proc/self/status").read()  # ru_maxrss would start from the parent's
    print(error, 1024 * int(status.partition("VmHWM:")[2].split()[0]))
"""


@pytest.mark.slow
def test_a_line_of_20_000_cells_is_learned_in_little_memory(tmp_path):
    (tmp_path / "long.py").write_text(LONG_LINE)
    error, peak = map(float, subprocess.check_output([sys.executable, "long.py"], cwd=tmp_path).split())
    assert error < 1e-3 and peak < 1.6e9
