"""Reads what a user has measured, and checks it against a campaign."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from active_rmi.analysis.lookup import QuantitySource, find_quantities
from active_rmi.config import Config
from active_rmi.data.arrays import read_arrays
from active_rmi.data.fields import Fields, Layout
from active_rmi.data.observation import UNNAMED, Observation, field_named, observe
from active_rmi.data.output import Output
from active_rmi.data.quantity import Quantity
from active_rmi.errors import InputError, OutputError

Observed = Path | str | Fields | Mapping[str, Any] | np.ndarray
Levels = float | Mapping[str, float] | None  # standard deviations: one, or one for each field and quantity
MOST_OBSERVATIONS = 32


@dataclass(frozen=True)
class Measurements:
    """`noise` and `discrepancy` are the given standard deviations, by a field's or quantity's name."""

    observations: list[Observation]
    quantities: dict[Quantity, float]
    noise: dict[str, float]
    discrepancy: dict[str, float]


def read_observations(
    observed: Observed | Sequence[Observed],
    layout: Layout,
    names: Sequence[str],
    frame: int | Sequence[int | None] | None,
    time: float | Sequence[float | None] | None,
    mask: Any,
) -> list[Observation]:
    """One `frame` serves every source. Otherwise there is one, and one `time`, for each."""
    sources: list[Any] = list(observed) if _are_several(observed) else [observed]  # type: ignore[arg-type]
    if len(sources) > MOST_OBSERVATIONS:
        raise InputError(
            f"Give at most {MOST_OBSERVATIONS} observations. A history can be one, with its times as t."
        )
    frames = list(frame) if isinstance(frame, Sequence) else [frame] * len(sources)
    times = list(time) if isinstance(time, Sequence) else [time] * (len(sources) if time is None else 1)
    for name, given in (("frame", frames), ("time", times)):
        if len(given) != len(sources):
            raise InputError(
                f"Give one {name} for each of the {len(sources)} observations, in order, or none."
            )
    observations = []
    for source, own_frame, own_time in zip(sources, frames, times, strict=True):
        observation = _observation(source, layout, names, own_frame, mask, several=len(sources) > 1)
        if own_time is not None:
            layout.time_stencil([own_time])
            if len(observation.values) > 1:
                raise InputError("A history has its own times. Give it no time, or pick one frame of it.")
            observation = replace(observation, times=np.array([own_time], float))
        observations.append(observation)
    return observations


def gather(
    observations: list[Observation],
    quantities: Mapping[QuantitySource, float],
    noise: Levels,
    discrepancy: Levels,
    config: Config,
    layout: Layout,
) -> Measurements:
    wanted = find_quantities(config, quantities) if quantities else []
    measured = dict(zip(wanted, map(float, quantities.values()), strict=True))
    if not (observations or measured):
        raise InputError("Give something that was measured: a file, or a quantity as -q NAME=VALUE.")
    for quantity, value in measured.items():
        if not math.isfinite(value):
            raise InputError(f"The measured {quantity.name} must be a finite number, not {value}.")
    fields = [name for observation in observations for name in observation.layout.names]
    names = list(dict.fromkeys([*fields, *(quantity.name for quantity in wanted)]))
    levels = (
        _levels(given, what, names, layout)
        for given, what in ((noise, "noise"), (discrepancy, "discrepancy"))
    )
    return Measurements(observations, measured, *levels)


def _are_several(observed: object) -> bool:
    """A list of numbers, or of rows of them, is one frame."""
    kinds = Path | str | Fields | Mapping | np.ndarray
    return isinstance(observed, list | tuple) and all(isinstance(own, kinds) for own in observed)


def _observation(
    source: Observed, layout: Layout, names: Sequence[str], frame: int | None, mask: Any, *, several: bool
) -> Observation:
    from active_rmi.io.observation_files import read_mask, read_observed
    from active_rmi.simulators.readers import by_name

    arrays: dict[str, Any]
    try:
        if isinstance(source, Path | str):
            file = Path(source).expanduser()
            if file.is_file() and by_name.is_output(file) and file.suffix.lower() not in (".npy", ".npz"):
                arrays = dict(by_name.read_files([file], Output()))
            else:
                arrays, frame = read_observed(file, layout, frame)
        elif isinstance(source, Fields) or hasattr(source, "coords"):
            run = source if isinstance(source, Fields) else read_arrays(source)
            arrays = run.layout.arrays | {name: run[name] for name in run.layout.names}
        else:
            arrays = dict(source) if isinstance(source, Mapping) else {UNNAMED: source}
    except OutputError as error:
        raise InputError(f"The observation cannot be read: {error}.") from error
    if mask is not None:
        arrays["mask"] = read_mask(Path(mask).expanduser(), layout) if isinstance(mask, Path | str) else mask
    held = {key.casefold() for key in arrays}
    own = [name for name in names if name.casefold() in held] if several else []
    return observe(arrays, layout, own or names, frame)


def _levels(given: Levels, what: str, names: list[str], layout: Layout) -> dict[str, float]:
    if given is not None and not isinstance(given, Mapping):
        if len(names) > 1 and given:
            raise InputError(f"Fields differ in their units, so give each its {what}: {names[0]}={given}.")
        given = dict.fromkeys(names, given)
    spelled = {name.casefold(): name for name in names}
    levels = {
        spelled.get(name.casefold()) or field_named(name, layout): v for name, v in (given or {}).items()
    }
    for name, level in levels.items():
        if not 0 <= level < math.inf:
            raise InputError(f"The {what} of {name} is a standard deviation, of zero or more, not {level}.")
    return levels
