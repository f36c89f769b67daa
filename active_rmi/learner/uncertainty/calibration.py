"""Shapes a surrogate's `std` so that 90% intervals hold 90%: in each field, in each frame, and at fronts.

field's factor × frame's factor × (std + even share × the frame's mean std) × (1 + front gain × frontness)
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import ndtri

from active_rmi.data.domain import Domain
from active_rmi.learner.dataset import Dataset
from active_rmi.learner.encoding import STD_FLOOR
from active_rmi.learner.measure import INTERFACE_JUMP

COVERAGE = 0.9
HALF_WIDTH = float(ndtri(0.5 + COVERAGE / 2))  # of a 90% interval, in standard deviations
DRAWS = 4_000  # of each run and field
# A run's cells err together. So the level is raised by this, times the runs' log scatter, over their number.
FEW_RUNS, MOST_SCATTER, FEWEST_RUNS = 0.6, 0.8, 10
STRETCHES = 64  # of frames, each with its own factor
PRIOR_VALUES, CELLS_APART = 24, 8  # a frame's own factor counts for half with so many independent values
EVEN_SHARES = (0.0, 0.01, 0.05, 0.25)
FRONT_GAINS, FRONT_COVERAGE = (0.5, 1.5, 4.0), 0.87
FRONT_STEP = 0.01  # a greater gain must raise their coverage by this


class Scores(NamedTuple):
    """Values that are drawn from left-out runs."""

    frames: np.ndarray  # (draws,), of the subsample
    misses: np.ndarray  # (draws, fields), in the surrogate's `std`; NaN where none is judged
    std: np.ndarray  # (draws, fields), of the channels
    usual: np.ndarray  # the same: its mean over that frame
    expected: np.ndarray  # (draws,): the frontness that was predicted
    fronts: np.ndarray  # (draws,): whether there was a front

    @classmethod
    def draw(cls, data: Dataset, mean: np.ndarray, std: np.ndarray, truth: np.ndarray) -> Self:
        """From a prediction's fields and its channels' `std`, and the run's own fields, on the subsample."""
        rng, domain, cells = np.random.default_rng(0), data.subsample_layout.domain, data.subsample.cells
        count, fields = min(DRAWS, 4 * truth[:, 0].size), truth.shape[1]
        frame, cell = rng.choice(len(mean), count), rng.choice(domain.size, count, p=domain.weights)
        at = np.s_[frame, :fields, cell]
        scored = data.encoding.is_scored(truth, cells)[at] & data.varying[at]
        misses = np.abs(mean[at] - truth[at]) / data.encoding.decode_std(std, mean, cells)[at].astype(float)
        expected, found = (frontness(data, domain, values)[frame, 0, cell] for values in (mean, truth))
        usual = frame_means(std, domain)[frame, :fields, 0]
        return cls(frame, np.where(scored, misses, np.nan), std[at] + STD_FLOOR, usual, expected, found >= 1)


def frame_means(std: np.ndarray, domain: Domain) -> np.ndarray:
    """(frames, channels, 1)"""
    return np.einsum("tfc,c->tf", std, domain.weights.astype(np.float32))[..., None]


def frontness(data: Dataset, domain: Domain, fields: np.ndarray) -> np.ndarray:
    """(frames, 1, cells): one where density, or else the first field, jumps within a cell. Elsewhere less."""
    index = data.layout.names.index(data.roles.get("density", data.layout.names[0]))
    jumps = domain.local_range(fields[:, index, None]) / (INTERFACE_JUMP * data.ranges[index] or np.inf)
    return np.square(np.nan_to_num(jumps).clip(max=1), dtype=np.float32)


class _Fit(NamedTuple):
    width: float  # the logarithm of the intervals' mean width, over the fields
    shortfall: float  # of the coverage at fronts
    entries: dict[str, Any]


def calibrate(data: Dataset, runs: Sequence[Scores], exact_starts: np.ndarray) -> dict[str, Any]:
    """The entries of a `Validation`. `exact_starts`, (fields,), marks those whose first frame is known."""
    drawn = Scores(*map(np.concatenate, zip(*runs, strict=True)))
    drawn.misses[np.ix_(drawn.frames == 0, exact_starts)] = np.nan
    scatter = np.log([np.nan_to_num(run.misses).clip(max=1e3).mean() + 1e-9 for run in runs]).std()
    level = COVERAGE + FEW_RUNS * min(scatter, MOST_SCATTER) / max(len(runs), FEWEST_RUNS)
    frames = data.subsample.frames
    stretches = np.array_split(np.arange(len(frames)), min(STRETCHES, len(frames)))
    stretch = np.searchsorted([some[-1] for some in stretches], drawn.frames)
    members = [np.flatnonzero(stretch == index) for index in range(len(stretches))]
    values = len(runs) * min(data.subsample_layout.domain.size, CELLS_APART)

    def fitted(share: float, gain: float) -> _Fit:
        shape = (1 + share * drawn.usual / drawn.std) * (1 + gain * drawn.expected[:, None])
        overall = _quantiles(scores := drawn.misses / shape, level, np.ones(shape.shape[1]))
        own = np.array([_quantiles(scores[some], level, overall) for some in members])
        by_frame = (own / overall) ** (values / (values + PRIOR_VALUES))
        by_field = _quantiles(scores / by_frame[stretch], level, overall)
        reach = shape * by_frame[stretch] * by_field
        at_fronts = (drawn.misses / reach)[drawn.fronts]
        missed = (at_fronts > 1).sum() / max(np.isfinite(at_fronts).sum(), 1)
        entries = {
            "std_factors": (by_field / HALF_WIDTH).tolist(),
            "factor_frames": [float(frames[some].mean()) for some in stretches],
            "frame_factors": [[float(f"{factor:.5g}") for factor in row] for row in by_frame],
            "even_share": share,
            "front_gain": gain,
        }
        return _Fit(np.log((reach * drawn.std).mean(axis=0)).mean(), missed - (1 - FRONT_COVERAGE), entries)

    # Without an even share, cells with next to no std and a slight miss would set the factor for all.
    best = min((fitted(share, 0.0) for share in EVEN_SHARES), key=lambda fit: fit.width)
    # On a subsample's coarser cells, everything looks more like a front than it will in a prediction.
    for gain in FRONT_GAINS if data.subsample.cells is None else ():
        if best.shortfall > 0:
            wider = fitted(best.entries["even_share"], gain)
            best = wider if wider.shortfall < best.shortfall - FRONT_STEP else best
    return best.entries


def _quantiles(scores: np.ndarray, level: float, usual: np.ndarray) -> np.ndarray:
    """For each field, or the `usual` one where it has no score."""
    held = (column[~np.isnan(column)] for column in scores.T)
    found = np.array([np.quantile(column, level) if len(column) else 0 for column in held])
    return np.where(found > 0, found, usual)
