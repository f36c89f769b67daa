"""EZyRB's POD with its regressors, given every advantage that we know of."""

import warnings
from collections.abc import Iterator

import numpy as np
from ezyrb import GPR, POD, RBF
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

from active_rmi.io.runfile import read_fields
from active_rmi.learner.scoring import measure

TUNING_MODES = 32


def ezyrb_errors(space, training, held_out, lengths) -> dict[str, float]:
    """The mean error under each setting. `lengths` are those that our own GP found from several starts:
    from one start of its own, EZyRB's takes everything for noise."""
    first = read_fields(training[0].file).values
    snapshots = np.empty((len(training), *first.shape), dtype=np.float32)
    for snapshot, run in zip(snapshots, training, strict=True):
        snapshot[:] = read_fields(run.file).values
    centre = snapshots.mean(axis=0)
    ranges = np.ptp(snapshots, axis=(0, 1, 3, 4))[:, None, None]
    snapshots -= centre
    snapshots /= ranges
    varying = snapshots.any(axis=0)
    snapshots = np.compress(varying.ravel(), snapshots.reshape(len(training), -1), axis=1).T
    pod = POD("correlation_matrix", rank=len(training) - 1).fit(snapshots)
    coefficients = pod.reduce(snapshots).T.astype(float)
    coefficients /= (size := coefficients[:, 0].std())
    del snapshots
    points, queries = (space.to_unit(run.params for run in group) for group in (training, held_out))

    def fields(predicted: np.ndarray) -> Iterator[np.ndarray]:
        for row in pod.expand(np.float32(size * predicted).T).T:
            scaled = np.zeros_like(centre)
            scaled[varying] = row
            values = centre + ranges * scaled
            values[:, 0] = values[:, 0].clip(min=0)
            values[:, 1:] *= values[:, :1] > 0
            yield values

    truths = [read_fields(run.file).values for run in held_out]
    predictions = _regressions(points, coefficients, queries, np.asarray(lengths))
    return {name: float(measure(fields(values), truths).by_run.mean()) for name, values in predictions}


def _regressions(points, coefficients, queries, lengths) -> Iterator[tuple[str, np.ndarray]]:
    warnings.simplefilter("ignore", ConvergenceWarning)
    start = ConstantKernel(0.3) * Matern(lengths, (1e-3, 1e2), nu=2.5) + WhiteKernel(1e-2, (1e-8, 1))
    tuned = GPR(start, normalizer=False, optimization_restart=0)
    tuned.fit(points, coefficients[:, :TUNING_MODES])
    kernels = {
        "GPR, its own fit": ConstantKernel(tuned.model.kernel_.k1.k1.constant_value, "fixed")
        * Matern(tuned.model.kernel_.k1.k2.length_scale, "fixed", nu=2.5)
        + WhiteKernel(tuned.model.kernel_.k2.noise_level, "fixed"),
        "GPR, our length scales": Matern(lengths, "fixed", nu=2.5) + WhiteKernel(1e-2, "fixed"),
    }
    for name, kernel in kernels.items():
        regressor = GPR(kernel, normalizer=False, optimization_restart=0)
        regressor.fit(points, coefficients)
        yield name, regressor.predict(queries)
    interpolant = RBF(kernel="thin_plate_spline", degree=1)
    interpolant.fit(points / lengths, coefficients)
    yield "RBF, our length scales", interpolant.predict(queries / lengths)
