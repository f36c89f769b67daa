"""How accurate a model is over the whole space, and what its mean error is confidently below."""

import numpy as np
from scipy.stats import t

from active_rmi.data.assessment import Assessment
from active_rmi.learner.model import Model
from active_rmi.learner.uncertainty.failures import LIKELY_FAILURE

SPREAD_POINTS, PROBES = 128, 16
# Leaving a run out is not quite like meeting a new point, and more runs do not average that away.
UNSEEN_BIAS = 0.03
CONFIDENCE = 0.95
FEWEST_RUNS_FOR_A_BOUND = 8


def assess(model: Model, seed: int) -> Assessment:
    """Runs are not a fair sample of the space, so their errors are carried over to evenly spread probes."""
    validation, space = model.validation, model.data.space
    points = space.sobol(SPREAD_POINTS, [seed, 1])
    safe = model.failures.chance(points) < LIKELY_FAILURE
    points = points[safe] if safe.any() else points
    # The GP's variance is cheap, and stands for the points that get no whole prediction.
    std = np.sqrt(model.surrogate.belief(points).variance()) + 1e-150
    estimates = np.array([model.estimated_error(probe) for probe in points[:PROBES]])
    scale = estimates.mean() / std[:PROBES].mean()
    mean, runs = float(scale * std.mean()), len(validation.errors)
    bound = None
    if runs >= FEWEST_RUNS_FOR_A_BOUND:
        of_probes = (estimates / (scale * std[:PROBES])).var() / len(estimates)
        variance = validation.error_model.scatter**2 / runs + of_probes + UNSEEN_BIAS**2
        bound = mean * float(np.exp(t.ppf(CONFIDENCE, runs - 2) * np.sqrt(variance)))
    error = float(validation.errors.mean())
    return Assessment(
        len(model.data), model.surrogate.name, error, mean, bound, validation.error_model.weights
    )
