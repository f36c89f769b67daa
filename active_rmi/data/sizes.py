"""How much of each run is kept for fitting, and the memory that takes."""

import math

import numpy as np

from active_rmi.data.fields import Layout

SKETCH_PAIRS = 5
SKETCH_VALUES = 100_000  # small problems get more frames, up to about this many values in each run
MOST_SKETCH_VALUES = 2_200_000  # large ones get fewer cells along each line,
FEWEST_CELLS = 32  # but at least this many
LIBRARY_BYTES, LINE_BYTES = 5e8, 3000


def sketch_stride(layout: Layout, width: int) -> int:
    values = len(sketch_frames(layout)) * math.prod(layout.shape[1:])
    return max(1, min(math.ceil(values / MOST_SKETCH_VALUES), width // FEWEST_CELLS))


def sketch_frames(layout: Layout) -> np.ndarray:
    """The first frame, and pairs of consecutive frames at the middles of equal stretches of the history."""
    count = len(layout.t)
    pairs = max(SKETCH_PAIRS, SKETCH_VALUES // (2 * math.prod(layout.shape[1:])))
    if 2 * pairs + 1 >= count:
        return np.arange(count)
    firsts = np.rint((np.arange(pairs) + 0.5) * count / pairs - 0.75).astype(int)
    return np.unique(np.concatenate([[0], firsts, firsts + 1]).clip(0, count - 1))


def least_memory(layout: Layout, runs: int) -> float:
    """In bytes: the libraries, the sketches with their features, matrices over runs, and one prediction."""
    _, fields, rows, columns = layout.shape
    cells = rows * math.ceil(columns / sketch_stride(layout, columns))
    sketches = runs * (4 * len(sketch_frames(layout)) * fields * cells + LINE_BYTES * rows)
    return LIBRARY_BYTES + sketches + 32 * runs**2 + 8 * math.prod(layout.shape)
