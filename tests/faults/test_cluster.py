"""Real Ray nodes, in a network namespace from which nothing can get out."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from adapters.kit import Commands
from faults.rig import family, finish
from faults.sandbox import (
    LINKED,
    LOOPBACK,
    SLURM_PROGRAMS,
    addresses_in,
    lacking,
    linked_networks,
    private_slurm,
)
from helpers import TOYS, alive, wait_until

from active_rmi import Campaign

ADDRESS = "127.0.0.1:7001"
TOKEN = {"RAY_AUTH_TOKEN": "0123abcd"}
WATCHFUL = {"RAY_health_check_period_ms": "500", "RAY_health_check_initial_delay_ms": "0"}
PLUG_INS = """import os
from pathlib import Path
from neighbour import gated, wave

def simulate(params, workdir, folder):
    return gated(params, workdir, folder)

def initial_state(params, folder):
    return {"height": wave(params)["height"][0]}

def choose(menu):
    from active_rmi.learner.strategies.sobol import sobol
    with Path(__file__).with_name("choosers").open("a") as log:
        print(os.environ["NODE"], file=log)
    return sobol(menu)
"""


def serve(rig, inside, name, *options, address=ADDRESS):
    node = rig.start(
        "node", address, *options, inside=inside, env=os.environ | TOKEN | WATCHFUL | {"NODE": name}, cwd="/"
    )
    assert "Serving" in (said := node.stderr.readline()), said + node.stderr.read()
    return node


def cut_power(node):
    """Only the shell that removes Ray's temporary folder is spared."""
    for pid in family(node):
        with suppress(psutil.NoSuchProcess):
            if (process := psutil.Process(pid)).name() != "sh":
                process.kill()


def join(rig, inside, budget, *options, address=ADDRESS, environment=TOKEN):
    return rig.loop(budget, "--address", address, *options, inside=inside, env=os.environ | environment)


@pytest.mark.slow
def test_a_killed_node_costs_no_budget_though_it_held_runs_and_the_learner(rig, network):
    code = rig.folder / "code"
    code.mkdir()
    (code / "mine.py").write_text(PLUG_INS)
    (code / "neighbour.py").write_text(TOYS.read_text())
    rig.edit(f'"{TOYS}:gated"', '"code/mine.py:simulate"\ninitial_state = "code/mine.py:initial_state"')
    rig.edit('"sobol"', '"code/mine.py:choose"')
    rig.edit("workers = 2", "")
    serve(rig, network, "head", "--head", "--cores", 1, "--gpus", 0)
    doomed = serve(rig, network, "doomed", "--cores", 2, "--gpus", 1)  # the learner goes where the GPU is
    rig.hold(6, 7, 8)
    driver = join(rig, network, 12, "--nodes", 2)
    rig.wait_for(lambda: 8 in rig.runs("started") and len(rig.runs("started")) == 9, driver)
    cut = [event.run for event in rig.events("started") if event.node == "doomed" and event.run >= 6]
    cut_power(doomed)
    rig.release()
    finish(driver)
    status = rig.campaign.status()
    assert (status.spent, status.completed, status.assessment.runs) == (12, 12, 12)
    assert len(cut) == 2 and rig.runs("started") == sorted([*range(12), *cut])
    assert rig.runs("finished") == list(range(12)) and not rig.stragglers()
    assert (code / "choosers").read_text().startswith("doomed")
    assert Campaign.open(rig.dir).config.execution.address is None


@pytest.mark.slow
def test_mistakes_are_named_and_a_killed_driver_leaves_the_cluster_clean(rig, network, tmp_path_factory):
    def refusal(*options, inside=network, **keywords):
        said = finish(join(rig, inside, 2, *options, **keywords), 2)
        assert not rig.dir.exists() and not list(rig.folder.glob(".probe*"))
        return said

    assert "No Ray cluster answers at" in refusal()
    # In a mount namespace of its own, this node has another folder in the place of `hidden`.
    hidden = tmp_path_factory.mktemp("hidden")
    blind = [*network, "unshare", "-m", "sh", "-ec", 'mount -t tmpfs none "$0"; exec "$@"', hidden]
    head = serve(rig, blind, "head", "--head", "--cores", 2)
    assert "missing or wrong" in refusal(environment={"RAY_AUTH_TOKEN": "another"})
    assert "missing or wrong" in refusal(environment={"HOME": str(hidden)})
    assert "not a node of" in refusal(inside=[*network, "unshare", "--pid", "--fork", "--mount-proc"])
    assert f"cannot write in this machine's {hidden}" in refusal("--dir", hidden / "c")
    (hidden / "neighbour.py").write_text(TOYS.read_text())
    (rig.folder / "mine.py").write_text(f"import sys\nsys.path.append('{hidden}')\n{PLUG_INS}")
    rig.edit(f"{TOYS}:gated", "mine.py:simulate")
    assert "No module named 'neighbour'" in refusal()
    rig.edit("mine.py:simulate", f"{TOYS}:gated")
    rig.edit("workers = 2", "gpus = 1")
    assert "has the 1 cores and 1 GPUs that one simulation needs" in refusal()
    rig.edit("gpus = 1", "")

    rig.hold("all")
    driver = join(rig, network, 2)
    rig.wait_for(lambda: len(rig.events("started")) == 2, driver)
    driver.kill()
    wait_until(lambda: not rig.stragglers())
    assert head.poll() is None and rig.campaign.status().pending == 2
    processes = family(head)
    head.terminate()
    wait_until(lambda: not any(map(alive, processes)))


@pytest.mark.slow
def test_nodes_with_their_own_addresses_contact_only_each_other_and_the_last_is_missed(rig):
    if reason := lacking("strace"):
        pytest.skip(reason)
    address = f"{LINKED[0]}:7001"

    def traced(inside, name):
        trace = ["strace", "-D", "-f", "--seccomp-bpf", "-e", "trace=connect,sendto,sendmsg"]
        return [*inside, *trace, "-o", rig.folder / f"{name}.trace"]

    with linked_networks() as (here, there):
        serve(rig, traced(here, "head"), "head", "--head", "--cores", 0, address=address)
        other = serve(rig, traced(there, "other"), "other", "--cores", 1, address=address)
        rig.hold(1)
        driver = join(rig, traced(here, "driver"), 2, address=address)
        rig.wait_for(lambda: 1 in rig.runs("started"), driver)
        cut_power(other)
        assert "no node left with 1 cores" in finish(driver, 1)
    assert [event.node for event in rig.events("finished")] == ["other"]
    contacted = addresses_in("".join(file.read_text() for file in rig.folder.glob("*.trace")))
    assert contacted - LOOPBACK == set(LINKED)


@pytest.mark.slow
def test_the_starter_script_brings_up_ray_under_slurm_and_resubmits_itself(tmp_path, cli, monkeypatch):
    if reason := lacking(*SLURM_PROGRAMS):
        pytest.skip(reason)
    cli("init", "cluster")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    # The first job's loop says "run me again" once it has done two of the four runs.
    with private_slurm(nodes=2) as commands:
        Commands(tmp_path, monkeypatch, commands)
        real = Path(sys.executable).with_name("active-rmi")
        (tmp_path / "bin/active-rmi").write_text(
            f'#!/bin/sh\n[ $1 = loop -a ! -d results ] || exec {real} "$@"\n'
            f'{real} "$@" --budget 2 && exit 75\n'
        )
        (tmp_path / "bin/active-rmi").chmod(0o755)
        script = tmp_path / "cluster.sh"
        script.write_text(script.read_text().replace("--cpus-per-task=4", "--cpus-per-task=1"))
        subprocess.run(["sbatch", "cluster.sh", "--budget", "4"], check=True)
        wait_until(lambda: not subprocess.check_output(["sh", "-c", "sleep 1; squeue -h"]), seconds=400)
    logs = [file.read_text() for file in sorted(tmp_path.glob("slurm-*.out"))]
    assert [log.count("Serving 1 cores") for log in logs] == [2, 2], logs
    assert "srun: error" not in logs[1] and Campaign.open("results/cluster").status().completed == 4, logs


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("loop --budget 4 --config burgers --address auto", "HOST:PORT"),
        ("loop --budget 4 --config burgers --address ray://head:10001", "HOST:PORT"),
        (
            "loop --budget 4 --config burgers --address localhost:7001 --executor local",
            "leave out --executor",
        ),
        ("loop --budget 4 --config burgers --nodes 2", "Name it with --address"),
        ("loop --budget 4 --config burgers --walltime soon", "such as 90s"),
        ("stop --dir nowhere", "no campaign in"),
        ("node localhost:7001 --head", "it needs a token"),
    ],
)
def test_bad_input_is_refused_before_any_contact(cli, tmp_path, monkeypatch, command, message):
    for name in ("RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("socket.gethostbyname", lambda _: pytest.fail("an address was looked up"))
    done = cli(*command.split())
    assert done.code == 2 and message in done.err and not list(tmp_path.iterdir())
