"""EZyRB's POD with its regressors, given every advantage that we know of."""

import warnings
from collections.abc import Iterator

import numpy as np
import torch
from ezyrb import GPR, POD, RBF
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

from active_rmi.learner.gp import warped
from active_rmi.learner.scoring import measure

TUNING_MODES = 32


def ezyrb_errors(data, held_out, ours) -> dict[str, float]:
    """The mean error under each setting. `ours` has the length scales and warps that our own GP found from
    several starts: from one start of its own, EZyRB's takes everything for noise."""
    snapshots = np.empty((len(data), *data.layout.flat_shape), dtype=np.float32)
    for snapshot, sample in zip(snapshots, data.samples, strict=True):
        snapshot[:] = sample.on(data.layout)
    centre = snapshots.mean(axis=0)
    ranges = np.ptp(snapshots, axis=(0, 1, 3))[:, None]
    snapshots -= centre
    snapshots /= ranges
    varying = snapshots.any(axis=0)
    snapshots = np.compress(varying.ravel(), snapshots.reshape(len(data), -1), axis=1).T
    pod = POD("correlation_matrix", rank=len(data) - 1).fit(snapshots)
    coefficients = pod.reduce(snapshots).T.astype(float)
    coefficients /= (size := coefficients[:, 0].std())
    del snapshots
    units = data.points, data.space.to_unit(sample.params for sample in held_out)
    points, queries = (
        warped(torch.tensor(rows), torch.tensor(ours.warps).double()).numpy() for rows in units
    )

    def fields(predicted: np.ndarray) -> Iterator[np.ndarray]:
        for row in pod.expand(np.float32(size * predicted).T).T:
            scaled = np.zeros_like(centre)
            scaled[varying] = row
            values = centre + ranges * scaled
            values[:, 0] = values[:, 0].clip(min=0)
            values[:, 1:3] *= values[:, :1] > 0  # no velocity in a vacuum
            yield values

    predictions = _regressions(points, coefficients, queries, np.exp(ours.log_lengths))
    return {
        name: float(measure(data, fields(values), held_out).by_run.mean()) for name, values in predictions
    }


def _regressions(points, coefficients, queries, lengths) -> Iterator[tuple[str, np.ndarray]]:
    warnings.simplefilter("ignore", ConvergenceWarning)
    start = ConstantKernel(0.3) * Matern(lengths, (1e-3, 1e2), nu=2.5) + WhiteKernel(1e-2, (1e-8, 1))
    tuned = GPR(start, normalizer=False, optimization_restart=0)
    tuned.fit(points, coefficients[:, :TUNING_MODES])
    kernels = {
        "GPR, its own fit": ConstantKernel(tuned.model.kernel_.k1.k1.constant_value, "fixed")
        * Matern(tuned.model.kernel_.k1.k2.length_scale, "fixed", nu=2.5)
        + WhiteKernel(tuned.model.kernel_.k2.noise_level, "fixed"),
    } | {
        f"GPR, our length scales, Matérn {nu}": Matern(lengths, "fixed", nu=nu) + WhiteKernel(1e-2, "fixed")
        for nu in (1.5, 2.5)
    }
    for name, kernel in kernels.items():
        regressor = GPR(kernel, normalizer=False, optimization_restart=0)
        regressor.fit(points, coefficients)
        yield name, regressor.predict(queries)
    interpolant = RBF(kernel="thin_plate_spline", degree=1)
    interpolant.fit(points / lengths, coefficients)
    yield "RBF, our length scales", interpolant.predict(queries / lengths)
