"""Where heavy arithmetic is done."""

import torch


def best_device() -> torch.device:
    """A GPU if this process sees one. Under Ray that is the one it was given."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")
