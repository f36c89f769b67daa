"""An emulator of the simulator's initial state: a GP through its values at many points, which cost little."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy.sparse import csr_array, vstack

from active_rmi.data.space import Params, Space
from active_rmi.learner.dataset import Dataset
from active_rmi.learner.gp import factor, kernel_matrix
from active_rmi.learner.gp_tuning import MAX_TUNING_RUNS, tune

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
        sparse = vstack([csr_array((state(point) - base).reshape(1, -1)) for point in points], format="csr")
        varying = np.zeros(base.shape, bool)
        varying.flat[sparse.indices] = True
        changes = torch.from_numpy(sparse[:, varying.ravel()].toarray()).double()
        tuned_on = rng.permutation(len(points))[:MAX_TUNING_RUNS]
        some = changes[tuned_on, :: 1 + changes.shape[1] // TUNING_CELLS]
        if varying.any():
            some = (some - some.mean(dim=0)) / (some.std(dim=0) + 1e-3 * some.std() + 1e-300)
        hyper = tune(torch.from_numpy(points[tuned_on]), some @ some.T, None, rng, warp=False)
        lengths = np.exp(hyper.log_lengths)
        scaled = torch.from_numpy(points / lengths)
        lower = factor(kernel_matrix(hyper.family, scaled, scaled), NOISE)
        arrays = {"points": points, "lengths": lengths, "base": base, "varying": varying}
        coefficients = torch.cholesky_solve(changes, lower).numpy()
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
