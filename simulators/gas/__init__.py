"""Shocks in an ideal gas, in the unit square or cube. See docs/gas.md."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from active_rmi.simulators.gas.problems import GAMMA, PROBLEMS
from active_rmi.simulators.gas.solver import solve


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    problem: Literal["shock-bubble", "blast-wave"]
    dimensions: int = Field(default=2, ge=1, le=3)
    cells: int = Field(default=64, ge=4, le=4096)
    frames: int = Field(default=9, ge=2, le=1001)
    end_time: float = Field(default=0.4, gt=0, le=100)

    @property
    def axes(self) -> dict[str, np.ndarray]:
        return dict.fromkeys("xyz"[: self.dimensions], (np.arange(self.cells) + 0.5) / self.cells)


def initial_state(params: Mapping[str, float], **options: Any) -> dict[str, np.ndarray]:
    """Every field at the first time. `options` are the fields of `Settings`."""
    settings = Settings(**options)
    places = np.meshgrid(*settings.axes.values(), indexing="ij")[::-1]
    still = {f"velocity_{axis}": np.zeros_like(places[0]) for axis in settings.axes}
    return still | PROBLEMS[settings.problem].start(places, **params)


def simulate(params: Mapping[str, float], workdir: Path, **options: Any) -> dict[str, np.ndarray]:
    """The axes, and each field as (t, z, y, x). Nothing goes in `workdir`."""
    settings = Settings(**options)
    times, walls = np.linspace(0, settings.end_time, settings.frames), PROBLEMS[settings.problem].walls
    return (
        {"t": times}
        | settings.axes
        | solve(initial_state(params, **options), 1 / settings.cells, times, walls, GAMMA)
    )


def warm_up() -> None:
    """Load the compiled kernel once, in the process from which each run is forked."""
    simulate({"pressure": 1, "x_centre": 0.5}, Path(), problem="blast-wave", cells=4, end_time=0.01)
