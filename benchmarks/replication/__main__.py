"""Repeats the study of Jekel et al. (2022) on our solver's runs.

    python -m benchmarks.replication

Without a GPU it is reduced to the `impact-reduced` preset. With one it takes the default grid, the whole
range of q, and the study's widths and optimiser. It resumes.
"""

import numpy as np
import torch

from active_rmi import load_config
from active_rmi.learner.surrogates.generator.settings import GeneratorSettings
from benchmarks.replication.experiment import Experiment
from benchmarks.replication.figures import draw_curves, draw_density, draw_indicators
from benchmarks.results import save

PENALTIES = (0, 1e-4, 1e-3, 1e-2, 1e-1)  # in cm³·µs/g
SHOWN, RAMPED = 1e-2, 1e-1
INDICATORS = ("continuity", "mass", "momentum")


def experiment() -> Experiment:
    if torch.cuda.is_available():
        study = {"preset": "study", "penalty": 0, "epochs": 100, "passes": 1}
        return Experiment("128 × 64, on a GPU", "impact", (64, 256, 1024), study)
    settings = GeneratorSettings(**load_config("impact-reduced").learner.options["generator"]).model_dump()
    return Experiment("reduced: 64 × 32, q from 5 to 7", "impact-reduced", (16, 48, 128), settings)


def summary(result: dict) -> dict:
    runs, curve = result["runs"], [point["error"] for point in result["curve"]]
    return {
        "held_out_error": np.mean(runs["error"]),
        "worst_error": max(runs["error"]),
        "training_error": result["training_error"],
        "fall_over_the_last_tenth": 1 - curve[-1] / curve[-1 - len(curve) // 10],
        "violation": np.mean(runs["continuity"]),
        "correlations": {name: np.corrcoef(runs[name], runs["error"])[0, 1] for name in INDICATORS},
        "core_minutes": result["core_minutes"],
    }


def corners(study: Experiment, result: dict) -> dict:
    """The mean error of the quarter of the held-out runs nearest a corner, and of the rest."""
    points = study.store.config.space.to_unit(run.params for run in study.held_out)
    errors = np.array(result["runs"]["error"])[
        np.linalg.norm(np.minimum(points, 1 - points), axis=1).argsort()
    ]
    return {
        "nearest_a_corner": errors[: len(errors) // 4].mean(),
        "the_rest": errors[len(errors) // 4 :].mean(),
    }


def main() -> None:
    study = experiment()
    by_penalty = {penalty: study.generator(penalty=float(penalty)) for penalty in PENALTIES}
    others = {
        f"{RAMPED:g}, ramped": study.generator(penalty=RAMPED, ramp=1.0),
        "0, shared": study.generator(shared=True),
    }
    # Fewer runs get half the steps, which is still more epochs.
    shorter = {"steps": study.settings["steps"] // 2} if "steps" in study.settings else {}
    by_size = {size: summary(study.generator(size, **shorter)) for size in study.sizes[:-1]}
    by_size[study.sizes[-1]] = summary(by_penalty[0])
    ours = {size: study.default_surrogate(size) for size in (4, 8, *study.sizes)}
    record = {"scale": study.label, "settings": study.settings, "runs": study.sizes[-1]}
    record |= {f"penalty {name}": summary(result) for name, result in (by_penalty | others).items()}
    record |= {"corners": corners(study, by_penalty[0]), "generator_by_runs": by_size, "auto_by_runs": ours}
    save("replication", record)
    draw_curves(study, by_penalty, by_size, ours)
    draw_indicators(study, {penalty: by_penalty[penalty] for penalty in (0, SHOWN)})
    draw_density(study, by_penalty[0], (0, SHOWN))


if __name__ == "__main__":
    main()
