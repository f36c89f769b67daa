"""What is measured of one seed on one problem."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from active_rmi.analysis.optimize.search import Search, distinct
from active_rmi.analysis.quantities.estimator import Estimator
from active_rmi.data.quantity import Quantity, reads
from active_rmi.data.sample import Sample
from active_rmi.learner import Learner
from active_rmi.learner.learner import UnsuitedError
from active_rmi.learner.scoring import evaluate, measure
from benchmarks.campaigns import cached, in_rounds, learner_of, tell
from benchmarks.smithers import ezyrb_predictions
from benchmarks.trust.problems import LARGE, Problem, problem

SIZES, STOPS = (12, 24, 48), (12, 16, 24, 32, 48)
GASES, GAS_SIZES = ("shock-bubble", "blast-wave"), (16, 32)  # for benchmarks.gas
FIXED_TESTS, LARGE_TESTS, RIVAL_TESTS, RIVAL_RUNS, RIVAL_SEEDS = 100, 48, 16, 24, 2
TOLERANCES = (1.2, 1.7, 2.5)
TUNING_SEEDS = 100  # and beyond: these get other held-out runs


@reads(frames=[-1])
def final_size(fields) -> float:
    return float(np.sqrt(np.square(fields.flat[-1, 0], dtype=float).mean()))


QUANTITY = Quantity("final size", final_size)


def campaign(name: str, seed: int) -> dict:
    """By the number of runs."""
    case = problem(name, seed >= TUNING_SEEDS)
    learner, record = learner_of(case.config, seed=seed), {}
    for runs, tests, seconds in _grown(learner, case, seed):
        if name in GASES and len(runs) in GAS_SIZES:
            errors = _errors(learner.model(), tests)
            record[len(runs)] = {"mean_error": errors.mean(), "worst_error": errors.max(), "seconds": seconds}
        if len(runs) in SIZES:
            row = record[len(runs)] = _scores(learner, tests[:LARGE_TESTS] if name in LARGE else tests)
            if name not in LARGE and len(runs) < SIZES[-1]:
                row |= _quantity_scores(learner, case, tests)
            if len(runs) == RIVAL_RUNS and seed < RIVAL_SEEDS:
                row["rivals"] = _rivals(learner, case, runs, tests[:RIVAL_TESTS] if name in LARGE else tests)
    return record | {"points": [run.params for run in runs]}


def stop(name: str, seed: int) -> dict:
    """A campaign in rounds of four, whose tolerance is near what the first seeds had reached at 24 runs."""
    case = problem(name, seed >= TUNING_SEEDS)
    reached = np.mean([cached(campaign, name, first)["24"]["mean_error"] for first in range(RIVAL_SEEDS)])
    learner, tolerance = learner_of(case.config, seed=seed), reached * TOLERANCES[seed % len(TOLERANCES)]
    for runs, _ in in_rounds(learner, case.config, case.simulate, range(8, SIZES[-1] + 1, 4), tolerance):
        if (assessment := learner.assess()).meets(tolerance):
            errors = _errors(learner.model(), case.runs)
            record = {"runs": len(runs), "tolerance": tolerance, "mean_error": errors.mean()}
            return record | _beside_hidden(errors, assessment)
    return {}


def _grown(learner: Learner, case: Problem, seed: int) -> Iterator[tuple[list[Sample], list[Sample], float]]:
    """A fixed set is drawn from at random, as if its runs had been imported."""
    if case.simulate:
        for runs, seconds in in_rounds(learner, case.config, case.simulate, STOPS):
            yield runs, case.runs, seconds
        return
    order = [case.runs[run] for run in np.random.default_rng(seed).permutation(len(case.runs))]
    for size in SIZES:
        tell(learner, case.config, order[:size])
        yield order[:size], order[SIZES[-1] :][:FIXED_TESTS], 0.0


def _scores(learner: Learner, tests: list[Sample]) -> dict:
    assessment, scores = learner.assess(), evaluate(learner.model(), tests)
    names = (
        "model",
        "mean_error",
        "worst_error",
        "coverage",
        "frame_coverage",
        "interface_coverage",
        "explained",
    )
    return (
        {name: getattr(scores, name) for name in names}
        | _beside_hidden(np.array([run["error"] for run in scores.runs]), assessment)
        | {
            "correlations": scores.correlations,
            "estimate": assessment.space_error,
            "bound": assessment.error_bound,
            "explained_estimate": assessment.explained,
            "penalty": learner.state["surrogate"]["members"].get("neural-field", {}).get("penalty"),
        }
    )


def _beside_hidden(errors: np.ndarray, assessment) -> dict:
    """The mean error without the worst points, as many as were said to be able to hide something."""
    return {"outside_hidden": np.sort(errors)[: round(len(errors) * (1 - assessment.hidden_share))].mean()}


def _quantity_scores(learner: Learner, case: Problem, tests: list[Sample]) -> dict:
    """The coverage of a quantity's intervals at random points, and at those that `optimize` would confirm."""
    model, tests = learner.model(), tests[:64]
    estimator, space = Estimator(model, QUANTITY), model.data.space

    def covered(runs: list[Sample], values: np.ndarray, half_widths: np.ndarray) -> list[bool]:
        return (
            np.abs([QUANTITY.of_run(run, model.data.layout) for run in runs] - values) <= half_widths
        ).tolist()

    record = {
        "quantity_coverage": np.mean(
            covered(tests, *estimator.predict(space.to_unit(t.params for t in tests)))
        )
    }
    if case.simulate:
        search = Search(estimator, maximize=bool(learner.settings.seed % 2), exploring=False)
        found = search.run(np.random.default_rng(0), model.data.points[:0])
        vacant = np.flatnonzero(
            np.abs(found.points[:, None] - model.data.points).max(axis=2).min(axis=1) > 1e-9
        )
        picks = vacant[distinct(found.points[vacant], 3)]
        runs = [case.simulate(space.from_unit(point)) for point in found.points[picks]]
        record["picks"] = covered(runs, found.values[picks], found.picked_half_widths[picks])
    return record


def _errors(model, tests: list[Sample]) -> np.ndarray:
    return measure(model.data, model.means([test.params for test in tests]), tests).by_run


def _rivals(learner: Learner, case: Problem, runs: list[Sample], tests: list[Sample]) -> dict:
    """Each single model on the same runs. EZyRB has the best of its regressors, in hindsight."""
    data, errors = learner.model().data, {"auto": _errors(learner.model(), tests).mean()}
    for surrogate in ("pod-gp", "local-gp", "neural-field"):
        with suppress(UnsuitedError):
            errors[surrogate] = _errors(
                learner_of(case.config, runs, surrogate=surrogate).model(), tests
            ).mean()
    values = np.array([data.fields(run).flat for run in data.samples], dtype=float)
    if np.ptp(values, axis=0).any():
        guesses = ezyrb_predictions(data.points, values, data.space.to_unit(test.params for test in tests))
        errors["ezyrb"] = min(measure(data, predicted, tests).by_run.mean() for _, predicted in guesses)
    return errors
