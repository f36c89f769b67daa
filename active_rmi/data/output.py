"""The `[output]` table: the fields, times and grid that a user chooses for a campaign."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from active_rmi.data.section import Section

Count = Annotated[int, Field(ge=1, le=100_000)]
COUNT_KEYS = {"t": "frames", "z": "layers", "y": "rows", "x": "columns"}


class Output(Section):
    """`t` runs from the first frame to the last; `x`, `y` and `z` are the outer edges of the cells."""

    fields: Annotated[list[str], Field(min_length=1)] | None = None
    t: tuple[float, float] | None = None
    x: tuple[float, float] | None = None
    y: tuple[float, float] | None = None
    z: tuple[float, float] | None = None
    frames: Count | None = None
    layers: Count | None = None
    rows: Count | None = None
    columns: Count | None = None
    units: dict[str, str] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check(self) -> Self:
        for axis, count in COUNT_KEYS.items():
            span = getattr(self, axis)
            if span and span[0] >= span[1]:
                raise ValueError(f"{axis} must run from low to high")
            if getattr(self, count) and not span:
                raise ValueError(f"{count} needs {axis} = [low, high] beside it")
        if self.fields and len({*self.fields, *"txy"}) < len(self.fields) + 3:
            raise ValueError("fields must differ from each other, and from t, x and y")
        return self

    def span(self, axis: str) -> tuple[float, float] | None:
        return getattr(self, axis)

    def even(self, axis: str, count: int | None = None) -> np.ndarray | None:
        """So many times or cell centres over the axis's span; by default as many as the table asks for."""
        span, count = self.span(axis), count or getattr(self, COUNT_KEYS[axis])
        if not (span and count):
            return None
        low, high = span
        if axis == "t":
            return np.linspace(low, high, count)
        return low + (np.arange(count) + 0.5) * (high - low) / count
