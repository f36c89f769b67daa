"""Does the error estimate hold? The suite's campaigns, with the defaults, against held-out runs.

    COPPER_FLYER=runs.npz python -m benchmarks.trust [SEEDS [SEEDS OF THE LARGE PROBLEMS]]

That file has Los Alamos's runs of a copper flyer (github.com/lanl/impala, data/Cu/Cu-Flyer, BSD-3) as
`parameters`, `t` and `velocity`. Without it that problem is left out. It takes one core, and several copies
share the work. Measurements are kept in .cache/campaigns/ so that it resumes: delete that after a change.
"""

import os
import sys
from statistics import geometric_mean

import numpy as np

from benchmarks.campaigns import cached
from benchmarks.results import save
from benchmarks.trust.problems import ANALYTIC, HIDDEN, NAMES, SLOW, TUNED
from benchmarks.trust.trials import SIZES, campaign, stop

STOPPED = {*ANALYTIC, *HIDDEN, "impact"} - set(SLOW)


def holds(name: str, row: dict, limit: float | None) -> bool:
    """Of a hidden feature, nothing is claimed within the share of the space that was said to be open."""
    return limit is None or row["outside_hidden" if name in HIDDEN else "mean_error"] <= limit


def summary(name: str, campaigns: list[dict], stops: list[dict]) -> dict:
    rows = [own[str(size)] for own in campaigns for size in SIZES]
    later = [own[str(size)] for own in campaigns for size in SIZES[1:]]
    frames = np.array([row["frame_coverage"] for row in rows], dtype=float)
    rivals = [row["rivals"] for row in rows if "rivals" in row]
    means = {
        key: geometric_mean(row[key] for row in rivals)
        for key in rivals[0]
        if all(row.get(key) for row in rivals)
    }
    stops = [row for row in stops if row]

    def mean(key: str) -> float | None:
        values = np.hstack([row[key] for row in rows if row.get(key) is not None] or [[]])
        return float(values.mean()) if len(values) else None

    return {
        "tuned": name in TUNED.split(),
        "seeds": len(campaigns),
        "error": [geometric_mean(own[str(size)]["mean_error"] for own in campaigns) for size in SIZES],
        "bound_holds": [
            sum(holds(name, own[str(n)], own[str(n)]["bound"]) for own in campaigns) for n in SIZES
        ],
        "no_bound": sum(row["bound"] is None for row in rows),
        "bound_sizes": sorted(row["bound"] / row["mean_error"] for row in later if row["bound"]),
        "stops": len(stops),
        "true_stops": sum(holds(name, row, row["tolerance"]) for row in stops),
        "coverage": mean("coverage"),
        "least_frame_coverage": float(np.nanmean(frames[:, ~np.isnan(frames).all(axis=0)], axis=0).min()),
        "front_coverage": mean("interface_coverage"),
        "correlation": float(np.median([row["correlations"]["estimated_error"] or 0 for row in rows])),
        "quantity_coverage": mean("quantity_coverage"),
        "pick_coverage": mean("picks"),
        "rivals": means,
        "beside_best": means["auto"] / min(error for key, error in means.items() if key != "auto"),
    }


def overall(problems: list[dict]) -> dict:
    def total(key: str) -> int:
        return int(np.hstack([row[key] for row in problems]).sum())

    return {
        "bounds": len(SIZES) * total("seeds") - total("no_bound"),
        "bounds_that_hold": total("bound_holds") - total("no_bound"),
        "bound_size": float(np.median(np.hstack([row["bound_sizes"] for row in problems]))),
        "stops": total("stops"),
        "true_stops": total("true_stops"),
        "correlation": float(np.median([row["correlation"] for row in problems])),
    } | {
        key: float(np.mean([row[key] for row in problems if row[key] is not None]))
        for key in ("coverage", "quantity_coverage", "pick_coverage")
    }


def main(seeds: int = 10, slow_seeds: int = 10) -> None:
    record = {}
    for name in (name for name in NAMES if name != "flyer" or "COPPER_FLYER" in os.environ):
        own = range(slow_seeds if name in SLOW else seeds)
        campaigns = [found for seed in own if (found := cached(campaign, name, seed))]
        record[name] = summary(name, campaigns, [cached(stop, name, seed) for seed in own if name in STOPPED])
    plain = [row for name, row in record.items() if name not in HIDDEN]
    halves = {
        "all": plain,
        "tuned": [r for r in plain if r["tuned"]],
        "not tuned": [r for r in plain if not r["tuned"]],
    }
    totals = {name: overall(rows) for name, rows in halves.items()}
    for row in record.values():
        row["bound_size"] = float(np.median(row.pop("bound_sizes")))
    save("trust", totals | record)
    print(*(totals | record).items(), sep="\n")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
