"""SOAP (Vyas et al., arXiv 2409.11321): Adam in the eigenbasis of Shampoo's preconditioner.

It fits a neural field in a fraction of Adam's steps. This one takes stacks of matrices, as an ensemble has.
"""

import torch
from torch import Tensor

MOMENTUM, MEMORY = 0.9, 0.97
BASIS_STEPS = 20  # between eigendecompositions


class Soap:
    """For one tensor of weights, (..., rows, columns), which it changes in place."""

    def __init__(self, weights: Tensor) -> None:
        self._weights, self._steps = weights, 0
        self._mean, self._square = torch.zeros_like(weights), torch.zeros_like(weights)
        self._covariances = [weights.new_zeros(*weights.shape[:-2], n, n) for n in weights.shape[-2:]]
        self._bases = [torch.eye(n, device=weights.device) for n in weights.shape[-2:]]

    @torch.no_grad()
    def step(self, gradient: Tensor, rate: float) -> None:
        for covariance, side in zip(self._covariances, (gradient, gradient.mT), strict=True):
            covariance.lerp_(side @ side.mT, 1 - MEMORY)
        if self._steps % BASIS_STEPS == 0:
            self._renew_bases()
        self._steps += 1
        left, right = self._bases
        turned = left.mT @ gradient @ right
        self._mean.lerp_(turned, 1 - MOMENTUM)
        self._square.lerp_(turned.square_(), 1 - MEMORY)
        rate *= (1 - MEMORY**self._steps) ** 0.5 / (1 - MOMENTUM**self._steps)
        self._weights.sub_(left @ (self._mean / (self._square.sqrt() + 1e-9)) @ right.mT, alpha=rate)

    def _renew_bases(self) -> None:
        """The mean is carried over. The square stays, since directions keep their order by size."""
        old, self._bases = self._bases, [torch.linalg.eigh(c.double())[1].float() for c in self._covariances]
        left, right = (was.mT @ now for was, now in zip(old, self._bases, strict=True))
        self._mean = left.mT @ self._mean @ right
