"""The published scale, with each command under a memory cap. Run it on an idle machine.

    python -m benchmarks.scale [large] [many] [volume] [mesh]

`large` and `many` need 45 GB of free disk, or their caches are not written.
The first time, their runs are simulated.
"""

import multiprocessing
import resource
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from active_rmi.data.threads import available_cores
from benchmarks.commands import cap, command, linked
from benchmarks.results import save
from benchmarks.runs import CACHE, runs

LARGE = str(Path(__file__).with_name("published-size.toml"))


def gigabytes(folder: Path) -> dict:
    kinds = {"runs": "*.h5", "cache": "*.npy"}
    return {
        kind: sum(file.stat().st_size for file in folder.rglob(name)) / 1e9 for kind, name in kinds.items()
    }


def one_frame(folder: Path) -> dict:
    """In a loaded model, beside the study's generator, whose weights do not affect its time."""
    import torch

    from active_rmi import Campaign
    from active_rmi.learner.surrogates.generator.network import Blueprint, Network
    from benchmarks.plain_generator import PlainGenerators
    from benchmarks.timing import median_seconds

    model, rng = Campaign.open(folder).model(), np.random.default_rng(0)
    network = Network(Blueprint(3, 3, 1024, 1024, 512, 32, False)).eval()
    plain, times = PlainGenerators.like(network).eval(), iter(model.data.layout.t[::-3])

    def point() -> dict:
        return model.data.space.from_unit(rng.random(3))

    with torch.no_grad():
        record = {
            "new_point": median_seconds(lambda: model.fields(point(), [3.5])),
            "new_point_and_time": median_seconds(lambda: model.fields(point(), [next(times)])),
            "generator": median_seconds(lambda: plain(torch.rand(1, 4))),
        }
        network.precision = torch.bfloat16
        record["generator_in_bfloat16"] = median_seconds(lambda: network(torch.rand(1, 4)))
    return record | {"peak_gb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9}


def one_history(folder: Path) -> float:
    from active_rmi import Campaign
    from benchmarks.timing import median_seconds

    model, rng = Campaign.open(folder).model(), np.random.default_rng(0)
    return median_seconds(lambda: model.fields(model.data.space.from_unit(rng.random(3))))


def in_a_process(work: Callable[[Path], object], folder: Path) -> object:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), cap) as process:
        return process.submit(work, folder).result()


def large(work: Path) -> dict:
    """32 runs of 1024 × 1024 × 51 frames."""
    source, held_out = (
        linked(work / "source", runs(LARGE, "pool", 32)[1]),
        runs(LARGE, "held-out", 4)[0].folder,
    )
    where, point = ("--dir", work / "campaign"), ("b=0.2", "q=7", "s=1")
    record = {
        "import": command("import", source, "--config", LARGE, *where, "--no-fit"),
        "fit_and_choose": command("suggest", 4, *where),
        "predict_a_frame": command("predict", *point, *where, "--times", 3.5, "-o", work / "frame.h5"),
        "predict_a_history": command("predict", *point, *where, "-o", work / "history.h5"),
        "predict_again": command("predict", *point, *where, "-o", work / "history.h5"),
        "evaluate": command("evaluate", "--held-out", held_out, *where, "--json"),
        "disk_gb": gigabytes(work / "campaign"),
    }
    return record | {"one_frame": in_a_process(one_frame, work / "campaign")}


def many(work: Path) -> dict:
    """1,626 runs of the default size."""
    pools = {"pool": 1024, "tuning-pool": 512, "extra": 90}
    source = linked(
        work / "source", [run for name, size in pools.items() for run in runs("impact", name, size)[1]]
    )
    where = "--dir", work / "campaign"
    return {
        "import": command("import", source, "--config", "impact", *where, "--no-fit"),
        "fit_and_choose": command("suggest", 4, *where),
        "predict_a_history": command("predict", "b=0.2", "q=7", "s=1", *where, "-o", work / "history.h5"),
        "predict_again": command("predict", "b=0.15", "q=17", "s=2", *where, "-o", work / "history.h5"),
        "evaluate": command(
            "evaluate", "--held-out", runs("impact", "held-out-64", 64)[0].folder, *where, "--json"
        ),
        "disk_gb": gigabytes(work / "campaign"),
        "a_history": in_a_process(one_history, work / "campaign"),
    }


def _synthetic(work: Path, function: str) -> dict:
    """A live campaign of 32 runs, of a simulator that costs next to nothing."""
    bounds = "".join(f"{name} = {{ low = 0, high = 1 }}\n" for name in "abc")
    own = Path(__file__).with_name("large_domains.py")
    (config := work / "c.toml").write_text(
        f"[parameters]\n{bounds}[simulator]\nfunction = '{own}:{function}'"
    )
    where, point, local = ("--dir", work / "campaign"), ("a=0.3", "b=0.6", "c=0.4"), ("--executor", "local")
    return {
        "loop": command("loop", "--budget", 32, "--config", config, *where, *local, "--sync"),
        "predict_a_frame": command("predict", *point, *where, "--times", 0.5, "-o", work / "frame.h5"),
        "predict_a_history": command("predict", *point, *where, "-o", work / "history.h5"),
        "evaluate": command("evaluate", "--held-out", 4, *where, *local, "--json"),
        "disk_gb": gigabytes(work / "campaign"),
    }


if __name__ == "__main__":
    parts = {"large": large, "many": many} | {
        name: partial(_synthetic, function=name) for name in ("volume", "mesh")
    }
    for part in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            save(f"scale-{part}", {"cores": available_cores()} | parts[part](Path(scratch)))
