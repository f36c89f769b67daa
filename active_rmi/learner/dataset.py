"""The completed runs, read lazily. Fitting needs only a sketch of each."""

import math
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from active_rmi.config.schema import Role
from active_rmi.data.fields import InitialState, Layout
from active_rmi.data.sizes import sketch_frames, sketch_stride
from active_rmi.data.space import Params, Space
from active_rmi.data.threads import in_threads
from active_rmi.learner.encoding import Channels, find_conventions
from active_rmi.learner.initial_states import on_unit_cube
from active_rmi.learner.measure import field_ranges, relative_error
from active_rmi.learner.statistics import Survey
from active_rmi.learner.table import Table

TABLE_BYTES = 2.0e9  # the most that one table of frames may take, over all runs
READ_BYTES = 1e8  # of one run, at a time


@dataclass(frozen=True)
class Sample:
    """A completed run. `read` takes rising frame indices, and gives (frames, fields, ny, nx)."""

    key: str
    params: Params
    read: Callable[[np.ndarray], np.ndarray]
    free: bool = False


@dataclass(frozen=True, eq=False)
class Part:
    """Some of a history: rising frame indices, and the cells along each line."""

    frames: np.ndarray
    cells: slice = field(default_factory=lambda: slice(None))


class Dataset:
    """A run is seen as lines, (lines, frames, channels, width): its rows, or its columns if `transposed`.

    Its sketch is a dozen of its frames, and on a large grid only some of the cells along each line.
    """

    def __init__(
        self,
        space: Space,
        layout: Layout,
        initial_state: InitialState | None,
        roles: Mapping[Role, str],
        survey: Survey | None = None,
    ) -> None:
        self.space, self.layout = space, layout
        self.samples: list[Sample] = []
        self.all_frames = np.arange(len(layout.t))
        self.initial_state = on_unit_cube(initial_state, space, layout)
        self._roles, self._survey = roles, survey or Survey.empty(layout)
        self._sketch: np.ndarray
        self._table: tuple[np.ndarray, Table] | None
        self._orient(transposed=False)
        nearest = np.abs(self.all_frames[:, None] - self.sketched.frames).argmin(axis=1)
        self.sketch_weights = np.bincount(nearest) / len(nearest)  # the share of the history each stands for

    def __len__(self) -> int:
        return len(self.samples)

    @cached_property
    def points(self) -> np.ndarray:
        return self.space.to_unit(sample.params for sample in self.samples)

    @property
    def survey(self) -> Survey:
        if len(self._survey.runs) < len(self):
            self._catch_up()
        return self._survey

    @property
    def ranges(self) -> np.ndarray:
        """Each field's range over the runs, and zero for a constant one."""
        return field_ranges(self.survey.low, self.survey.high)

    @cached_property
    def channels(self) -> Channels:
        if self._survey.conventions is None:
            first = self.samples[0].read(self.sketched.frames)
            self._survey.conventions = find_conventions(self.layout.names, self._roles, first)
        return Channels(self.layout.names, self._roles, **self._survey.conventions)

    @property
    def inverse_ranges(self) -> Tensor:
        """(channels, 1), to scale lines with. What is no field, or a constant one, counts for nothing."""
        inverse = [1 / span if span else 0.0 for span in self.ranges]
        return torch.tensor(inverse + [0.0] * (self.channels.count - len(inverse))).float()[:, None]

    @property
    def sketch(self) -> Tensor:
        """(runs, lines, frames, channels, width)"""
        self._catch_up()
        return torch.from_numpy(self._sketch[: len(self)])

    @property
    def sketch_layout(self) -> Layout:
        axis = "y" if self.transposed else "x"
        cells = getattr(self.layout, axis)
        thinned = {} if cells is None else {axis: cells[self.sketched.cells]}
        return replace(self.layout.at(self.sketched.frames), **thinned)

    def thinned(self, frame: np.ndarray) -> np.ndarray:
        """One field's frame at the sketch's cells."""
        if self.transposed:
            return frame if self.layout.y is None else frame[self.sketched.cells]
        return frame[..., self.sketched.cells]

    def some_runs(self, count: int) -> list[int]:
        return np.unique(np.linspace(0, len(self) - 1, count).round().astype(int)).tolist()

    def miss(self, predicted: Tensor, run: int) -> Tensor:
        """How far channels predicted on the sketch are from a run's fields, once they are made physical."""
        return (self.channels.decode(predicted) - self.channels.fields(self.sketch[run])).abs_()

    def sketch_error(self, miss: Tensor) -> float:
        """The error of a whole history, from its miss on the sketch."""
        by_field = self.sketch_weights @ miss.sum(dim=0).sum(dim=-1).numpy() / miss[:, 0, 0].numel()
        return relative_error(by_field, self.ranges)

    def extend(self, samples: Sequence[Sample]) -> None:
        if samples:
            self.samples = [*self.samples, *samples]
            self._table = None
            self.__dict__.pop("points", None)

    def subset(self, runs: Sequence[int], transposed: bool) -> "Dataset":
        """Some of the runs, with the ranges of them all."""
        subset = copy(self)
        subset._survey, subset.samples = self.survey, []
        subset._orient(transposed)
        subset.extend([self.samples[run] for run in runs])
        return subset

    def transpose(self, transposed: bool) -> None:
        if transposed != self.transposed:
            self._orient(transposed)

    def table(self, part: Part) -> Table:
        """Every run at this part, which is the sketch or else one of `parts`."""
        if part is self.sketched:
            return Table.of(
                self.sketch.flatten(2).flatten(0, 1).numpy(), np.ones(self._sketch.shape[2:], bool)
            )
        if self._table is None:
            self._table = part.frames, self._loaded(part.frames)
        elif not np.isin(part.frames, self._table[0]).all():
            # Whoever comes back for other frames will come again.
            frames = self.all_frames if self._bytes(self.all_frames).sum() <= TABLE_BYTES else part.frames
            self._table = None  # two would not fit
            self._table = frames, self._loaded(frames)
        return self._table[1].at(self._table[0].searchsorted(part.frames))

    def parts(self, frames: np.ndarray) -> list[Part]:
        """The frames in groups whose tables fit in memory."""
        ends = self._bytes(frames).cumsum()
        if ends[-1] <= TABLE_BYTES:
            return [Part(frames)]
        # Each will be read again whenever it is wanted, so there is no gain in filling memory.
        groups = (ends - 1) // (TABLE_BYTES / 2)
        return [Part(frames[groups == group]) for group in np.unique(groups)]

    def batches(self, frames: np.ndarray) -> list[np.ndarray]:
        """The frames in groups that are small enough to read from one run at a time."""
        size = max(1, int(READ_BYTES // (4 * math.prod(self.layout.shape[1:]))))
        return [frames[start : start + size] for start in range(0, len(frames), size)]

    def as_lines(self, fields: Tensor) -> Tensor:
        return fields.permute(3, 0, 1, 2) if self.transposed else fields.permute(2, 0, 1, 3)

    def as_fields(self, lines: Tensor) -> Tensor:
        return lines.permute(1, 2, 3, 0) if self.transposed else lines.permute(1, 2, 0, 3)

    def _orient(self, transposed: bool) -> None:
        self.transposed = transposed
        self.lines, self._width = self.layout.shape[:1:-1] if transposed else self.layout.shape[2:]
        stride = sketch_stride(self.layout, self._width)
        self.sketched = Part(sketch_frames(self.layout), slice(stride // 2, None, stride))
        self._sketch, self._filled = np.empty(0, np.float32), 0
        self._table = None

    def _catch_up(self) -> None:
        """Sketch the new runs. One that has not been surveyed is read whole, once, for both."""
        frames, cells = self.sketched.frames, self.sketched.cells
        if len(self._sketch) < len(self):
            shape = self.lines, len(frames), self.channels.count, len(range(self._width)[cells])
            larger = np.empty((len(self) + self._filled // 2, *shape), np.float32)
            larger[: self._filled] = self._sketch[: self._filled].reshape(-1, *shape)
            self._sketch = larger
        for sample in self.samples[self._filled :]:
            known = sample.key in self._survey.runs
            for some in self.batches(frames if known else self.all_frames):
                values, wanted = sample.read(some), np.isin(some, frames)
                if not known:
                    self._survey.add(some, values)
                lines = self.as_lines(torch.from_numpy(values))[..., cells][:, torch.from_numpy(wanted)]
                self._sketch[self._filled][:, frames.searchsorted(some[wanted])] = self.channels.encode(
                    lines
                ).numpy()
            self._survey.runs.add(sample.key)
            self._filled += 1

    def _loaded(self, frames: np.ndarray) -> Table:
        extents, count = self._extents[frames], self.channels.count
        cells = np.arange(self._width)
        kept = ((extents[:, :1] <= cells) & (cells < extents[:, 1:]))[:, None].repeat(count, axis=1)
        ends = kept.sum(axis=(1, 2)).cumsum()
        stored = np.empty((len(self), self.lines, ends[-1]), np.float32)

        def fill(first: int, last: int) -> None:
            for sample, run in zip(self.samples[first:last], stored[first:last], strict=True):
                by_frame = zip(np.split(run, ends[:-1], axis=1), extents, strict=True)
                for some in self.batches(frames):
                    lines = self.as_lines(torch.from_numpy(sample.read(some)))
                    for frame, (into, (start, stop)) in zip(lines.split(1, dim=1), by_frame, strict=False):
                        into[:] = self.channels.encode(frame[..., start:stop]).numpy().reshape(into.shape)

        in_threads(fill, len(self), stored.nbytes)
        return Table.of(stored.reshape(len(self) * self.lines, ends[-1]), kept)

    @property
    def _extents(self) -> np.ndarray:
        return self.survey.extents[int(self.transposed)]

    def _bytes(self, frames: np.ndarray) -> np.ndarray:
        """Each frame's part of a table, with room for the copies that predicting from it makes."""
        cells = len(self) * np.diff(self._extents[frames.astype(int)])[:, 0].clip(min=0) + 4 * self._width
        return 4 * self.lines * self.channels.count * cells
