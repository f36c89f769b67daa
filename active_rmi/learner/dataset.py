"""The completed runs, on one layout. It is immutable, keyed by run, and reads nothing until asked."""

import math
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from active_rmi.config import Physics
from active_rmi.data.fields import Fields, InitialState, Layout
from active_rmi.data.laws import Laws
from active_rmi.data.run import point_key
from active_rmi.data.sample import Sample
from active_rmi.data.sizes import subsample_cells, subsample_frames
from active_rmi.data.space import Space
from active_rmi.data.threads import in_threads
from active_rmi.io.array_cache import ArrayCache
from active_rmi.io.sources import digest, stamp
from active_rmi.learner.encoding import Encoding, find_roles
from active_rmi.learner.initial_states import InitialStates
from active_rmi.learner.logarithms import spans_decades, suits_logarithm
from active_rmi.learner.measure import ALIKE, cell_sums, field_means, relative_error
from active_rmi.learner.reader import SampleReader
from active_rmi.learner.selection import FrameCache, Selection
from active_rmi.learner.statistics import FieldStatistics

READ_BYTES = 1e8  # of one run, at a time
CACHED_VALUES = 8e6  # fewer, over all runs, are read in no time
TRIED_RUNS, TRIED_VALUES = 64, 4000  # in deciding on logarithms


class Dataset:
    """A run is named by its index in `samples`, which are sorted by their points.

    Attributes:
        space: The parameters.
        layout: The fields, times and domain onto which every run is brought.
        samples: The runs.
        points: (runs, dimension): their rows of the unit cube.
        laws: The conservation laws that the fields obey.
        initial_state: From a row of the unit cube to (cells,) arrays by name. Empty if there is none.
        subsample: A dozen frames, and on a large domain some of the cells: as much as fitting needs.
        subsample_layout: The times and domain of those alone.
        frame_weights: The share of the history that each of those frames stands for.
        cache: For arrays that follow from these runs alone. It may keep nothing.
    """

    def __init__(
        self,
        space: Space,
        layout: Layout,
        samples: Iterable[Sample],
        initial_state: InitialState | None = None,
        physics: Physics | None = None,
    ) -> None:
        self.space, self.layout = space, layout
        physics = physics or Physics()
        self.roles = find_roles(layout.names, physics.roles)
        self.laws = Laws(physics.laws, layout, self.roles, [n for n in space.names if n not in space.choices])
        self.all_frames = np.arange(len(layout.t))
        self._hold(samples)
        self.initial_state = InitialStates(initial_state, space, layout, [s.layout for s in self.samples])
        self._keep(subsample_frames(layout))
        self._saved: tuple[frozenset[str], Mapping[str, Any]] | None = None
        self._earlier: Dataset | None = None

    def __len__(self) -> int:
        return len(self.samples)

    def resuming(self, runs: Iterable[str], statistics: Mapping[str, Any], earlier: Self | None) -> Self:
        """The same, but spared reading what is known of some of its runs, on this layout.

        Args:
            runs: The keys of those that the saved `statistics` cover.
            statistics: As `FieldStatistics.to_json` gave them.
            earlier: A dataset whose subsample and initial states may be used again.
        """
        resumed = copy(self)
        resumed._saved = (frozenset(runs), statistics) if set(runs) <= set(self.keys) else None
        if earlier is not None and earlier.layout == self.layout:
            resumed._earlier, resumed.initial_state = earlier, earlier.initial_state
        return resumed

    def caching(self, folder: Path | None) -> Self:
        """The same, with its `cache` in a folder."""
        cached = copy(self)
        if folder and len(self) * math.prod(self.layout.shape) >= CACHED_VALUES:
            # Another version of the code may store other arrays.
            code = sorted(map(stamp, Path(__file__).parent.rglob("*.py")))
            runs = [self.keys, self.layout.digest, self.roles, cached.statistics.to_json()]
            subsample = [self.subsample.frames.tolist(), self.subsample_layout.digest]
            cached.cache = ArrayCache(folder, digest([code, runs, subsample]))
        return cached

    def subset(self, runs: Sequence[int]) -> Self:
        """The runs at these rising indices, with the statistics and encoding of them all."""
        subset = copy(self)
        subset.__dict__.update(encoding=self.encoding, statistics=self.statistics, reader=self.reader)
        subset._hold([self.samples[run] for run in runs])
        subset._earlier = self
        return subset

    def on_every_frame(self) -> Self:
        """The same, with a subsample that has every frame, and fewer cells to make room."""
        dense = copy(self)
        dense._hold(self.samples)
        dense._keep(self.all_frames)
        return dense

    def spread_runs(self, count: int, among: Sequence[int] | None = None) -> list[int]:
        """Up to `count` runs, evenly spaced among all or among the given ones."""
        among = range(len(self)) if among is None else among
        # The middles of equal stretches: the first and last runs lie at the edge, where errors are largest.
        return [among[i] for i in np.unique((2 * np.arange(count) + 1) * len(among) // (2 * count))]

    def spread_points(self, space: Space, count: int) -> np.ndarray:
        """A fixed Sobol set. Drawing one is quick, but loading SciPy's statistics to do so is not."""
        name = digest([count, [p.model_dump() for p in space.parameters.values()]])
        cache = ArrayCache() if space.constraints else self.cache  # a function among them may have changed
        return cache.remembered(name, lambda: space.sobol(count, 0))

    def table(self, selection: Selection | None = None) -> np.ndarray:
        """Every run as surrogates learn it, by default whole: float32 (runs, frames, channels, cells).

        It is kept for the next call, so do not change it. See `Encoding` for what the channels are.
        """
        selection = selection or Selection(self.all_frames)
        if selection == self.subsample:
            return self._subsample_table
        if selection.cells is not None:
            return self._load(selection)
        table, places = self._frames.get(selection.frames, lambda frames: self._load(Selection(frames)))
        adjacent = places[-1] - places[0] == len(places) - 1
        return table[:, places[0] : places[-1] + 1] if adjacent else table[:, places]

    def encoded(self, run: int, selection: Selection) -> np.ndarray:
        """One run's row of `table`, read afresh."""
        batches = (self.reader(self.samples[run], frames) for frames in self.batches(selection.frames))
        parts = [self.encoding.encode(values, selection.cells) for values in batches]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def fields(self, sample: Sample, times: Sequence[float] | None = None) -> Fields:
        """Any run, of this dataset or not, in physical units on the layout. Fill values are NaN."""
        layout = self.layout if times is None else replace(self.layout, t=np.array(times, dtype=float))
        return sample.fields(layout, self.statistics.fills)

    def batches(self, frames: np.ndarray) -> list[np.ndarray]:
        """The frames in groups that are small enough to read from one run at a time."""
        size = max(1, int(READ_BYTES // (4 * math.prod(self.layout.shape[1:]))))
        return [frames[start : start + size] for start in range(0, len(frames), size)]

    @property
    def frame_bytes(self) -> int:
        """What one frame of `table` takes, with room for the copies that predicting from it makes."""
        return 4 * (len(self) + 4) * self.encoding.channels * self.layout.domain.size

    @property
    def ranges(self) -> np.ndarray:
        """Each field's range over the runs, and zero for a constant one."""
        return self.statistics.extremes.ranges

    def truth(self, run: int) -> np.ndarray:
        """A run's subsample in physical units, with NaN where it has no value."""
        channels = self._subsample_table[run]
        values = self.encoding.decode(channels, self.subsample.cells)
        self.encoding.open_holes(channels, values)
        return values

    def error(self, predicted: np.ndarray, truth: np.ndarray) -> float:
        """The error of a whole history, from two sets of physical fields on the subsample."""
        sums = cell_sums(np.abs(predicted - truth), self.subsample_layout.domain.weights)
        return relative_error(field_means(sums, self.frame_weights), self.ranges)

    @cached_property
    def varying(self) -> np.ndarray:
        """(frames, fields, cells) of the subsample: where the runs differ by more than rounding."""
        fields = len(self.layout.names)
        return (
            np.ptp(self._subsample_table, axis=0)[:, :fields] * self.encoding.importance[:fields, None]
            > ALIKE
        )

    @cached_property
    def encoding(self) -> Encoding:
        return Encoding(self.layout, self.roles, self.statistics)

    @cached_property
    def reader(self) -> SampleReader:
        return SampleReader(self.space, self.layout, self.samples, self.statistics.fills)

    @cached_property
    def statistics(self) -> FieldStatistics:
        known, record = self._saved or (frozenset(), {})
        fills = np.array(record.get("fills", [np.nan] * len(self.layout.names)), dtype=float)
        new = [sample for sample in self.samples if sample.key not in known]
        found = np.fmax.reduce([fills, *(sample.fill_values(self.layout) for sample in new)])
        if known and np.array_equal(found, fills, equal_nan=True):
            reference = self._reference([sample for sample in self.samples if sample.key in known], fills)
            statistics = FieldStatistics.from_json(record, known, reference)
        else:
            new = list(self.samples)
            statistics = FieldStatistics.empty(self.layout, self._reference(new, found), found)
        for sample in new:
            present = np.isin(self.layout.names, sample.layout.names)
            for frames in self.batches(self.all_frames):
                values = sample.on(self.layout.at(frames), found)
                statistics = statistics.including(self.layout, frames, values, present, self.roles)
        logarithmic = self._logarithmic(statistics) if new else statistics.logarithmic
        return replace(statistics, runs=frozenset(self.keys), logarithmic=logarithmic)

    def _hold(self, samples: Iterable[Sample]) -> None:
        by_key = {sample.key: sample for sample in samples}
        self.keys = sorted(by_key, key=lambda key: (point_key(by_key[key].params), key))
        self.samples = tuple(by_key[key] for key in self.keys)
        self.points = self.space.to_unit(sample.params for sample in self.samples)
        self.cache = ArrayCache()
        for cached in ("_subsample_table", "_frames", "varying"):
            self.__dict__.pop(cached, None)

    def _keep(self, frames: np.ndarray) -> None:
        layout = self.layout
        cells, domain = layout.domain.subsample(subsample_cells(layout, len(frames), len(self)))
        self.subsample = Selection(frames, None if len(cells) == layout.domain.size else cells)
        self.subsample_layout = replace(layout.at(frames), domain=domain)
        nearest = np.searchsorted((frames[1:] + frames[:-1]) / 2, self.all_frames)
        self.frame_weights = np.bincount(nearest) / len(nearest)

    def _reference(self, samples: Sequence[Sample], fills: np.ndarray) -> np.ndarray:
        """A first frame, with each field from the first of these runs that has it."""
        owners = [next(s for s in samples if name in s.layout.names) for name in self.layout.names]
        first = {id(owner): owner for owner in owners}
        frames = {name: owner.on(self.layout.at(np.array([0])), fills)[0] for name, owner in first.items()}
        return np.array([frames[id(owner)][field] for field, owner in enumerate(owners)])

    def _logarithmic(self, statistics: FieldStatistics) -> tuple[str, ...]:
        extremes, layout = statistics.extremes, self.layout
        fields = np.flatnonzero(spans_decades(extremes.low, extremes.high))
        if not len(fields):
            return ()
        read, runs = (
            SampleReader(self.space, layout, self.samples, statistics.fills),
            self.spread_runs(TRIED_RUNS),
        )
        frames = self.subsample.frames[
            np.unique(np.linspace(0, len(self.subsample.frames) - 1, 8).astype(int))
        ]
        cells, _ = layout.domain.subsample(TRIED_VALUES // len(frames))
        values = np.array(
            [read(self.samples[run], frames)[:, fields][..., cells] for run in runs], dtype=float
        )
        tried = (values > 0).all(axis=0) & extremes.changing[fields][:, cells]
        return tuple(
            layout.names[field]
            for place, field in enumerate(fields)
            if suits_logarithm(self.points[runs], values[:, :, place][:, tried[:, place]])
        )

    @cached_property
    def _frames(self) -> FrameCache[np.ndarray]:
        return FrameCache(np.full(len(self.all_frames), self.frame_bytes))

    @cached_property
    def _subsample_table(self) -> np.ndarray:
        earlier, self._earlier = self._earlier, None
        reusable = (
            earlier is not None
            and "_subsample_table" in earlier.__dict__
            and earlier.subsample == self.subsample
            and earlier.encoding.encodes_like(self.encoding)
        )
        rows = dict(zip(earlier.keys, earlier._subsample_table, strict=True)) if earlier and reusable else {}
        # A field that a run lacks comes from its neighbours, which may have changed.
        whole = {s.key for s in self.samples if set(s.layout.names) >= set(self.layout.names)}
        known = {key: row for key, row in rows.items() if key in whole}
        return self.cache.remembered("subsample", lambda: self._load(self.subsample, known))

    def _load(self, selection: Selection, known: Mapping[str, np.ndarray] | None = None) -> np.ndarray:
        cells = self.layout.domain.size if selection.cells is None else len(selection.cells)
        table = np.empty((len(self), len(selection.frames), self.encoding.channels, cells), np.float32)

        def fill(first: int, last: int) -> None:
            for run in range(first, last):
                row = (known or {}).get(self.keys[run])
                table[run] = self.encoded(run, selection) if row is None else row

        in_threads(fill, len(self), table.nbytes)
        return table
