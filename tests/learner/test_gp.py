import sys

import numpy as np
import pytest
import torch
from botorch.acquisition.active_learning import qNegIntegratedPosteriorVariance
from botorch.models import SingleTaskGP
from gpytorch.kernels import ConstantKernel, MaternKernel
from hypothesis import given
from hypothesis import strategies as st

from active_rmi import load_config
from active_rmi.learner.gp import OFFSET_VARIANCE, Hyperparameters, ParameterGP
from active_rmi.learner.gp_tuning import tune
from active_rmi.learner.surrogates.local.kriging import Kriging, Neighbours
from active_rmi.learner.uncertainty.belief import GaussianBelief
from active_rmi.simulators import impact

HYPER = Hyperparameters("matern", np.log([0.3, 0.7]).tolist(), float(np.log(1e-3)))


def uniform(*shape, seed=0):
    return torch.as_tensor(np.random.default_rng(seed).random(shape))


def test_leaving_a_run_out_equals_a_fit_without_it():
    points = uniform(9, 2)
    weights, variance = ParameterGP(points, torch.eye(9), HYPER).weights_without(0)
    expected, expected_variance = ParameterGP(points[1:], torch.eye(8), HYPER).weights(points[:1])
    torch.testing.assert_close(weights[:, 1:], expected)
    torch.testing.assert_close(variance, expected_variance)


def test_the_closed_form_of_variance_reduction_equals_botorchs(monkeypatch):
    if (
        "pyro" in sys.modules
    ):  # GPyTorch's likelihoods take pyro-hydro for the Pyro of probabilistic programming
        monkeypatch.setattr("pyro.distributions", torch.distributions, raising=False)
    points, candidates = uniform(9, 2), uniform(12, 2, seed=1)
    matern, offset = MaternKernel(nu=2.5, ard_num_dims=2).double(), ConstantKernel().double()
    matern.lengthscale = torch.tensor([0.3, 0.7], dtype=torch.float64)
    offset.constant = torch.tensor(OFFSET_VARIANCE, dtype=torch.float64)
    values = uniform(9, 1)
    reference = SingleTaskGP(
        points, values, torch.full_like(values, 1e-3), covar_module=matern + offset, outcome_transform=None
    )
    left = -qNegIntegratedPosteriorVariance(reference, candidates)(candidates[:, None]).detach().numpy()
    belief = GaussianBelief(ParameterGP(points, torch.eye(9), HYPER).covariance(candidates), 1e-3)
    np.testing.assert_allclose(belief.variance().mean() - belief.reduction().mean(axis=1), left, rtol=1e-3)
    belief.condition(4)
    assert belief.variance().mean() == pytest.approx(left[4], rel=1e-3)


def test_a_short_length_scale_is_found_and_not_taken_for_noise():
    points = uniform(150, 2)
    phases = 2 * torch.pi * 20 * points[:, :1] * torch.linspace(0, 1, 50)
    outputs = phases.cos() - phases.cos().mean(0)
    hyper = tune(points, outputs @ outputs.T, None, np.random.default_rng(0))
    assert hyper.log_lengths[0] < np.log(0.1) < 0 < hyper.log_lengths[1]
    assert hyper.log_noise < -6


@given(st.integers(0, 1000), st.integers(20, 900))
def test_the_nearest_samples_are_exactly_the_nearest(seed, count):
    known, queries = uniform(count, 5, seed=seed).float(), uniform(6, 5, seed=seed + 1).float()
    groups, avoid = torch.arange(count) % 4, torch.arange(6) % 4
    distances = torch.cdist(queries, known).masked_fill(groups == avoid[:, None], torch.inf)
    found = Neighbours(known, groups).nearest(queries, 7, avoid)
    torch.testing.assert_close(
        distances.gather(1, found).sort().values, distances.topk(7, largest=False).values
    )


def test_informative_neighbours_are_distinct_and_leave_less_variance_than_the_nearest():
    known = (uniform(100, 1, 4) + 0.02 * uniform(100, 8, 4, seed=1)).flatten(0, 1).float()  # in clumps
    queries, search = uniform(20, 4, seed=2).float(), Neighbours(known, torch.arange(800))
    nearest, chosen = search.nearest(queries, 12), search.informative(queries, 12, 96, 1e-4)
    assert all(len(row.unique()) == 12 for row in chosen)
    plain, selected = (Kriging(known[index] - queries[:, None], 1e-4) for index in (nearest, chosen))
    assert selected.variance.mean() < 0.7 * plain.variance.mean()
    torch.testing.assert_close(selected.weights.sum(1), torch.ones(20))


def test_noise_that_hides_behind_long_length_scales_is_doubted_too():
    space = load_config("impact").space
    points = space.sobol(64, 0)
    runs = [
        impact.simulate(space.from_unit(row), None, cells=64, rows=64, columns=16, frames=3) for row in points
    ]
    outputs = torch.as_tensor(np.array([run["density"].ravel() for run in runs], float))
    centred = outputs - outputs.mean(dim=0)
    found = tune(torch.as_tensor(points), centred @ centred.T, None, np.random.default_rng(0))
    assert found.log_lengths[1] < -3 and found.log_noise < -3  # the grooves' number matters most
