"""neuraloperator's Fourier neural operator, from the initial state and the parameters to every frame."""

import time

import numpy as np
import torch
from neuralop.models import FNO

from active_rmi.learner.scoring import measure

SETTINGS = [(12, 16, 1e-2), (16, 32, 5e-3), (32, 24, 5e-3)]  # modes, channels and learning rate
BATCH = 2


def fno_error(data, tests, seconds: float, modes: int, channels: int, rate: float) -> float:
    """After so long a training on one core, with the absolute error and a falling learning rate."""
    shape, ranges = data.layout.shape, torch.tensor(data.ranges).float()[:, None, None]
    runs, unseen = (
        torch.from_numpy(np.array([s.on(data.layout) for s in some])).float().view(-1, *shape)
        for some in (data.samples, tests)
    )
    centre = runs.mean(dim=(0, 1, 3, 4))[:, None, None]

    def inputs(histories: torch.Tensor, points: np.ndarray) -> torch.Tensor:
        planes = torch.tensor(points - 0.5).float()[..., None, None].expand(-1, -1, *shape[2:])
        return torch.cat([(histories[:, 0] - centre) / ranges, planes], dim=1)

    given, wanted = inputs(runs, data.points), ((runs - centre) / ranges).flatten(1, 2)
    torch.manual_seed(0)
    network = FNO((modes, modes), given.shape[1], wanted.shape[1], channels, domain_padding=0.125)
    optimiser, began = torch.optim.Adam(network.parameters()), time.monotonic()
    while (done := (time.monotonic() - began) / seconds) < 1:
        optimiser.param_groups[0]["lr"] = rate * min(20 * done + 0.01, 1 - done)
        some = torch.randperm(len(runs))[:BATCH]
        optimiser.zero_grad()
        (network(given[some]) - wanted[some]).abs().mean().backward()
        optimiser.step()
    with torch.no_grad():
        predicted = (
            network(inputs(unseen, data.space.to_unit(test.params for test in tests))).view(-1, *shape)
            * ranges
            + centre
        )
    predicted[:, 0] = unseen[:, 0]  # it is given the first frame, as ours is
    return float(measure(data, predicted.flatten(3).numpy(), tests).by_run.mean())
