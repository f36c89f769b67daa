"""Runs to test against or to replay: a folder of them, or fresh random ones."""

from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from active_rmi.config import Config
from active_rmi.data.arrays import read_arrays
from active_rmi.data.fields import Fields, Layout
from active_rmi.data.output import Output
from active_rmi.data.run import Run, point_key
from active_rmi.data.sample import Sample
from active_rmi.data.space import Params
from active_rmi.errors import InputError, OutputError
from active_rmi.io.professor import find_runs, read_file, read_frames, run_files
from active_rmi.store import Store
from active_rmi.store.catalog import Stamp, stamp

MAX_HELD_OUT = 10_000
HELD_OUT_SEED = 2**32  # beyond any campaign's seed, so that no strategy draws the same points

HeldOut = int | Path | str  # a number of fresh runs, or a folder


def completed(store: Store, runs: Iterable[Run]) -> list[Sample]:
    return [store.sample(run) for run in runs if run.file]


def stored_runs(folder: Path | str, config: Config) -> list[Sample]:
    """The runs of a campaign's folder, or of one in Professor's layout: one for each feasible point."""
    store = Store(folder)
    if store.exists():
        runs = [
            replace(s, params=config.space.parse(s.params), free=False)
            for s in completed(store, store.runs())
        ]
    else:
        found, unusable = find_runs(run_files(store.folder), config.space)
        for file, error in unusable.items():
            raise InputError(f"{file} cannot be used: {error}.")
        runs = [_foreign(params, tuple(files), by_frame, config) for params, files, by_frame in found]
    if not runs:
        raise InputError(f"{folder} holds no runs: it should be a campaign, or a folder of HDF5 files.")
    if not (runs := [run for run in runs if not config.space.broken(run.params)]):
        raise InputError(f"Every run in {folder} breaks a constraint.")
    return list({point_key(run.params): run for run in runs}.values())


def check_fit(runs: Iterable[Sample], layout: Layout) -> None:
    """Refuse held-out runs that cannot be brought onto the campaign's layout."""
    for run in runs:
        try:
            if not set(run.layout.names) & set(layout.names):
                raise OutputError(f"it has none of the fields {', '.join(layout.names)}")
            layout.check_resamples(run.layout)
        except OutputError as error:
            raise InputError(f"The held-out run at {run.params} cannot be used: {error}.") from error


def random_points(config: Config, count: int) -> list[Params]:
    """Points from the distributions, which are the same each time. More of them begin with the fewer."""
    check_count(count)
    return list({point_key(point): point for point in config.space.random(count, HELD_OUT_SEED)}.values())


def check_count(count: int) -> None:
    if not 2 <= count <= MAX_HELD_OUT:
        raise InputError(f"Hold out 2 to {MAX_HELD_OUT:,} runs, not {count}.")


def _foreign(params: Params, files: tuple[Path, ...], by_frame: bool, config: Config) -> Sample:
    """It is checked whole now, and read whole again whenever some of it is wanted."""
    source = files, by_frame, config.output.model_dump_json(), tuple(map(stamp, files))
    try:
        return replace(Sample.of(params, _whole(*source)), read=partial(_frames, source))
    except OutputError as error:
        raise InputError(f"{files[0]} cannot be used: {error}.") from error


def _frames(source: tuple, frames: np.ndarray) -> np.ndarray:
    return _whole(*source).flat[frames]


@lru_cache(maxsize=1)
def _whole(files: tuple[Path, ...], by_frame: bool, output: str, versions: tuple[Stamp, ...]) -> Fields:
    settings = Output.model_validate_json(output)
    return read_arrays(read_frames(files, settings) if by_frame else read_file(files[0], settings), settings)
