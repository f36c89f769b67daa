"""The shock solver's speed and accuracy. Run as `python -m benchmarks.solver`."""

import argparse
import contextlib
import itertools
import os
import platform
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

# One core unless a measurement asks for more. The libraries read these as they load.
os.environ.update(NUMBA_NUM_THREADS="1", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import numpy as np

from active_rmi.simulators.hydro.solver import Solver
from active_rmi.simulators.hydro.verification import CASES
from active_rmi.simulators.impact import initial_state
from active_rmi.simulators.impact import verification as impact
from benchmarks.results import save
from benchmarks.timing import seconds

ROOT = Path(__file__).parents[1]
REPEATS = 7
END_TIME = 7.0
PYRO_CELLS, PYRO_STEPS = 256, 3


def best_seconds(*works: Callable[[], object], repeats: int = REPEATS) -> list[float]:
    """The best time of each, taken in turns so that a busy spell does not favour one."""
    return np.min([[seconds(work) for work in works] for _ in range(repeats)], axis=0).tolist()


def cells_with_material(solver: Solver) -> int:
    real = solver.particles["mass"] > 0
    row, column = (solver.particles[axis][real].astype(int) for axis in "yx")
    return len(np.unique(row * solver.mesh.columns + column))


def against_pyro() -> dict[str, float]:
    """Our time covers the whole call, set-up and output included; pyro's covers only its steps."""
    from pyro import Pyro

    solver = impact.start()
    cells = []
    while solver.time < END_TIME:
        cells.append(cells_with_material(solver))
        solver.step()

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):  # pyro writes where it runs
        gas = Pyro("compressible")
        inputs = {"mesh.nx": PYRO_CELLS, "mesh.ny": PYRO_CELLS, "sedov.r_init": 0.05}
        gas.initialize_problem("sedov", inputs_dict=inputs)
        gas.single_step()
        ours, theirs = best_seconds(impact.run, lambda: [gas.single_step() for _ in range(PYRO_STEPS)])

    rate, pyro_rate = sum(cells) / ours, PYRO_CELLS**2 * PYRO_STEPS / theirs
    return {
        "run_seconds": ours,
        "steps": solver.steps,
        "cells_with_material_at_start": cells[0],
        "cells_with_material_mean": float(np.mean(cells)),
        "cell_steps_per_second": rate,
        "pyro_cell_steps_per_second": pyro_rate,
        "ratio": rate / pyro_rate,
        "ratio_counting_only_initial_cells": cells[0] * solver.steps / ours / pyro_rate,
    }


def fresh_process() -> dict[str, float]:
    program = "from active_rmi.simulators.impact.verification import run; run()"
    with tempfile.TemporaryDirectory() as cache:

        def launch() -> None:
            subprocess.run(
                [sys.executable, "-c", program], check=True, env=os.environ | {"NUMBA_CACHE_DIR": cache}
            )

        return {"compiling_seconds": seconds(launch), "cached_seconds": best_seconds(launch, repeats=3)[0]}


def conservation() -> dict[str, float]:
    """The worst drifts over the corners of the parameter box."""
    corners = [
        dict(zip(impact.BOUNDS, ends, strict=True)) for ends in itertools.product(*impact.BOUNDS.values())
    ]
    drifts = [impact.output_drifts(impact.run(c)) | {"energy": impact.energy_drift(c)} for c in corners]
    return {name: max(drift[name] for drift in drifts) for name in drifts[0]}


def processor() -> str:
    with contextlib.suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor()


def measure() -> dict[str, Any]:
    steps = [1e-2, 1e-3, 1e-4, 1e-5]
    return {
        "hardware": {"processor": processor(), "cores": os.cpu_count(), "load_at_start": os.getloadavg()[0]},
        "speed": against_pyro(),
        "fresh_process": fresh_process(),
        "initial_state_seconds": best_seconds(lambda: initial_state(impact.TYPICAL), repeats=200)[0],
        "exact_values": {
            case: {name: found._asdict() | {"error": found.error} for name, found in compare().items()}
            for case, compare in CASES.items()
        },
        "drift": conservation(),
        "jet_length_cm": {cells: impact.final_jet_length(cells) for cells in (128, 256, 512, 1024)},
        "ripple_height_cm": {
            name: impact.ripple_height(0.005, strength=strength).tolist()
            for name, strength in (("with_strength", True), ("without", False))
        },
        "sensitivity": {"steps": steps} | {name: impact.sensitivity(name, steps) for name in impact.BOUNDS},
    }


def draw(path: Path) -> None:
    from matplotlib.figure import Figure

    fine = {"cells": 1024, "rows": 1024, "columns": 512, "copper": {"linear_viscosity": 0.3}}
    result = impact.run({"b": 0.22, "q": 7, "s": 1}, frames=15, **fine)
    figure = Figure(figsize=(12, 3.45), layout="constrained")
    panels = figure.subplots(1, 4, sharey=True)
    for panel, frame in zip(panels, (0, 3, 8, 14), strict=True):
        density = result["density"][frame]
        image = panel.imshow(
            density, origin="lower", extent=(-1.25, 3.25, 0, 9), cmap="magma", vmin=0, vmax=11
        )
        panel.set(title=f"t = {result['t'][frame]:g} µs", xlabel="x (cm)", xlim=(-1.25, 2.85), ylim=(0, 4))
    panels[0].set_ylabel("y (cm)")
    figure.colorbar(image, ax=panels, label="density (g/cm³)", shrink=0.85, pad=0.01)
    figure.savefig(path, dpi=110, pil_kwargs={"optimize": True})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--picture", action="store_true", help="draw docs/jets.png instead of measuring")
    if parser.parse_args().picture:
        draw(ROOT / "docs" / "jets.png")
        return
    save("solver", report := measure())
    print(report)


if __name__ == "__main__":
    main()
