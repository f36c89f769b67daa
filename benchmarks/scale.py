"""The published scale, with each command under a memory cap. Run it on an idle machine.

    python -m benchmarks.scale [large] [many] [shapes] [volume] [mesh]

`large` and `volume` need 12 GB of disk. The first time, its runs and those of `many` are simulated.
"""

import multiprocessing
import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from active_rmi.data.threads import available_cores
from benchmarks.commands import cap, command, linked
from benchmarks.results import save
from benchmarks.runs import CACHE, runs

LARGE = str(Path(__file__).with_name("published-size.toml"))
TEN_PARAMETERS = {
    "impact_speed": (0.18, 0.22),
    "target_thickness": (0.45, 0.55),
    "free_face_amplitude": (0.08, 0.12),
    "free_face_waves": (9, 11),
    "yield_strength": (0.001, 0.0015),
    "tensile_limit": (0.02, 0.04),
}


def gigabytes(folder: Path) -> float:
    return sum(file.stat().st_size for file in folder.rglob("*.h5")) / 1e9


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
        "evaluate": command("evaluate", "--held-out", held_out, *where, "--json"),
        "disk_gb": gigabytes(work / "campaign"),
    }
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), cap) as process:
        return record | {"one_frame": process.submit(one_frame, work / "campaign").result()}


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
        "choose_again": command("suggest", 4, *where),
        "predict_a_history": command("predict", "b=0.2", "q=7", "s=1", *where, "-o", work / "history.h5"),
        "evaluate": command(
            "evaluate", "--held-out", runs("impact", "held-out-64", 64)[0].folder, *where, "--json"
        ),
        "disk_gb": gigabytes(work / "campaign"),
    }


def shapes(work: Path) -> dict:
    """Live campaigns of 32 runs with ten parameters, one field and eight."""
    bounds = "".join(
        f"{name} = {{ low = {low}, high = {high} }}\n" for name, (low, high) in TEN_PARAMETERS.items()
    )
    own = Path(__file__).with_name("variations.py")
    tables = {
        "ten_parameters": f"[parameters]\n{bounds}lucite_density = {{ low = 1, high = 1.4 }}\n[simulator]\n"
        f"function = '{own}:with_any_filling'\ninitial_state = '{own}:start_with_any_filling'\n"
        "options = { window_right = 3.75 }",
        "one_field": "[output]\nfields = ['density']",
        "eight_fields": f"[simulator]\nfunction = '{own}:with_eight_fields'",
    }
    record = {}
    for name, table in tables.items():
        (config := work / f"{name}.toml").write_text(f"extends = 'impact'\n{table}\n")
        where = "--dir", work / name, "--executor", "local"
        record[name] = {
            "loop": command("loop", "--budget", 32, "--config", config, *where),
            "evaluate": command("evaluate", "--held-out", 16, *where, "--json"),
        }
    return record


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
    parts = {
        "large": large,
        "many": many,
        "shapes": shapes,
    } | {name: partial(_synthetic, function=name) for name in ("volume", "mesh")}
    for part in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            save(f"scale-{part}", {"cores": available_cores()} | parts[part](Path(scratch)))
