"""The impact's settings and parameters, in cm, g, µs and Mbar."""

import math
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from active_rmi.simulators.hydro.materials import COPPER, LUCITE, Material

GrooveShape = Literal["cosine", "triangle"]


class Groove(NamedTuple):
    b: float  # depth
    q: float  # waves across the target
    s: float  # phase


NO_GROOVES = Groove(0, 0, 0)


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    cells: int = Field(default=256, ge=16, le=4096)
    rows: int = Field(default=128, ge=2, le=4096)
    columns: int = Field(default=64, ge=2, le=4096)
    frames: int = Field(default=51, ge=2, le=1001)
    end_time: float = Field(default=7.0, gt=0, le=20)
    window_right: float = Field(default=3.25, ge=1, le=20)

    impact_speed: float = Field(default=0.2, ge=0, le=0.3)
    target_thickness: float = Field(default=0.5, ge=0.1, le=2)
    free_face_amplitude: float = Field(default=0.1, ge=0, le=0.5)
    free_face_waves: float = Field(default=10, ge=0, le=100)
    groove_shape: GrooveShape = "cosine"
    # Offsets of the free face, at even steps from wall to wall. A spline through them is added to the ripple.
    knot_1: float = Field(default=0, ge=-0.5, le=0.5)
    knot_2: float = Field(default=0, ge=-0.5, le=0.5)
    knot_3: float = Field(default=0, ge=-0.5, le=0.5)
    knot_4: float = Field(default=0, ge=-0.5, le=0.5)

    copper: Material = COPPER
    lucite: Material = LUCITE
    strength: bool = True
    # Copper's two constants of most interest, at the top level so that they can be parameters.
    yield_strength: float | None = Field(default=None, ge=0, le=0.1)
    tensile_limit: float | None = Field(default=None, ge=0, le=1)

    @field_validator("copper", "lucite", mode="before")
    @classmethod
    def _keep_other_constants(cls, given: Any, info: ValidationInfo) -> Any:
        if not isinstance(given, Mapping):
            return given
        return cls.model_fields[str(info.field_name)].default.model_dump() | dict(given)

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.least_thickness <= 0:
            raise ValueError("free_face_amplitude must be less than target_thickness, with any knot added")
        initial = self.copper.yield_strength if self.yield_strength is None else self.yield_strength
        if initial > self.copper.max_yield_strength:
            raise ValueError(
                f"yield_strength exceeds copper.max_yield_strength ({self.copper.max_yield_strength} Mbar)"
            )
        return self

    @property
    def knots(self) -> tuple[float, ...]:
        return self.knot_1, self.knot_2, self.knot_3, self.knot_4

    @property
    def least_thickness(self) -> float:
        return self.target_thickness - self.free_face_amplitude + min(self.knots)

    def materials(self) -> tuple[Material, Material]:
        """Copper and Lucite, with the top-level settings applied."""
        no_strength = {} if self.strength else {"shear_modulus": 0.0, "yield_strength": 0.0}
        overrides = self.model_dump(include={"yield_strength", "tensile_limit"}, exclude_none=True)
        return self.copper.changed(**(overrides | no_strength)), self.lucite.changed(**no_strength)


NUMERIC_SETTINGS = tuple(
    name for name, field in Settings.model_fields.items() if field.annotation in (int, float, float | None)
)


def resolve(params: Mapping[str, float], options: Mapping[str, Any]) -> tuple[Groove, Settings]:
    """Split a run's parameters into the groove and the settings that they override, and check both."""
    if not set(Groove._fields) & set(params) and any(name.startswith("knot_") for name in params):
        params = {**NO_GROOVES._asdict(), **params}
    if unknown := [name for name in params if name not in Groove._fields + NUMERIC_SETTINGS]:
        raise ValueError(
            f"Unknown parameter {', '.join(unknown)}: the impact takes b, q and s, "
            f"and optionally {', '.join(NUMERIC_SETTINGS)}."
        )
    if missing := [name for name in Groove._fields if name not in params]:
        raise ValueError(f"Missing parameter {', '.join(missing)}: the impact needs b, q and s.")
    overrides = {name: value for name, value in params.items() if name in NUMERIC_SETTINGS}
    try:
        settings = Settings(**{**options, **overrides})
    except ValidationError as error:
        problems = (
            f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}"
            if problem["loc"]
            else str(problem["ctx"]["error"])
            for problem in error.errors()
        )
        raise ValueError(f"Bad impact setting: {'; '.join(problems)}") from None

    groove = Groove(*(float(params[name]) for name in Groove._fields))
    for name, value in groove._asdict().items():
        if not math.isfinite(value):
            raise ValueError(f"Parameter {name} must be finite, not {value}.")
    thinnest = settings.least_thickness
    if not 0 <= groove.b <= round(thinnest, 12):
        raise ValueError(
            f"Parameter b is {groove.b}, but must be from 0 to the target's least thickness, {thinnest:g}."
        )
    return groove, settings
