"""Where heavy arithmetic is done."""

import logging
from functools import cache

import torch

log = logging.getLogger(__name__)
_gpu_allowed = True


def allow_gpu(allowed: bool) -> None:
    """For every learner of this process."""
    global _gpu_allowed
    _gpu_allowed = allowed


def best_device() -> torch.device:
    """A GPU if this process may use one and can. Under Ray that is the one it was given."""
    return torch.device("cuda" if _gpu_allowed and has_gpu() else "cpu")


@cache
def has_gpu() -> bool:
    """Runs one kernel, since torch also calls a GPU available that it was not compiled for."""
    if not torch.cuda.is_available():
        return False
    try:
        torch.ones(1, device="cuda").item()
    except RuntimeError as error:
        reason = str(error).partition("\n")[0]
        log.warning(f"Learning on the CPU, since torch {torch.__version__} cannot use this GPU: {reason}")
        return False
    return True


def has_bfloat16(device: torch.device) -> bool:
    """Where it is only emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
