"""Servers for tests and the soak benchmark, in a network namespace from which nothing can get out."""

import os
import re
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

SLURM_PROGRAMS = ("slurmctld", "slurmd", "munged", "sbatch", "squeue", "scancel", "sinfo", "srun")
LOOPBACK = {"127.0.0.1", "::1"}
LINKED = ("198.51.100.1", "198.51.100.2")
# Besides loopback, it has an address and a route for Ray to be tempted by. Both lead back to itself.
OWN_ADDRESS = "192.0.2.1"
NETWORK = f"""ip link set lo up; ip addr add 127.0.0.2/8 dev lo; hostname localhost
ip addr add {OWN_ADDRESS}/32 dev lo; ip route add default dev lo src {OWN_ADDRESS}
echo ready; read closed"""
CONF = """ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
AuthInfo=socket={home}/munge.socket
SlurmUser=root
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
MailProg=/bin/true
SlurmdParameters=config_overrides
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
StateSaveLocation={home}
SlurmdSpoolDir={home}/spool-%n
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd-%n.pid
NodeName=n[1-{nodes}] NodeHostname=localhost NodeAddr=127.0.0.1 Port=[17001-1700{nodes}] CPUs=4
PartitionName=main Nodes=ALL Default=YES State=UP
"""
DAEMONS = """head -c 128 /dev/urandom > key; chmod 600 key
munged -F -f --key-file=$PWD/key --socket=$PWD/munge.socket --pid-file=$PWD/munge.pid --seed-file=$PWD/seed &
until [ -S munge.socket ]; do sleep 0.1; done
slurmctld -D &
for node in $(seq $0); do slurmd -D -N n$node & done
read closed || true; kill $(jobs -p); wait
"""


def lacking(*programs):
    """Why a sandbox with these programs cannot be had here, if it cannot."""
    if missing := [
        program for program in (*programs, "ip", "unshare", "nsenter") if not shutil.which(program)
    ]:
        return f"needs {', '.join(missing)}"
    if os.geteuid() or subprocess.call(["unshare", "-n", "-u", "-m", "true"]):
        return "needs root, and the right to make namespaces"
    return None


@contextmanager
def private_network():
    """The words to put before a command so that it runs inside."""
    command = ["unshare", "-n", "-u", "sh", "-ec", NETWORK]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"ready\n"
        yield ["nsenter", "-t", str(holder.pid), "-n", "-u"]


@contextmanager
def linked_networks():
    """Two of them, with a cable between, as two machines would have."""
    with private_network() as here, private_network() as there:
        cable = f"ip link add name cable type veth peer name cable netns {there[2]}"
        subprocess.run([*here, *cable.split()], check=True)
        for inside, ip in zip((here, there), LINKED, strict=True):
            subprocess.run(
                [*inside, "sh", "-ec", f"ip addr add {ip}/24 dev cable; ip link set cable up"], check=True
            )
        yield here, there


def addresses_in(trace):
    return set(re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"(?:::ffff:)?([^"]+)"', trace))


@contextmanager
def private_slurm(nodes=1):
    """For each of a real Slurm's commands, a line of shell that calls it from outside."""
    with (
        private_network() as entering,
        tempfile.TemporaryDirectory(dir="/tmp") as home,
        Path(home, "log").open("w") as log,
    ):
        Path(home, "slurm.conf").write_text(CONF.format(home=home, nodes=nodes))
        inside = ["env", f"SLURM_CONF={home}/slurm.conf", *entering]
        daemons = [*inside, "bash", "-ec", DAEMONS, str(nodes)]
        with subprocess.Popen(daemons, cwd=home, stdin=subprocess.PIPE, stdout=log, stderr=log):
            prefix, deadline = " ".join(inside), time.monotonic() + 60
            while subprocess.getoutput(f"{prefix} sinfo -h -o %t") != "idle":
                assert time.monotonic() < deadline, Path(home, "log").read_text()
                time.sleep(0.2)
            yield {name: f'{prefix} {shutil.which(name)} "$@"' for name in ("sbatch", "squeue", "scancel")}
