"""How accurate a model is over the whole space, and what its mean error is confidently below."""

import numpy as np
from scipy.stats import qmc, t

from active_rmi.data.assessment import Assessment
from active_rmi.learner.failures import LIKELY_FAILURE
from active_rmi.learner.model import Model

PROBES = 32
CONFIDENCE = 0.95
FEWEST_RUNS_FOR_A_BOUND = 8


def assess(model: Model, seed: int) -> Assessment:
    """Runs are not a fair sample of the space, so their errors are carried over to evenly spread probes."""
    validation, space = model.validation, model.data.space
    probes = space.snap(qmc.Sobol(space.dimension, rng=[seed, 1]).random(PROBES))
    safe = model.failures.chance(probes) < LIKELY_FAILURE
    estimates = np.array([model.estimated_error(probe) for probe in (probes[safe] if safe.any() else probes)])
    mean, runs = float(estimates.mean()), len(validation.errors)
    bound = None
    if runs >= FEWEST_RUNS_FOR_A_BOUND:
        # Evenly spread probes do better than random ones: about as well as four times as many.
        variance = validation.error_model.scatter**2 / runs + (estimates / mean).var() / (4 * len(estimates))
        bound = mean * float(np.exp(t.ppf(CONFIDENCE, runs - 2) * np.sqrt(variance)))
    error = float(validation.errors.mean())
    return Assessment(
        len(model.data), model.surrogate.name, error, mean, bound, validation.error_model.weights
    )
