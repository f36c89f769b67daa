"""The properties that every surrogate must have."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from active_rmi.config.schema import table_name
from active_rmi.data.arrays import read_arrays
from active_rmi.data.fields import Prediction
from active_rmi.data.space import Params
from active_rmi.learner import Learner
from active_rmi.learner.learner import UnsuitedError
from active_rmi.testing.harness import require, taught
from active_rmi.testing.problems import PROBLEMS, Problem, design

RUNS = design(10)
[POINT] = design(1, seed=1)
UNITS = {"u": 2.0**-140, "heat": 2.0**70}  # beyond float32, and exact, so that no rounding sways a fit


def check_surrogate(spec: str, **options: Any) -> list[str]:
    """Fit a surrogate on every kind of domain that it does not call `unsuited`.

    Its predictions must be well formed, reproduce its runs, and stay the same in another order of the runs,
    in other units, and when it is restored from its state.

    Args:
        spec: `file.py:name`, `module:name`, or a registered name.
        options: Its table of options.

    Returns:
        The names of the problems that it was checked on.
    """
    teach = partial(taught, kind="surrogate", spec=spec, options={table_name(spec): options})
    checked: list[str] = []
    for problem in PROBLEMS:
        learner = teach(problem, RUNS)
        try:
            prediction = learner.predict(POINT)
        except UnsuitedError:
            continue
        _check_form(problem, learner, prediction)
        _check_restored(problem, learner, teach(problem, RUNS), prediction)
        if not checked:  # these need two more fits, and do not depend on the domain
            _check_invariance(problem, teach, prediction)
        checked.append(problem.__name__)
    require(checked, "It suits none of the problems.")
    return checked


def _check_form(problem: Problem, learner: Learner, prediction: Prediction) -> None:
    truth, where = read_arrays(problem(POINT)).values, f"On the {problem.__name__} problem"
    held = ~np.isnan(truth)
    require(np.array_equal(np.isfinite(prediction.values), held), f"{where}, it has values in other cells.")
    require((prediction.std[held] > 0).all(), f"{where}, its std is not positive everywhere.")
    require(
        0 < prediction.estimated_error < np.inf, f"{where}, its estimated error is not a positive number."
    )
    require(len(learner.ask(2)) == 2 and learner.assess(), f"{where}, it chooses no points.")
    repeated = learner.predict(RUNS[3])
    miss = np.abs(repeated.values - read_arrays(problem(RUNS[3])).values)
    require((miss <= repeated.std)[held].all(), f"{where}, a run is not reproduced within its std.")


def _check_restored(problem: Problem, learner: Learner, fresh: Learner, prediction: Prediction) -> None:
    fresh.context = learner.context  # with its files
    fresh.restore(json.loads(json.dumps(learner.state)))
    complaint = f"On the {problem.__name__} problem, it predicts otherwise once restored from its state."
    _require_same(fresh.predict(POINT), prediction, 1, complaint)


def _check_invariance(
    problem: Problem, teach: Callable[[Problem, list[Params]], Learner], prediction: Prediction
) -> None:
    complaint = "It depends on the order of the runs, or on random numbers that are not from `self.rng`."
    _require_same(teach(problem, RUNS[::-1]).predict(POINT), prediction, 1, complaint)

    def converted(params: Params) -> dict[str, Any]:
        return {
            name: array * UNITS[name] if name in UNITS else array for name, array in problem(params).items()
        }

    factors = [UNITS[name.partition("_")[0]] for name in prediction.layout.names]
    _require_same(
        teach(converted, RUNS).predict(POINT), prediction, factors, "It depends on the fields' units."
    )


def _require_same(found: Prediction, expected: Prediction, factors: Any, complaint: str) -> None:
    scale, shape = np.reshape(factors, (-1, 1)), expected.flat.shape
    for got, wanted in ((found.values, expected.values), (found.std, expected.std)):
        same = np.allclose(got.reshape(shape) / scale, wanted.reshape(shape), 1e-3, 1e-5, equal_nan=True)
        require(same, complaint)
    require(np.isclose(found.estimated_error, expected.estimated_error, rtol=1e-2, atol=0), complaint)
