"""The compiled loops against the same sums written plainly."""

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import maximum_filter, minimum_filter

from active_rmi.data.domain import Grid
from active_rmi.learner.surrogates.local.kriging import Kriging, Neighbours, matern
from active_rmi.learner.surrogates.local.table import Table

seeds = st.integers(0, 2**32 - 1)


@given(seeds, st.integers(1, 9))
def test_lines_are_summed_with_their_mirror_images_and_without_what_is_left_out(seed, count):
    rng = np.random.default_rng(seed)
    kept, parity = rng.random((5, 2, 4)) < rng.random(), torch.tensor([1.0, -1.0])
    lines, frames = kept * rng.normal(size=(6, 5, 2, 4)).astype("f"), np.unique(rng.integers(5, size=4))
    table = Table.of(kept, np.arange(12).reshape(4, 3).T).holding(lines[None, :, kept].copy()).at(frames)
    chosen, weights = (
        torch.tensor(rng.integers(12, size=(3, count))),
        torch.tensor(rng.normal(size=(3, count))).float(),
    )
    picked = torch.tensor(np.concatenate([lines, lines * parity.numpy()[:, None]])[:, frames])[chosen]
    mean = table.blend(chosen, weights, parity)
    expected = torch.einsum("lk,lkfcw->lfcw", weights, picked)
    spread = (picked - expected[:, None]).abs().mean(dim=1) * weights[:, 0, None, None, None]
    for got, lines in ((mean, expected), (table.spread(chosen, mean, weights[:, 0], parity), spread)):
        torch.testing.assert_close(torch.from_numpy(got), lines.permute(1, 2, 3, 0).flatten(2))


@given(seeds, st.integers(4, 700), st.integers(1, 40))
def test_the_nearest_are_found_among_ties_and_outside_the_avoided_group(seed, size, count):
    rng = np.random.default_rng(seed)
    known, groups = torch.tensor(rng.integers(4, size=(size, 3))).float(), torch.arange(size) % 3
    found = Neighbours(known, groups).nearest(known[:4], count, groups[:4])
    distances = (known[:4, None] - known).square().sum(-1).masked_fill(groups[:4, None] == groups, torch.inf)
    assert all(len(set(row)) == len(row) for row in found.tolist())
    assert torch.equal(distances.gather(1, found).sort().values, distances.sort().values[:, : found.shape[1]])


@given(seeds)
def test_each_neighbour_selected_is_the_one_that_lowers_the_variance_most(seed):
    points = torch.tensor(np.random.default_rng(seed).normal(size=(21, 5)))
    covariance = matern(torch.cdist(points, points) ** 2) + 1 + 0.01 * torch.eye(21)
    neighbours = Neighbours(points[:20].float(), torch.arange(20))
    among = set(neighbours.nearest(points[20:].float(), 16)[0].tolist())
    picks = neighbours.informative(points[20:].float(), 7, 16, 0.01)[0].tolist()

    def explained(some):
        return covariance[20, some] @ torch.linalg.solve(covariance[some][:, some], covariance[some, 20])

    for step, pick in enumerate(picks):
        rivals = among - set(picks[:step])
        assert pick in rivals
        assert (
            explained(picks[: step + 1]) > max(explained([*picks[:step], rival]) for rival in rivals) - 1e-4
        )


@given(seeds, st.integers(1, 6), st.integers(1, 6))
def test_the_local_range_is_scipys(seed, rows, columns):
    values = np.random.default_rng(seed).normal(size=(2, rows, columns))
    expected = maximum_filter(values, (1, 3, 3)) - minimum_filter(values, (1, 3, 3))
    grid = Grid(x=np.arange(columns), y=np.arange(rows))
    np.testing.assert_array_equal(grid.local_range(values.reshape(2, -1)), expected.reshape(2, -1))


def test_kriging_has_the_gradient_of_its_weights():
    offsets = torch.tensor(np.random.default_rng(0).normal(size=(2, 5, 3)), requires_grad=True)
    noise = torch.tensor(0.01, dtype=torch.float64, requires_grad=True)
    direction = torch.tensor(np.random.default_rng(1).normal(size=(2, 5, 3)))

    def first_weights(step):
        return Kriging(offsets + step * direction, noise * (1 + 10 * step)).weights[:, 0].sum()

    by_offsets, by_noise = torch.autograd.grad(first_weights(0), [offsets, noise])
    slope = (first_weights(1e-3) - first_weights(-1e-3)) / 2e-3
    assert abs((by_offsets * direction).sum() + by_noise * 10 * noise - slope) < 1e-3 * (1 + abs(slope))
