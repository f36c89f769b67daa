import os
import subprocess
from contextlib import closing

import pytest
from faults.sandbox import LOOPBACK, addresses_in, lacking, private_network
from helpers import COMMAND, toy_config, toy_file

from active_rmi import Campaign, InputError
from active_rmi.config import Execution
from active_rmi.executors.ray import RayExecutor


def test_the_loop_runs_on_ray_and_retries_a_run_whose_worker_died(tmp_path, monkeypatch):
    long_tmp = tmp_path / ("t" * 200)
    long_tmp.mkdir()
    monkeypatch.setenv("TMPDIR", str(long_tmp))
    monkeypatch.setattr("tempfile.tempdir", None)
    (tmp_path / "killer.py").write_text(
        f"import sys, time, psutil\nsys.path.append({os.path.dirname(os.path.dirname(__file__))!r})\n"  # noqa: PTH120
        "from toys import wave\n"
        "def simulate(params, workdir):\n"
        "    if workdir.parts[-3:-1] == ('0002', 'attempt-1'):\n"
        "        psutil.Process().parent().parent().kill()\n"
        "        time.sleep(60)\n"
        "    return wave(params)\n"
    )
    config = toy_config() | {"simulator": {"function": f"{tmp_path}/killer.py:simulate"}}
    before = dict(os.environ)
    status = Campaign(tmp_path / "c", config).run(9, executor="ray").status
    assert (status.spent, status.completed, status.assessment.runs) == (9, 9, 9)
    assert [run.attempts for run in status.runs] == [1, 1, 2, 1, 1, 1, 1, 1, 1]
    assert not {name for name in os.environ.keys() - before if name.startswith("RAY_AUTH")}


def test_the_learner_gets_the_gpu_and_simulations_do_not():
    def visible():
        return os.environ.get("CUDA_VISIBLE_DEVICES")

    with closing(RayExecutor(Execution(workers=1), machine_gpus=1)) as executor:
        assert executor.host(lambda: visible)().result() == "0"
        assert executor.call(visible).result() == ""


def test_it_refuses_to_start_if_the_hook_that_keeps_it_private_is_gone(monkeypatch):
    from ray._private import services

    monkeypatch.delattr(services, "start_api_server")
    monkeypatch.setattr("ray.init", lambda **_: pytest.fail("Ray was started"))
    with pytest.raises(InputError, match="cannot be kept on loopback"):
        RayExecutor(Execution(workers=1))


@pytest.mark.slow
def test_the_default_loop_uses_loopback_only(tmp_path):
    if reason := lacking("strace"):
        pytest.skip(reason)
    calls = "trace=connect,bind,sendto,sendmsg,sendmmsg"
    trace = ["strace", "-f", "--seccomp-bpf", "-e", calls, "-o", "trace"]
    loop = [*COMMAND, "loop", "--budget", "7", "--config", toy_file(tmp_path)]
    with private_network() as inside:
        subprocess.run([*inside, *trace, *loop], cwd=tmp_path, check=True)
    addresses = addresses_in((tmp_path / "trace").read_text())
    assert addresses and addresses <= LOOPBACK
