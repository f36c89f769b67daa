"""Inverts frames of impact runs that the model has not seen, and counts how often the ranges hold the truth.

    python -m benchmarks.invert [SET CASES]

Each case is a fresh simulation at a held-out point, seen once at a random time from 1 to 7 µs. Two such times
in three fall between the campaign's frames. All three parameters, the time and the noise are unknown.
"""

import sys
import time
from pathlib import Path

import numpy as np

from active_rmi import load_config
from active_rmi.analysis.invert.problem import Problem
from active_rmi.analysis.invert.verdict import solve
from active_rmi.data.observation import observe
from active_rmi.simulators.impact import simulate
from benchmarks.quantities import trained
from benchmarks.results import save
from benchmarks.runs import design

RUNS, FRAMES = 32, 151
VIEWS = {  # the fields, the share of the rows that is seen, and the noise as a share of each field's range
    "whole": (("density", "velocity_x", "velocity_y"), 1.0, 0.0),
    "masked": (("density",), 0.3, 0.05),
}


def main(name: str = "held-out", cases: int = 32) -> None:
    config, model, rng = load_config("impact"), trained(RUNS, 0), np.random.default_rng(0)
    layout, rows = model.data.layout, {view: [] for view in VIEWS}
    height = layout.domain.shape[0]
    for case, point in enumerate(design(config, name, cases)):
        params, frame = config.space.from_unit(point), rng.integers(FRAMES // 7, FRAMES)
        output, view = simulate(params, Path(), frames=FRAMES), list(VIEWS)[case % len(VIEWS)]
        fields, share, noise = VIEWS[view]
        count = round(share * height)
        seen = np.isin(np.arange(height), rng.integers(height - count + 1) + np.arange(count))
        arrays = {
            field: np.where(seen[:, None], rng.normal(output[field][frame], noise * span), np.nan)
            for field, span in zip(layout.names, model.data.ranges, strict=True)
            if field in fields
        }
        started = time.process_time()
        result = solve(Problem(model, observe(arrays, layout), {}, None), {})
        truth, best = np.array([*params.values(), output["t"][frame]]), result.answers[0]
        ranges = np.array([[*answer.ranges.values(), answer.time_range] for answer in result.answers])
        held = (ranges[..., 0] <= truth) & (truth <= ranges[..., 1])
        rows[view].append(
            {
                "explained": result.explained,
                "with_rivals": len(result.answers) > 1,
                "coverage": held[held.sum(axis=1).argmax()],
                "error": np.abs([*best.params.values(), best.time] - truth),
                "half_width": np.ptp(ranges[0], axis=1) / 2,
                "core_seconds": time.process_time() - started,
            }
        )
        print(
            view, truth.round(3), *(np.round(1.0 * value, 4) for value in rows[view][-1].values()), flush=True
        )
        if name == "held-out":
            save("invert", {view: _summary(done) for view, done in rows.items() if done})


def _summary(rows: list[dict]) -> dict:
    """Lists are for b, q, s and the time."""
    shares = ("explained", "with_rivals", "coverage")
    return {"cases": len(rows)} | {
        key: (np.mean if key in shares else np.median)([row[key] for row in rows], axis=0).tolist()
        for key in rows[0]
    }


if __name__ == "__main__":
    main(*sys.argv[1:2], *map(int, sys.argv[2:]))
