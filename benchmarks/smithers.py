"""SISSA mathLab's four finite-element sets (the `smithers` package, MIT), beside EZyRB at its best settings.

    python -m benchmarks.smithers [tuning]

Each set is imported from a table of files, on its own mesh. The first half of its runs served for tuning, and
figures are reported on the second. EZyRB gets the best of its regressors in hindsight, for each draw.
"""

import sys
import tempfile
import warnings
from collections.abc import Iterator
from importlib.metadata import distribution
from pathlib import Path
from statistics import geometric_mean

import numpy as np

from active_rmi import Campaign
from active_rmi.data.arrays import read_arrays
from active_rmi.data.sample import Sample
from active_rmi.learner.scoring import measure
from benchmarks.results import save

SETS = ("navier_stokes", "graetz", "unsteady_heat", "elastic_block")
SIZES, DRAWS, HELD_OUT = (10, 40), 5, 60
RBF_KERNELS = {
    "linear": 0,
    "thin_plate_spline": 1,
    "cubic": 1,
    "quintic": 2,
}  # with their polynomial's degree


def load(name: str) -> tuple[np.ndarray, list[dict]]:
    """Each run's parameters, and its arrays as a simulator would return them."""
    folder = Path(distribution("smithers").locate_file(f"smithers/dataset/datasets/{name}"))
    params, snapshots, coords, cells = (
        np.load(folder / f"{file}.npy") for file in ("params", "snapshots", "coords", "triangles")
    )
    mesh = {"points": coords if coords.shape[1] == 2 else coords.T, "cells": cells}
    if name == "graetz":
        moved = np.load(folder / "points.npy").reshape(len(params), 2, -1)
        return params, [mesh | {"points": xy.T, "u": u} for xy, u in zip(moved, snapshots, strict=True)]
    if name == "unsteady_heat":
        return params, [mesh | {"t": np.arange(len(u)), "u": u} for u in snapshots]
    fields = ("vx", "vy", "p") if name == "navier_stokes" else ("u1", "u2")
    return params, [mesh | dict(zip(fields, np.split(u, len(fields)), strict=True)) for u in snapshots]


def imported(folder: Path, params: np.ndarray, runs: list[dict], chosen: np.ndarray) -> Campaign:
    names = [f"p{index}" for index in range(params.shape[1])]
    rows = [",".join([*names, "folder"])]
    for index in chosen:
        np.savez(folder / f"{index}.npz", **runs[index])
        rows.append(",".join([*map(repr, params[index].tolist()), f"{index}.npz"]))
    (folder / "runs.csv").write_text("\n".join(rows))
    bounds = {n: {"low": c.min(), "high": c.max()} for n, c in zip(names, params.T, strict=True)}
    campaign = Campaign(folder / "campaign", {"parameters": bounds})
    campaign.import_runs(folder / "runs.csv")
    return campaign


def ezyrb_predictions(points: np.ndarray, values: np.ndarray, queries: np.ndarray) -> Iterator[tuple]:
    """By each regressor, on all the modes of centred snapshots whose fields are scaled by their ranges."""
    from ezyrb import GPR, POD, RBF
    from sklearn.gaussian_process import kernels

    centre, ranges = values.mean(axis=0), np.ptp(values, axis=(0, 1, 3))[:, None]
    snapshots = ((values - centre) / ranges).reshape(len(values), -1).T
    pod = POD("svd", rank=len(values) - 1).fit(snapshots)
    coefficients = pod.reduce(snapshots).T
    size, lengths = coefficients[:, 0].std(), np.ones(points.shape[1])
    regressors = {f"RBF {k}": RBF(kernel=k, degree=degree) for k, degree in RBF_KERNELS.items()}
    for kind in ("gaussian", "multiquadric", "inverse_multiquadric"):
        regressors |= {f"RBF {kind} {e}": RBF(kernel=kind, epsilon=e) for e in (0.1, 0.3, 1, 3, 10)}
    shapes = {"Gaussian": kernels.RBF(lengths)} | {
        f"Matérn {nu}": kernels.Matern(lengths, nu=nu) for nu in (1.5, 2.5)
    }
    for name, shape in shapes.items():
        kernel = kernels.ConstantKernel() * shape + kernels.WhiteKernel(1e-6, (1e-14, 1))
        regressors[f"GPR {name}"] = GPR(kernel, normalizer=False, optimization_restart=3)
    for name, regressor in regressors.items():
        try:
            with warnings.catch_warnings(action="ignore"):
                regressor.fit(points, coefficients / size)
                predicted = pod.expand(size * regressor.predict(queries).T).T
        except (ValueError, np.linalg.LinAlgError):  # too few runs for its polynomial, or singular
            continue
        yield name, centre + ranges * predicted.reshape(-1, *centre.shape)


def compared(params: np.ndarray, runs: list[dict], training: np.ndarray, tests: np.ndarray) -> dict:
    with tempfile.TemporaryDirectory() as folder:
        model = imported(Path(folder), params, runs, training).model()
        data = model.data
        held_out = [
            Sample.of(dict(zip(data.space.names, params[i], strict=True)), read_arrays(runs[i]))
            for i in tests
        ]
        points = [sample.params for sample in held_out]
        values = np.array([data.fields(sample).flat for sample in data.samples], dtype=float)
        peers = {
            name: measure(data, predicted, held_out).by_run.mean()
            for name, predicted in ezyrb_predictions(data.points, values, data.space.to_unit(points))
        }
        best = min(peers, key=peers.get)
        return {
            "ours": measure(data, model.means(points), held_out).by_run.mean(),
            "ezyrb": peers[best],
            "best": best,
        }


def benchmark(tuning: bool) -> dict:
    results = {}
    for name in SETS:
        params, runs = load(name)
        half = np.array_split(np.random.default_rng(0).permutation(len(runs)), 2)[not tuning]
        for size in SIZES:
            orders = (np.random.default_rng(draw).permutation(half) for draw in range(DRAWS))
            rows = [compared(params, runs, order[:size], order[size:][:HELD_OUT]) for order in orders]
            means = {who: geometric_mean(row[who] for row in rows) for who in ("ours", "ezyrb")}
            results[f"{name} {size}"] = means | {"ratio": means["ours"] / means["ezyrb"], "draws": rows}
            print(
                name,
                size,
                {key: f"{value:.3g}" for key, value in means.items()},
                [row["best"] for row in rows],
                flush=True,
            )
    return results


if __name__ == "__main__":
    np.random.seed(0)  # noqa: NPY002  (scikit-learn's restarts draw from it)
    results = benchmark(tuning := "tuning" in sys.argv)
    if not tuning:
        save("smithers", results)
