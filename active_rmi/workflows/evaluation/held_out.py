"""Runs to test against or to replay: a folder of them, or fresh random ones."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from active_rmi.config import Config
from active_rmi.data.fields import Fields, Layout
from active_rmi.data.run import Run, point_key
from active_rmi.data.space import Params
from active_rmi.errors import InputError, OutputError
from active_rmi.io.professor import read_arrays, read_point, run_files
from active_rmi.io.runfile import read_fields, read_layout
from active_rmi.store import Store

if TYPE_CHECKING:
    from active_rmi.learner import Sample

MAX_HELD_OUT = 10_000
HELD_OUT_SEED = 2**32  # beyond any campaign's seed, so that no strategy draws the same points

HeldOut = int | Path | str  # a number of fresh runs, or a folder


@dataclass(frozen=True, eq=False)
class StoredRun:
    params: Params
    file: Path
    is_ours: bool = False  # a campaign wrote it, so its frames can be read singly and need no checks

    def read(self, config: Config, layout: Layout | None = None) -> Fields:
        """On the given layout, or else on the one that this run would settle."""
        try:
            fields = config.output.read(read_arrays(self.file, config.output))
            return fields.resampled(layout or config.output.layout_from(fields.layout))
        except OutputError as error:
            raise InputError(f"{self.file} cannot be used: {error}.") from error

    def sample(self, config: Config, layout: Layout) -> "Sample":
        from active_rmi.learner import Sample

        return Sample(repr(point_key(self.params)), self.params, partial(self._frames, config, layout))

    def _frames(self, config: Config, layout: Layout, frames: np.ndarray) -> np.ndarray:
        if self.is_ours and read_layout(self.file).to_json() == layout.to_json():
            return read_fields(self.file, frames).values
        return self.read(config, layout.at(frames)).values


def completed(runs: list[Run]) -> list[StoredRun]:
    return [StoredRun(run.params, run.file, True) for run in runs if run.file]


def stored_runs(folder: Path | str, config: Config) -> list[StoredRun]:
    """The distinct runs of a campaign's folder, or of one in Professor's layout."""
    store = Store(folder)
    if store.exists():
        runs = [StoredRun(config.space.parse(run.params), run.file, True) for run in completed(store.runs())]
    else:
        runs = [StoredRun(_point(file, config), file) for file in run_files(store.folder)]
    if not runs:
        raise InputError(f"{folder} holds no runs: it should be a campaign, or a folder of HDF5 files.")
    return list({point_key(run.params): run for run in runs}.values())


def random_points(config: Config, count: int) -> list[Params]:
    """Uniform points that are the same each time. More of them begin with the fewer."""
    check_count(count)
    rows = np.random.default_rng(HELD_OUT_SEED).random((count, config.space.dimension))
    return list({point_key(point): point for point in map(config.space.from_unit, rows)}.values())


def check_count(count: int) -> None:
    if not 2 <= count <= MAX_HELD_OUT:
        raise InputError(f"Hold out 2 to {MAX_HELD_OUT:,} runs, not {count}.")


def _point(file: Path, config: Config) -> Params:
    try:
        return read_point(file, config.space)
    except OutputError as error:
        raise InputError(f"{file} cannot be used: {error}.") from error
