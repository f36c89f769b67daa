"""The estimated error over the parameters, on planes through the middle of the space."""

from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np
from scipy.spatial.distance import cdist

from active_rmi.data.parameter import Categorical
from active_rmi.data.space import Space
from active_rmi.workflows.evaluation.scores import SAME_POINT

if TYPE_CHECKING:
    from active_rmi.learner.model import Model

PROBES = 24
LINE_STEPS, PLANE_STEPS, SWEEP_STEPS = 96, 16, 8
MAPPED_PARAMETERS = 3
BELIEF_POINTS = 48  # at a time, since a belief's cost is quadratic in them


@dataclass(frozen=True)
class Section:
    """A line or a plane. Its axes are parameters, by their place in the space."""

    axes: tuple[int, ...]
    steps: list[np.ndarray]  # the positions along each
    errors: np.ndarray  # one axis for each, and NaN outside the constraints


def error_map(model: "Model") -> list[Section]:
    """The GP's variance is cheap. Whole predictions at a few probes turn it into the estimated error."""
    from active_rmi.learner.uncertainty.error_model import UNCERTAINTY

    space = model.data.space
    candidates = space.sobol(4 * PROBES, 0)
    simulated = cdist(candidates, model.data.points).min(axis=1) < SAME_POINT  # where the variance is zero
    probes = candidates[np.argsort(simulated, kind="stable")[:PROBES]]
    estimates = np.array([model.estimated_error(probe) for probe in probes])
    power = model.validation.error_model.weights[UNCERTAINTY]
    stds = _gp_std(model, probes) ** power

    def section(axes: tuple[int, ...], count: int) -> Section:
        steps = [_steps(space, axis, count) for axis in axes]
        grids = np.meshgrid(*steps, indexing="ij")
        positions = np.tile(space.positions(space.to_unit([space.centre])), (grids[0].size, 1))
        positions[:, axes] = np.stack(grids, axis=-1).reshape(len(positions), -1)
        feasible = space.is_feasible(space.rows(positions))
        points, errors = space.rows(positions[feasible]), np.full(len(positions), np.nan)
        nearness = (cdist(points, probes) ** 2 + 1e-3) ** -1.5
        errors[feasible] = _gp_std(model, points) ** power * (nearness @ estimates) / (nearness @ stds)
        return Section(axes, steps, errors.reshape(grids[0].shape))

    mapped = list(map(space.names.index, space.free)) or [0]
    if len(mapped) == 1:
        return [section((mapped[0],), LINE_STEPS)]
    if len(mapped) > MAPPED_PARAMETERS:
        mapped.sort(key=lambda axis: -np.nanstd(section((axis,), SWEEP_STEPS).errors))
    count = PLANE_STEPS if len(mapped) > 2 else 2 * PLANE_STEPS
    return [section(pair, count) for pair in combinations(sorted(mapped[:MAPPED_PARAMETERS]), 2)]


def _steps(space: Space, axis: int, count: int) -> np.ndarray:
    """The centre is among them, so that some point of every section is feasible."""
    parameter = space.parameters[name := space.names[axis]]
    if isinstance(parameter, Categorical):
        return parameter.positions(parameter.choices)
    return np.unique(parameter.positions([*parameter.values(np.linspace(0, 1, count)), space.centre[name]]))


def _gp_std(model: "Model", points: np.ndarray) -> np.ndarray:
    groups = np.array_split(points, -(-len(points) // BELIEF_POINTS))
    variance = np.concatenate([model.surrogate.belief(group).variance() for group in groups])
    return np.sqrt(np.maximum(variance, np.finfo(float).tiny))
