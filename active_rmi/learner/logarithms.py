"""Decides which fields are learned as logarithms, and so to a relative error."""

import numpy as np
import torch

from active_rmi.learner.gp import Hyperparameters, ParameterGP

DECADES = 1e3
WORSE = 1.5  # a relative error is worth this much more absolute error


def spans_decades(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return (low > 0) & (high > DECADES * low)


def suits_logarithm(points: np.ndarray, values: np.ndarray) -> bool:
    """Whether a plain GP predicts left-out runs about as well by way of their logarithms.

    It does not where a front moves into a floor of next to nothing: there the exponential overshoots.

    Args:
        points: (runs, dimension), in the unit cube.
        values: (runs, cells), all positive.
    """
    hyper = Hyperparameters("matern", [0.0] * points.shape[1], -14.0)
    precision = ParameterGP(torch.as_tensor(points), torch.eye(len(points)).double(), hyper).precision.numpy()

    def left_out(table: np.ndarray) -> np.ndarray:
        return table - precision @ (table - table.mean(axis=0)) / precision.diagonal()[:, None]

    values = values / values.max(initial=0)
    by_logarithm = np.exp(left_out(np.log(values)).clip(max=1))
    return bool(
        np.abs(by_logarithm - values).sum() <= WORSE * np.abs(left_out(values).clip(min=0) - values).sum()
    )
