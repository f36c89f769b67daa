"""How much of each run is kept for fitting, and the memory that takes."""

import math

import numpy as np

from active_rmi.data.fields import Layout

FEWEST_PAIRS = 5  # of frames
SMALL_RUN_VALUES = 100_000  # small problems get more frames, up to about this many values in each run
MOST_RUN_VALUES, MOST_VALUES = 600_000, 150_000_000  # large ones get fewer cells: in each run, and in all
LIBRARY_BYTES = 5e8


def subsample_frames(layout: Layout) -> np.ndarray:
    """The first frame, and pairs of consecutive frames at the middles of equal stretches of the history."""
    count = len(layout.t)
    pairs = max(FEWEST_PAIRS, SMALL_RUN_VALUES // (2 * math.prod(layout.shape[1:])))
    if 2 * pairs + 1 >= count:
        return np.arange(count)
    firsts = np.rint((np.arange(pairs) + 0.5) * count / pairs - 0.75).astype(int)
    return np.unique(np.concatenate([[0], firsts, firsts + 1]).clip(0, count - 1))


def subsample_cells(layout: Layout, frames: int, runs: int) -> int:
    """The most cells to keep. It changes only as the runs double, since a change means reading all again."""
    # Every frame of a long history says as much with fewer cells.
    most = MOST_RUN_VALUES if frames == len(subsample_frames(layout)) else SMALL_RUN_VALUES
    values = min(most, MOST_VALUES >> max(runs - 1, 0).bit_length())
    return max(1, values // (frames * len(layout.names)))


def least_memory(layout: Layout, runs: int) -> float:
    """In bytes: the libraries, matrices over the runs, one frame of every run, and one prediction."""
    return LIBRARY_BYTES + 32 * runs**2 + 4 * math.prod(layout.shape[1:]) * (runs + 2 * len(layout.t))
