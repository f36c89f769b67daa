"""The completed runs, read lazily. Fitting needs only a sketch of each: a dozen of its frames."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from active_rmi.data.fields import InitialState, Layout
from active_rmi.data.space import Params, Space
from active_rmi.errors import InputError

SKETCH_PAIRS = 5
SKETCH_VALUES = 100_000  # small problems get more frames, up to about this many values in each run
KEPT_BYTES = 1.0e9  # while all frames of all runs are smaller, they stay in memory
CHUNK_BYTES = 2.6e9  # the most that one chunk of frames may take, over all runs
CONSTANT = 1e-6  # a field whose range is below this share of its size is only rounding


@dataclass(frozen=True)
class Sample:
    """A completed run. `read` takes rising frame indices, and gives (frames, fields, ny, nx)."""

    key: str
    params: Params
    read: Callable[[np.ndarray], np.ndarray]
    free: bool = False


class Dataset:
    """Tables are (runs, lines, frames, fields, width): a line is one row's whole history, or one
    column's while `transposed`, and lies contiguous in memory."""

    def __init__(self, space: Space, layout: Layout, initial_state: InitialState | None) -> None:
        self.space, self.layout = space, layout
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.samples: list[Sample] = []
        self.transposed = False
        self.all_frames = np.arange(len(layout.t))
        self.sketch_frames = _sketch_frames(layout)
        nearest = np.abs(self.all_frames[:, None] - self.sketch_frames).argmin(axis=1)
        self.sketch_weights = np.bincount(nearest) / len(nearest)  # the share of the history each stands for
        self.low, self.high = np.full(layout.shape[1], np.inf), np.full(layout.shape[1], -np.inf)
        self._tables: dict[bytes, Tensor] = {}
        self._initial_state = initial_state
        self._remembered_state = lru_cache(maxsize=max(4, 10**7 // math.prod(layout.shape[2:])))(
            self._state_at
        )

    def __len__(self) -> int:
        return len(self.samples)

    @property
    def points(self) -> np.ndarray:
        return self.space.to_unit(sample.params for sample in self.samples)

    @property
    def ranges(self) -> np.ndarray:
        """Each field's range over the runs, and zero for a constant one."""
        return field_ranges(self.low, self.high)

    @property
    def inverse_ranges(self) -> Tensor:
        """(fields, 1), to scale a line with. Constant fields get zero, and so count for nothing."""
        return torch.tensor(
            [[1 / r if r else 0.0] for r in self.ranges], dtype=torch.float32, device=self.device
        )

    def sketch_error(self, miss: Tensor) -> float:
        """The error of a whole history, from the absolute differences on its sketch."""
        by_field = miss.new_tensor(self.sketch_weights) @ miss.mean(dim=(0, 3)) * self.inverse_ranges[:, 0]
        return float(by_field.sum()) / max(1, int(np.count_nonzero(self.ranges)))

    def extend(self, samples: Sequence[Sample]) -> None:
        known, total = len(self), len(self) + len(samples)
        kept = [self.sketch_frames] + [self.all_frames] * int(
            self._bytes(total, self.all_frames) <= KEPT_BYTES
        )
        kept = [frames for frames in kept if not known or frames.tobytes() in self._tables]
        self._tables = {f.tobytes(): self._with_room(self._tables.get(f.tobytes()), total, f) for f in kept}
        for sample in samples:
            values = sample.read(self.all_frames)
            self.low = np.minimum(self.low, values.min(axis=(0, 2, 3)))
            self.high = np.maximum(self.high, values.max(axis=(0, 2, 3)))
            for frames in kept:
                self._tables[frames.tobytes()][len(self)] = self.as_lines(torch.from_numpy(values[frames]))
            self.samples.append(sample)

    def table(self, frames: np.ndarray) -> Tensor:
        key, whole = frames.tobytes(), self._tables.get(self.all_frames.tobytes())
        if key not in self._tables:
            lasting = (self.sketch_frames.tobytes(), self.all_frames.tobytes())
            self._tables = {k: table for k, table in self._tables.items() if k in lasting}
            if whole is not None:
                table = whole[: len(self), :, frames].contiguous()
            else:
                table = self._with_room(None, len(self), frames)
                for index, sample in enumerate(self.samples):
                    table[index] = self.as_lines(torch.from_numpy(sample.read(frames)))
            self._tables[key] = table
        return self._tables[key][: len(self)]

    def chunks(self, frames: np.ndarray) -> Iterator[np.ndarray]:
        """The frames in groups whose tables fit in memory."""
        groups = int(np.ceil(self._bytes(max(len(self), 16), frames) / CHUNK_BYTES))
        yield from np.array_split(frames, min(groups, len(frames)))

    def transpose(self, transposed: bool) -> None:
        if transposed != self.transposed:
            self.transposed = transposed
            self._tables = {key: table.transpose(1, 4).contiguous() for key, table in self._tables.items()}

    def as_lines(self, fields: Tensor) -> Tensor:
        return fields.permute(3, 0, 1, 2) if self.transposed else fields.permute(2, 0, 1, 3)

    def as_fields(self, lines: Tensor) -> Tensor:
        return lines.permute(1, 2, 3, 0) if self.transposed else lines.permute(1, 2, 0, 3)

    def initial_state(self, point: np.ndarray) -> Mapping[str, np.ndarray]:
        """The known initial fields at a point of the unit cube, each shaped like one frame of a field."""
        return self._remembered_state(tuple(point.tolist()))

    def _state_at(self, point: tuple[float, ...]) -> Mapping[str, np.ndarray]:
        if self._initial_state is None:
            return {}
        params = self.space.from_unit(point, clip=False)
        shape = tuple(len(axis) for name, axis in self.layout.axes.items() if name != "t")
        try:
            given = self._initial_state(params)
            state = {k: np.asarray(v, dtype=np.float32) for k, v in given.items() if k not in ("t", "x", "y")}
        except Exception as error:
            raise InputError(f"simulator.initial_state failed at {params}: {error!r}") from error
        for name, values in state.items():
            if values.shape != shape or not np.isfinite(values).all():
                raise InputError(
                    f"simulator.initial_state must give finite arrays on the grid, of shape {shape}, "
                    f"but at {params} its {name} of shape {values.shape} is not one."
                )
        return state

    def _bytes(self, runs: int, frames: np.ndarray) -> int:
        return 4 * runs * len(frames) * math.prod(self.layout.shape[1:])

    def _with_room(self, table: Tensor | None, runs: int, frames: np.ndarray) -> Tensor:
        if table is not None and len(table) >= runs:
            return table
        shape = self.as_lines(torch.empty(len(frames), *self.layout.shape[1:], device="meta")).shape
        larger = torch.empty(runs if table is None else runs + runs // 2, *shape, device=self.device)
        if table is not None:
            larger[: len(self)] = table[: len(self)]
        return larger


def field_ranges(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    spans = high.astype(float) - low
    return np.where(spans > CONSTANT * np.maximum(np.abs(low), np.abs(high)), spans, 0.0)


def _sketch_frames(layout: Layout) -> np.ndarray:
    """The first frame, and pairs of consecutive frames at the middles of equal stretches of the history."""
    count = len(layout.t)
    pairs = max(SKETCH_PAIRS, SKETCH_VALUES // (2 * math.prod(layout.shape[1:])))
    if 2 * pairs + 1 >= count:
        return np.arange(count)
    firsts = np.rint((np.arange(pairs) + 0.5) * count / pairs - 0.75).astype(int)
    return np.unique(np.concatenate([[0], firsts, firsts + 1]).clip(0, count - 1))
