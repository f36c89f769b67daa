"""How busy the slots stay while the model retrains, beside libEnsemble: `python -m benchmarks.occupancy`.

Both drive the same learner and the same simulator, which sleeps for an uneven time and notes when it ran.
The surrogate is pod-gp, except in one case with the default, which trains a network here.
"""

import contextlib
import json
import os
import platform
import random
import shutil
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import active_rmi  # loads nothing until it is used, so each run imports only what a user's file would

SLOTS, RUNS, SECONDS = 8, 96, (2.0, 6.0)
FRAMES, ROWS, COLUMNS = 21, 32, 32
BOUNDS = {"a": [1.0, 2.0], "k": [1.0, 6.0], "c": [0.5, 1.5]}
LOG = "OCCUPANCY_LOG"


def simulate(params: dict[str, float], workdir: Path | None = None) -> dict[str, np.ndarray]:
    started = time.time()
    time.sleep(random.Random(repr([float(params[name]) for name in BOUNDS])).uniform(*SECONDS))
    axes = {"t": np.linspace(0, 1, FRAMES), "y": np.linspace(0, 1, ROWS), "x": np.linspace(0, 1, COLUMNS)}
    t, y, x = np.meshgrid(*axes.values(), indexing="ij")
    height = params["a"] * np.tanh(4 * np.sin(params["k"] * x + y - params["c"] * t))
    Path(os.environ[LOG], repr(started)).write_text(repr(time.time()))
    return axes | {"height": height}


def with_active_rmi(executor: str, surrogate: str = "pod-gp") -> "active_rmi.Campaign":
    parameters = {name: {"low": low, "high": high} for name, (low, high) in BOUNDS.items()}
    campaign = active_rmi.Campaign(
        "campaign",
        {"parameters": parameters, "simulator": {"function": f"{__file__}:simulate"}},
        surrogate=surrogate,
    )
    campaign.run(RUNS, workers=SLOTS, executor=executor)
    return campaign


def with_libensemble(ahead: int) -> "active_rmi.Campaign":
    """Results return one by one, the generator takes no worker, and `ahead` points wait in a queue."""
    from gest_api.vocs import VOCS
    from libensemble import Ensemble
    from libensemble.alloc_funcs.start_only_persistent import only_persistent_gens
    from libensemble.specs import AllocSpecs, ExitCriteria, GenSpecs, LibeSpecs, SimSpecs

    from active_rmi.workflows.generator import FieldGenerator

    os.environ["LIBE_PLATFORM"] = "generic_rocm"  # or it would look up the machine's domain name
    shapes = {"t": (FRAMES,), "y": (ROWS,), "x": (COLUMNS,), "height": (FRAMES, ROWS, COLUMNS)}
    vocs = VOCS(variables=BOUNDS, observables={name: (np.float32, shape) for name, shape in shapes.items()})
    generator = FieldGenerator(vocs, "campaign", surrogate="pod-gp")
    quiet = {"disable_resource_manager": True, "disable_log_files": True}
    Ensemble(
        libE_specs=LibeSpecs(nworkers=SLOTS, gen_on_manager=True, **quiet),
        gen_specs=GenSpecs(generator=generator, vocs=vocs, initial_batch_size=SLOTS + ahead),
        sim_specs=SimSpecs(simulator=simulate, vocs=vocs),
        alloc_specs=AllocSpecs(alloc_f=only_persistent_gens, user={"async_return": True}),
        exit_criteria=ExitCriteria(sim_max=RUNS),
    ).run()
    return generator.campaign


def measure(drive: Any, setting: Any) -> dict[str, float]:
    """`busy` is from the first simulation's start to the last one's, after which no slot can be refilled."""
    (log := Path(os.environ[LOG])).mkdir()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        began = time.time()
        campaign = drive(setting)
        whole = time.time() - began
        starts, ends = np.array([(float(f.name), float(f.read_text())) for f in log.iterdir()]).T
        shutil.rmtree(log)
        busy = (np.minimum(ends, starts.max()) - starts).sum() / (SLOTS * np.ptp(starts))
        chosen = [run.origin not in ("initial", "space-filling") for run in campaign.status().runs]
        return {
            "busy": round(busy, 4),
            "busy_with_start_up_and_drain": round((ends - starts).sum() / (SLOTS * whole), 4),
            "runs": len(starts),
            "runs_chosen_by_a_model": sum(chosen[: len(starts)]),
            "fits": len(campaign.store.load_model()["history"]),
            "load_average": round(os.getloadavg()[0], 1),
        }


def main() -> None:
    import torch  # noqa: F401  (or whichever came first would pay for the import)

    from benchmarks.results import save  # here, since workers load this file on its own

    # One place for every case, since libEnsemble's fork server keeps its first environment.
    os.environ[LOG] = str(Path(tempfile.mkdtemp(), "log"))
    ours = {executor: measure(with_active_rmi, executor) for executor in ("ray", "local")}
    ours["ray, auto"] = measure(partial(with_active_rmi, surrogate="auto"), "ray")
    theirs = {f"{ahead} ahead": measure(with_libensemble, ahead) for ahead in (0, SLOTS, 2 * SLOTS)}
    best = max(result["busy"] for result in theirs.values())
    report = {
        "machine": f"{platform.machine()}, {os.cpu_count()} cores",
        "slots": SLOTS,
        "seconds_per_run": SECONDS,
        "active-rmi": ours,
        "libEnsemble": theirs,
        "ratio_to_libensembles_best": {
            name: round(result["busy"] / best, 3) for name, result in ours.items()
        },
    }
    save("occupancy", report)
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    main()
