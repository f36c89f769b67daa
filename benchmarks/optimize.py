"""How soon `optimize` comes within 2% of the shortest jets of 512 Sobol runs, beside plain BoTorch.

    python -m benchmarks.optimize

Both start from the same eight runs, and stop at the target or at 40 runs in all. Measurements are kept in
.cache/optimize/ so that it resumes: delete that folder after a change.
"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from active_rmi import Campaign, load_config, optimize
from active_rmi.config import override
from active_rmi.data.arrays import read_arrays
from active_rmi.data.run import Run
from active_rmi.io.atomic import read_json, write_json
from active_rmi.io.runfile import read_fields
from active_rmi.simulators.impact import simulate
from active_rmi.simulators.impact.quantities import jet_length
from benchmarks.results import save
from benchmarks.runs import CACHE, runs

SEEDS, BUDGET, ROUND, MARGIN = 10, 40, 8, 1.02
FOLDER = CACHE / "optimize"
CONFIG = override(load_config("impact"), learner={"round_size": ROUND})


def length(run: Run) -> float:
    return jet_length(read_fields(run.file, np.array([50])))


def ours(seed: int, target: float) -> list[float]:
    campaign = Campaign(FOLDER / f"campaign-{seed}", CONFIG, seed=seed)
    for budget in range(2 * ROUND, BUDGET + 1, ROUND):
        if optimize(campaign, budget=budget, workers=1, executor="local", sync=True).best.simulated <= target:
            break
    return [length(run) for run in campaign.store.runs()]


def plain(seed: int, target: float, short_lengths: bool) -> list[float]:
    """One point at a time, refitted after each. With `short_lengths`, the kernel can resolve q."""
    import torch
    from botorch.acquisition import LogExpectedImprovement
    from botorch.fit import fit_gpytorch_mll
    from botorch.models import SingleTaskGP
    from botorch.optim import optimize_acqf
    from gpytorch.constraints import Interval
    from gpytorch.kernels import MaternKernel, ScaleKernel
    from gpytorch.mlls import ExactMarginalLogLikelihood
    from gpytorch.priors import LogNormalPrior

    torch.manual_seed(seed)
    space, first = CONFIG.space, Campaign.open(FOLDER / f"campaign-{seed}").store.runs()[:ROUND]
    points, values = torch.tensor(space.to_unit(run.params for run in first)), [length(run) for run in first]
    while len(values) < BUDGET and min(values) > target:
        lengths = {"lengthscale_constraint": Interval(0.004, 50), "lengthscale_prior": LogNormalPrior(0, 1.5)}
        kernel = ScaleKernel(MaternKernel(ard_num_dims=3, **lengths)) if short_lengths else None
        if kernel:
            kernel.base_kernel.lengthscale = 0.2
        gp = SingleTaskGP(points, points.new_tensor(values)[:, None], covar_module=kernel)
        fit_gpytorch_mll(ExactMarginalLogLikelihood(gp.likelihood, gp))
        gain = LogExpectedImprovement(gp, min(values), maximize=False)
        point, _ = optimize_acqf(gain, points.new_tensor([[0] * 3, [1] * 3]), 1, 8, raw_samples=1024)
        points = torch.cat([points, point])
        values.append(jet_length(read_arrays(simulate(space.from_unit(point[0].tolist()), Path()))))
    return values


def measured(name: str, measure: Callable[[], list[float]]) -> list[float]:
    file = FOLDER / f"{name}.json"
    if not file.exists():
        write_json(file, measure())
        print(name, len(read_json(file)), min(read_json(file)), flush=True)
    return read_json(file)


def main() -> None:
    sys.modules["pyro"] = None  # GPyTorch's likelihoods would take pyro-hydro for Pyro
    FOLDER.mkdir(exist_ok=True)
    sobol = measured("sobol", lambda: [length(run) for run in runs("impact", "pool", 512)[1]])
    target = MARGIN * min(sobol)
    record = {"best_sobol": min(sobol), "sobol_within_target": sum(value <= target for value in sobol)}
    methods = {
        "optimize": ours,
        "botorch_short_lengths": partial(plain, short_lengths=True),
        "botorch_defaults": partial(plain, short_lengths=False),
    }
    for name, method in methods.items():
        histories = [measured(f"{name}-{seed}", partial(method, seed, target)) for seed in range(SEEDS)]
        needed = [next((i + 1 for i, v in enumerate(values) if v <= target), None) for values in histories]
        best = [min(values) for values in histories]
        record[name] = {"met": SEEDS - needed.count(None), "runs_needed": needed, "best": best}
        save("optimize", record)


if __name__ == "__main__":
    main()
