"""Counts this machine's GPUs, NVIDIA's or AMD's, and divides them between simulations and the learner."""

import os
from pathlib import Path

from active_rmi.config import Execution
from active_rmi.errors import InputError

CUDA, HIP, ROCR = "CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"
DEVICE_FILES = Path("/dev")
AMD_NODES = Path("/sys/class/kfd/kfd/topology/nodes")


def hip_from_rocr() -> dict[str, str]:
    """Slurm sets only ROCR's variable. HIP's, which Ray insists on, counts from 0 within that list."""
    if ROCR not in os.environ or HIP in os.environ:
        return {}
    return {HIP: ",".join(map(str, range(len(_listed(os.environ[ROCR])))))}


def slot_environments(execution: Execution) -> list[dict[str, str]]:
    """For each local slot, the variables that give it GPUs of its own. The first are left to the learner."""
    each = execution.gpus
    if not each:
        return [{}] * execution.slots
    visible, needed = _visible(), execution.slots * each
    if (count := min(map(len, visible.values()))) < needed:
        raise InputError(
            f"{execution.slots} workers need {needed} GPUs, but this process sees {count}. "
            f"Lower --workers or execution.gpus, or name the GPUs in {CUDA} or {HIP}."
        )
    return [
        {variable: ",".join(devices[first : first + each]) for variable, devices in visible.items()}
        for first in range(count - needed, count, each)
    ]


def spare_gpus(execution: Execution) -> int | None:
    """How many GPUs the local executor's slots leave over. None if no such slot takes any."""
    if execution.executor != "local" or not execution.gpus:
        return None
    return max(0, min(map(len, _visible().values())) - execution.slots * execution.gpus)


def _visible() -> dict[str, list[str]]:
    """The GPUs that this process may use, as each variable names them."""
    environment = os.environ | hip_from_rocr()
    named = {variable: _listed(environment[variable]) for variable in (CUDA, HIP) if variable in environment}
    return named or {variable: list(map(str, range(_installed()))) for variable in (CUDA, HIP)}


def _listed(devices: str) -> list[str]:
    return [device for device in devices.replace(",", " ").split() if device not in ("-1", "NoDevFiles")]


def _installed() -> int:
    """Asks the drivers and not torch, which may be a CPU build beside a simulator that uses GPUs."""
    nvidia = len(list(DEVICE_FILES.glob("nvidia[0-9]*")))
    return nvidia or sum(int(file.read_bytes()) != 0 for file in AMD_NODES.glob("*/gpu_id"))  # 0 is a CPU
