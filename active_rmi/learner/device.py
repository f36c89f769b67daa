"""Where heavy arithmetic is done."""

import torch
from torch.cuda import is_available as has_gpu


def best_device() -> torch.device:
    """A GPU if this process sees one. Under Ray that is the one it was given."""
    return torch.device("cuda" if has_gpu() else "cpu")
