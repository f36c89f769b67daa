"""Who gets which GPU. The drivers and torch's view of them are mocks."""

import logging
import os
import subprocess
import sys
from contextlib import closing

import psutil
import pytest
import torch
from helpers import toy_config, wait_until

from active_rmi import Campaign, InputError
from active_rmi.config import Execution
from active_rmi.executors import gpus
from active_rmi.executors.gpus import CUDA, HIP, ROCR, slot_environments
from active_rmi.executors.ray import RayExecutor, team
from active_rmi.executors.ray import executor as ray_executor
from active_rmi.learner import device

TWO_SLOTS = Execution(executor="local", workers=2, gpus=1)


@pytest.fixture(autouse=True)
def machine_without_gpus(tmp_path, monkeypatch):
    for variable in (CUDA, HIP, ROCR):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setattr(gpus, "DEVICE_FILES", tmp_path)
    monkeypatch.setattr(gpus, "AMD_NODES", tmp_path)
    monkeypatch.setattr(device, "_gpu_allowed", True)
    forget = device.has_gpu.cache_clear
    forget()
    yield
    forget()


def campaign(folder, **execution):
    config = toy_config()
    config["execution"] |= execution
    return Campaign(folder / "c", config)


def test_gpus_that_are_not_there_are_refused(tmp_path):
    with pytest.raises(InputError, match="6 workers need 6 GPUs, but this process sees 0"):
        campaign(tmp_path, workers=6, gpus=1).run(6)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "files",
    [
        dict.fromkeys(["nvidia0", "nvidia1", "nvidia4", "nvidiactl", "nvidia-uvm"], ""),
        {"0/gpu_id": "0\n", "1/gpu_id": "4106\n", "2/gpu_id": "8240\n", "3/gpu_id": "51\n"},
    ],
)
def test_the_drivers_gpus_are_counted_and_the_first_is_left_over(tmp_path, files):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    assert slot_environments(TWO_SLOTS) == [{CUDA: "1", HIP: "1"}, {CUDA: "2", HIP: "2"}]


def test_hip_counts_within_the_gpus_that_slurm_gave(monkeypatch):
    monkeypatch.setenv(ROCR, "4,6")
    assert slot_environments(TWO_SLOTS) == [{HIP: "0"}, {HIP: "1"}]


@pytest.mark.parametrize(
    ("visible", "setting", "expected"),
    [("0,1", "auto", "cpu"), ("0,1,2", "auto", "cuda"), ("0,1,2", "cpu", "cpu")],
)
def test_the_local_learner_gets_a_gpu_only_if_no_slot_has_it(
    tmp_path, monkeypatch, visible, setting, expected
):
    monkeypatch.setenv(CUDA, visible)
    campaign(tmp_path, gpus=1, device=setting).run(1)
    monkeypatch.setattr(device, "has_gpu", lambda: True)
    assert device.best_device().type == expected


def test_a_loop_that_must_have_a_gpu_is_refused_without_one(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(InputError, match=r'execution\.device is "cuda"'):
        campaign(tmp_path, device="cuda").run(2)
    assert not list(tmp_path.iterdir())


def test_a_gpu_without_kernels_is_passed_over_with_one_warning(monkeypatch, caplog):
    def no_kernel(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", no_kernel)
    assert [device.best_device().type for _ in range(2)] == ["cpu", "cpu"]
    assert caplog.text.count("Learning on the CPU") == 1 and "no kernel image" in caplog.text


def test_under_ray_the_learners_warnings_are_shown_and_its_gpu_is_handed_on(caplog):
    def visible():
        logging.getLogger("active_rmi.learner.device").warning("Learning on the CPU")
        return os.environ[CUDA]

    with closing(RayExecutor(Execution(workers=1), machine_gpus=1)) as executor:
        assert [executor.host(lambda: visible)().result(60) for _ in range(2)] == ["0", "0"]
    assert caplog.text.count("Learning on the CPU") == 2


def test_a_ray_worker_that_is_given_another_amd_gpu_uses_it(monkeypatch, request):
    request.addfinalizer(ray_executor._slot.cache_clear)
    for given in ("0", "1"):
        monkeypatch.setenv(HIP, given)
        with closing(ray_executor._own_slot(1)) as slot:
            supervisor = psutil.Process(slot._supervisor.pid)
            wait_until(supervisor.environ)  # which is empty for a moment as it starts
            assert supervisor.environ()[HIP] == given


@pytest.mark.slow
def test_ray_starts_where_slurm_names_amd_gpus():
    script = """import sys
from unittest.mock import Mock
sys.modules["ray._private.thirdparty.pyamdsmi"] = Mock(smi_get_device_count=lambda: 8)
from contextlib import ExitStack
from active_rmi.executors.ray.runtime import start
with ExitStack() as stack:
    print(start(1, None, stack).cluster_resources()["GPU"])
"""
    said = subprocess.check_output([sys.executable, "-c", script], env=os.environ | {ROCR: "4,6"}, text=True)
    assert float(said) == 2


@pytest.mark.slow
def test_training_does_not_wait_for_ever_for_a_gpu(monkeypatch):
    monkeypatch.setattr(team, "STARTING_SECONDS", 1)
    with pytest.raises(InputError, match="found no GPU"):
        team.work_together(2, print, on_gpu=True, machine_gpus=0)


@pytest.mark.slow
def test_workers_meet_without_a_store_that_anyone_could_reach(monkeypatch):
    def work():
        import torch

        torch.distributed.all_reduce(total := torch.ones(1))
        assert total == 3

    monkeypatch.delattr(torch.distributed, "TCPStore")
    team.work_together(3, work)
