"""The completed runs, read lazily. Fitting needs only a sketch of each: a dozen of its frames."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import torch
from torch import Tensor

from active_rmi.config.schema import Role
from active_rmi.data.fields import InitialState, Layout
from active_rmi.data.space import Params, Space
from active_rmi.errors import InputError
from active_rmi.learner.channels import Channels
from active_rmi.learner.measure import field_ranges, relative_error

SKETCH_PAIRS = 5
SKETCH_VALUES = 100_000  # small problems get more frames, up to about this many values in each run
KEPT_BYTES = 1.0e9  # while all frames of all runs are smaller, they stay in memory
CHUNK_BYTES = 1.8e9  # the most that one chunk of frames may take, over all runs


@dataclass(frozen=True)
class Sample:
    """A completed run. `read` takes rising frame indices, and gives (frames, fields, ny, nx)."""

    key: str
    params: Params
    read: Callable[[np.ndarray], np.ndarray]
    free: bool = False


class Dataset:
    """Tables are (runs, lines, frames, channels, width): a line is one row's whole history, or one
    column's while `transposed`, and lies contiguous in memory."""

    def __init__(
        self, space: Space, layout: Layout, initial_state: InitialState | None, roles: Mapping[Role, str]
    ) -> None:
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
        self._initial_state, self._roles = initial_state, roles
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

    @cached_property
    def channels(self) -> Channels:
        first = torch.from_numpy(self.samples[0].read(self.sketch_frames))
        return Channels(self.layout.names, self._roles, self.as_lines(first))

    @property
    def inverse_ranges(self) -> Tensor:
        """(channels, 1), to scale lines with. What is no field, or a constant one, counts for nothing."""
        inverse = [1 / span if span else 0.0 for span in self.ranges]
        return torch.tensor(
            inverse + [0.0] * (self.channels.count - len(inverse)), device=self.device
        ).float()[:, None]

    def some_runs(self, count: int) -> list[int]:
        return np.unique(np.linspace(0, len(self) - 1, count).round().astype(int)).tolist()

    def miss(self, predicted: Tensor, run: int) -> Tensor:
        """How far channels predicted on the sketch are from a run's fields, once they are made physical."""
        return (
            self.channels.decode(predicted) - self.channels.fields(self.table(self.sketch_frames)[run])
        ).abs_()

    def sketch_error(self, miss: Tensor) -> float:
        """The error of a whole history, from its miss on the sketch."""
        by_field = self.sketch_weights @ miss.sum(dim=0).sum(dim=-1).cpu().numpy() / miss[:, 0, 0].numel()
        return relative_error(by_field, self.ranges)

    def extend(self, samples: Sequence[Sample]) -> None:
        known = len(self)
        self.samples += samples
        kept = [self.sketch_frames] + [self.all_frames] * (self._bytes(self.all_frames) <= KEPT_BYTES)
        kept = [frames for frames in kept if not known or frames.tobytes() in self._tables]
        self._tables = {f.tobytes(): self._with_room(self._tables.get(f.tobytes()), known, f) for f in kept}
        for index, sample in enumerate(samples, start=known):
            values = sample.read(self.all_frames)
            self.low = np.minimum(self.low, values.min(axis=(0, 2, 3)))
            self.high = np.maximum(self.high, values.max(axis=(0, 2, 3)))
            for frames in kept:
                self._tables[frames.tobytes()][index] = self._encoded(values[frames])

    def table(self, frames: np.ndarray) -> Tensor:
        key, whole = frames.tobytes(), self._tables.get(self.all_frames.tobytes())
        if key not in self._tables:
            lasting = (self.sketch_frames.tobytes(), self.all_frames.tobytes())
            self._tables = {k: table for k, table in self._tables.items() if k in lasting}
            if whole is not None:
                table = whole[: len(self), :, frames].contiguous()
            else:
                table = self._with_room(None, 0, frames)
                for index, sample in enumerate(self.samples):
                    table[index] = self._encoded(sample.read(frames))
            self._tables[key] = table
        if not self._tables[key].is_contiguous():  # it has been transposed since it was last used
            self._tables[key] = self._tables[key][: len(self)].contiguous()
        return self._tables[key][: len(self)]

    def chunks(self, frames: np.ndarray) -> list[np.ndarray]:
        """The frames in groups whose tables fit in memory."""
        return np.array_split(frames, min(math.ceil(self._bytes(frames) / CHUNK_BYTES), len(frames)))

    def transpose(self, transposed: bool) -> None:
        if transposed != self.transposed:
            self.transposed = transposed
            self._tables = {key: table.transpose(1, 4) for key, table in self._tables.items()}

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

    def _encoded(self, values: np.ndarray) -> Tensor:
        return self.channels.encode(self.as_lines(torch.from_numpy(values)))

    def _bytes(self, frames: np.ndarray) -> int:
        runs = max(len(self), 16)  # predicting takes room for some copies too
        return 4 * runs * len(frames) * self.channels.count * math.prod(self.layout.shape[2:])

    def _with_room(self, table: Tensor | None, filled: int, frames: np.ndarray) -> Tensor:
        if table is not None and len(table) >= len(self):
            return table
        run = torch.empty(len(frames), self.channels.count, *self.layout.shape[2:], device="meta")
        runs = len(self) if table is None else len(self) + len(self) // 2
        larger = torch.empty(runs, *self.as_lines(run).shape, device=self.device)
        if table is not None:
            larger[:filled] = table[:filled]
        return larger


def _sketch_frames(layout: Layout) -> np.ndarray:
    """The first frame, and pairs of consecutive frames at the middles of equal stretches of the history."""
    count = len(layout.t)
    pairs = max(SKETCH_PAIRS, SKETCH_VALUES // (2 * math.prod(layout.shape[1:])))
    if 2 * pairs + 1 >= count:
        return np.arange(count)
    firsts = np.rint((np.arange(pairs) + 0.5) * count / pairs - 0.75).astype(int)
    return np.unique(np.concatenate([[0], firsts, firsts + 1]).clip(0, count - 1))
