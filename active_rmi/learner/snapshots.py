"""Runs as vectors: their inner products, and how well each is told from the others."""

import math

import numpy as np
import torch
from torch import Tensor

from active_rmi.learner.dataset import Dataset
from active_rmi.learner.device import best_device

BLOCK_VALUES = 4_000_000
GRAM_PRODUCTS = 1e11


def snapshot_gram(data: Dataset, frames: np.ndarray | slice = slice(None)) -> Tensor:
    """The weighted mean product of each two centred runs, over some of the subsample's frames."""
    table, device = torch.from_numpy(data.table(data.subsample)[:, frames]), best_device()
    # Thousands of runs make this dear, and it sets only the kernel, so then some of the cells stand for all.
    step = math.ceil(len(table) * table.numel() / GRAM_PRODUCTS) | 1
    cell_weights = torch.from_numpy(data.subsample_layout.domain.weights[::step])
    scales = torch.from_numpy(data.encoding.importance)[:, None] * (cell_weights / cell_weights.sum()).sqrt()
    gram = torch.zeros(len(table), len(table), dtype=torch.float64, device=device)
    size = max(1, BLOCK_VALUES // table[..., 0].numel())
    for block, scale in zip(table[..., ::step].split(size, dim=3), scales.split(size, dim=1), strict=True):
        scaled = ((block - block.mean(dim=0, dtype=torch.float64)) * scale).flatten(1).to(device)
        gram += scaled @ scaled.T
    return gram.cpu() / (table.shape[1] * table.shape[2])


def left_out_profile(data: Dataset, precision: Tensor, runs: list[int]) -> np.ndarray:
    """The mean error of these runs in each frame of the subsample, when kriged from the others.

    Args:
        data: All the runs.
        precision: (runs, runs): the inverse of their covariance.
        runs: Those to leave out, one at a time.
    """
    table, importance = torch.from_numpy(data.table(data.subsample)), data.encoding.importance
    weights = np.outer(
        importance / (int(np.count_nonzero(importance)) or 1), data.subsample_layout.domain.weights
    )
    rows = (precision / precision.diagonal()[:, None])[runs]
    misses = ((rows - rows.mean(dim=1, keepdim=True)).float() @ table.flatten(1)).abs_().mean(dim=0)
    return (misses.view(table.shape[1], -1) @ torch.from_numpy(weights).float().flatten()).numpy()
