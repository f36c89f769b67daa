"""An emulator of the simulator's initial state: a GP through its values at many points, which cost little."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from active_rmi.data.space import Params, Space
from active_rmi.learner.dataset import Dataset
from active_rmi.learner.gp import Hyperparameters, ParameterGP, kernel_matrix
from active_rmi.learner.gp_tuning import tune

TUNING_CELLS = 2_000
NOISE = 1e-6  # the initial state is exact


@dataclass(frozen=True)
class InitialEmulator:
    space: Space
    names: list[str]
    family: str
    arrays: Mapping[str, np.ndarray]

    @classmethod
    def fit(cls, data: Dataset, count: int) -> Self:
        """From the runs' own points, and `count` more that reach the faces of the space."""
        rng, names = np.random.default_rng(0), list(data.initial_state(data.points[0]))
        spread = np.clip(1.06 * data.space.uniform.sobol(count, rng) - 0.03, 0, 1)
        points = np.unique(np.vstack([data.space.snap(spread), data.points]), axis=0)

        def state(point: np.ndarray) -> np.ndarray:
            fields = np.stack([data.initial_state(point)[name] for name in names])
            return np.nan_to_num(fields).reshape(len(names), *data.layout.domain.shape)

        # Most cells are the same everywhere, and need only be kept once.
        base = state(points[0])
        varying = np.zeros(base.shape, bool)
        for point in points[1:]:
            varying = varying | (state(point) != base)
        changes = torch.from_numpy(np.array([(state(point) - base)[varying] for point in points]))
        some = changes[:, :: 1 + changes.shape[1] // TUNING_CELLS].double()
        some = (
            (some - some.mean(dim=0)) / (some.std(dim=0) + 1e-3 * some.std() + 1e-300)
            if varying.any()
            else some
        )
        unit, gram = torch.from_numpy(points), some @ some.T
        hyper = tune(unit, gram, None, rng, warp=False)
        exact = ParameterGP(
            unit, gram, Hyperparameters(hyper.family, hyper.log_lengths, float(np.log(NOISE)))
        )
        arrays = {"points": points, "lengths": np.exp(hyper.log_lengths), "base": base, "varying": varying}
        coefficients = (exact.precision @ changes.double()).numpy()
        return cls(data.space, names, hyper.family, arrays | {"coefficients": coefficients})

    def __call__(self, params: Params) -> dict[str, np.ndarray]:
        arrays = self.arrays
        known, query = (
            torch.from_numpy(p / arrays["lengths"]) for p in (arrays["points"], self.space.to_unit([params]))
        )
        similarity = kernel_matrix(self.family, query, known)[0].numpy()
        state = arrays["base"].astype(float)
        state[arrays["varying"]] += similarity @ arrays["coefficients"]
        return dict(zip(self.names, state, strict=True))
