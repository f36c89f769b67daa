"""Checks an observation against a campaign, and has the learner explain it."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from active_rmi.analysis.lookup import CampaignSource, layout_of, opened
from active_rmi.data.fields import Fields, Layout
from active_rmi.data.observation import UNNAMED, Observation, field_named, observe
from active_rmi.data.progress import Report, silent
from active_rmi.data.space import Params, Space
from active_rmi.errors import InputError

if TYPE_CHECKING:
    from active_rmi.analysis.invert.verdict import Inversion

Observed = Path | str | Fields | Mapping[str, Any] | np.ndarray


def invert(
    campaign: CampaignSource,
    observed: Observed,
    *,
    fields: str | Sequence[str] = (),
    frame: int | None = None,
    mask: Path | str | np.ndarray | None = None,
    known: Mapping[str, object] | None = None,
    time: float | None = None,
    noise: float | Mapping[str, float] | None = None,
    report: Report = silent,
) -> "Inversion":
    """The parameters and time that explain a frame: a file, arrays by name, or one array.

    Args:
        campaign: A Campaign, or its folder.
        observed: The frame. Cells that are NaN are hidden.
        fields: Those to use. By default, all that it has.
        frame: Which of its frames, if it has several.
        mask: True where a cell is hidden.
        known: The parameters that are not sought.
        time: The frame's, if it is known.
        noise: Its standard deviation, in the field's units: one number, or one for each field.
        report: Is told of progress.
    """
    campaign = opened(campaign)
    layout, space = layout_of(campaign), campaign.store.config.space
    observation = _observation(observed, layout, [fields] if isinstance(fields, str) else fields, frame, mask)
    fixed, levels = _known(known or {}, space), _noise(noise, observation, layout)
    if time is not None:
        layout.time_stencil([time])
    cells, unknowns = (
        np.isfinite(observation.values).sum(),
        space.dimension - len(fixed) + (time is None and len(layout.t) > 1),
    )
    if cells < max(unknowns, 1) + bool(layout.domain.shape):  # in space, one more shows the noise
        raise InputError(f"{cells} observed values cannot fix {unknowns} unknowns. Unmask more cells.")
    model = campaign.model()
    from active_rmi.analysis.invert.problem import Problem
    from active_rmi.analysis.invert.verdict import solve

    return solve(Problem(model, observation, fixed, time), levels, report)


def _observation(
    observed: Observed, layout: Layout, names: Sequence[str], frame: int | None, mask: Any
) -> Observation:
    from active_rmi.io.observation_files import read_mask, read_observed

    if isinstance(observed, Path | str):
        arrays, frame = read_observed(Path(observed).expanduser(), layout, frame)
    elif isinstance(observed, Fields):
        arrays = {name: observed[name] for name in (*observed.layout.domain.arrays, *observed.layout.names)}
    else:
        arrays = dict(observed) if isinstance(observed, Mapping) else {UNNAMED: observed}
    if mask is not None:
        arrays["mask"] = read_mask(Path(mask).expanduser(), layout) if isinstance(mask, Path | str) else mask
    return observe(arrays, layout, names, frame)


def _known(given: Mapping[str, object], space: Space) -> Params:
    names = {space.resolve_name(name) for name in given}
    rest = {name: value for name, value in space.centre.items() if name not in names}
    return {name: value for name, value in space.parse({**given, **rest}).items() if name in names}


def _noise(given: float | Mapping[str, float] | None, observation: Observation, layout: Layout) -> Params:
    names = observation.layout.names
    if given is not None and not isinstance(given, Mapping):
        if len(names) > 1 and given:
            raise InputError(f"Fields differ in their units, so give each its noise: {names[0]}={given}.")
        given = dict.fromkeys(names, given)
    levels = {field_named(name, layout): level for name, level in (given or {}).items()}
    for name, level in levels.items():
        if not 0 <= level < math.inf:
            raise InputError(f"The noise of {name} is a standard deviation, of zero or more, not {level}.")
    return levels
