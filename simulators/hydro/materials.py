"""Material constants: a Mie-Grüneisen equation of state, Steinberg-Guinan strength and a tensile limit."""

import math

from pydantic import BaseModel, ConfigDict, Field

ROOM_TEMPERATURE = 300.0


class Material(BaseModel):
    """In cm, g, µs, Mbar and K. With the default strength constants, the material is a fluid."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    density: float = Field(gt=0, le=30)  # ρ0
    sound_speed: float = Field(gt=0, le=3)  # c0
    hugoniot_slope: float = Field(ge=0, le=3)  # s
    gruneisen: float = Field(ge=0, le=4)  # Γ0
    gruneisen_slope: float = Field(default=0, ge=0, le=2)  # a
    tensile_limit: float = Field(default=0, ge=0, le=1)  # the pressure never falls below minus this
    linear_viscosity: float = Field(default=0.1, ge=0, le=1)  # more damps the ringing behind a shock

    shear_modulus: float = Field(default=0, ge=0, le=6)  # G0
    yield_strength: float = Field(default=0, ge=0, le=0.1)  # Y0
    max_yield_strength: float = Field(default=0.1, ge=0, le=0.1)  # Ymax
    hardening: float = Field(default=0, ge=0, le=1e4)  # β
    hardening_exponent: float = Field(default=0, ge=0, le=1)  # n
    pressure_stiffening: float = Field(default=0, ge=0, le=20)  # A
    thermal_softening: float = Field(default=0, ge=0, le=1e-2)  # B
    specific_heat: float = Field(default=1e-5, gt=0, le=1e-3)  # 1 J/(kg K) is 1e-8
    melt_temperature: float = Field(default=1e5, gt=ROOM_TEMPERATURE)

    def changed(self, **constants: float) -> "Material":
        """A validated copy with other values for some constants."""
        return Material(**(self.model_dump() | constants))

    def signal_speed(self, impact_speed: float) -> float:
        """An estimate of the fastest wave after an impact: the elastic speed, stiffened by the shock."""
        elastic = math.sqrt(self.sound_speed**2 + 4 / 3 * self.shear_modulus / self.density)
        return elastic + self.hugoniot_slope * impact_speed


COPPER = Material(
    density=8.93,
    sound_speed=0.394,
    hugoniot_slope=1.489,
    gruneisen=2.02,
    gruneisen_slope=0.47,
    tensile_limit=0.012,
    shear_modulus=0.477,
    yield_strength=0.0012,
    max_yield_strength=0.0064,
    hardening=36,
    hardening_exponent=0.45,
    pressure_stiffening=2.83,
    thermal_softening=3.77e-4,
    specific_heat=3.83e-6,
    melt_temperature=1790,
)
LUCITE = Material(
    density=1.185, sound_speed=0.2572, hugoniot_slope=1.536, gruneisen=0.97, tensile_limit=0.001
)
