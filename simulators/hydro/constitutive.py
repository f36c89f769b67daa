"""Stress from strain.

Everything is single precision and free of calls to pow and exp, so that it vectorises once inlined.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import float32 as f32

from active_rmi.simulators.hydro.compiling import HALF, ONE, SOURCE_CHECKSUM, THREE, TWO, ZERO, inlined
from active_rmi.simulators.hydro.materials import ROOM_TEMPERATURE, Material
from active_rmi.simulators.hydro.particles import LANES, SPLINE_VARIANCE, Block, Sample

TINY = f32(1e-15)
# Below this fraction of its normal density, a particle's further growth is void, which carries no load.
POROUS_BELOW = f32(0.9)
LEAST_DENSITY = f32(1e-3)  # of the normal density
LEAST_STIFFNESS = f32(0.1)  # of the shear modulus: bounds the plastic strain of the step in which it melts
MELT_RANGE = f32(200)  # K below melting over which strength fades: a sudden loss would make the output jump
POLE_MARGIN = f32(0.25)  # the least denominator of the Hugoniot fit; Lucite reaches it at 3 Mbar
COLD_CURVE_RANGE = 0.6  # of compression; copper needs over 2 Mbar to get there
COLD_TERMS = ("cold_2", "cold_3", "cold_4")

CONSTANTS = np.dtype(
    [(name, np.float32) for name in (*Material.model_fields, *COLD_TERMS, f"v{SOURCE_CHECKSUM}")]
)
Constants = Any  # one record of CONSTANTS


def tabulate(materials: Sequence[Material]) -> np.ndarray:
    rows = [(*material.model_dump().values(), *_fit_cold_energy(material), 0) for material in materials]
    return np.array(rows, CONSTANTS)


def _fit_cold_energy(material: Material) -> np.ndarray:
    """Coefficients of μ², μ³ and μ⁴ in the energy along the isentrope, de = p dρ / ρ²."""
    compression, step = np.linspace(0, COLD_CURVE_RANGE, 61, retstep=True)

    def slope(mu: float, energy: float) -> float:
        return float(mie_gruneisen.py_func(material, mu, energy)) / (material.density * (1 + mu) ** 2)

    energy = [0.0]
    for mu in compression[:-1]:
        energy.append(energy[-1] + step * slope(mu + step / 2, energy[-1] + step / 2 * slope(mu, energy[-1])))
    return np.linalg.lstsq(compression[:, None] ** np.arange(2, 5), np.array(energy))[0]


@inlined
def mie_gruneisen(material: Constants, compression: f32, energy: f32) -> f32:
    """Pressure at μ = ρ/ρ0 − 1 and specific internal energy e. The fit is linear in tension."""
    mu = max(compression, ZERO)
    numerator = ONE + (ONE - HALF * material.gruneisen) * mu - HALF * material.gruneisen_slope * mu * mu
    denominator = max(ONE - (material.hugoniot_slope - ONE) * mu, POLE_MARGIN)
    cold = material.sound_speed * material.sound_speed * compression * numerator / (denominator * denominator)
    return material.density * (cold + (material.gruneisen + material.gruneisen_slope * mu) * energy)


@inlined
def shear_factor(material: Constants, compression: f32, energy: f32, pressure: f32) -> f32:
    """Steinberg and Guinan's G / G0, which also scales the yield strength."""
    mu = max(compression, ZERO)
    cold_energy = mu * mu * (material.cold_2 + mu * (material.cold_3 + mu * material.cold_4))
    heating = max(energy - cold_energy, ZERO) / material.specific_heat
    length_ratio = (THREE + compression) / (THREE + TWO * compression)  # Padé form of (ρ0/ρ)^(1/3)
    factor = (
        ONE + material.pressure_stiffening * pressure * length_ratio - material.thermal_softening * heating
    )
    solid = (material.melt_temperature - f32(ROOM_TEMPERATURE) - heating) / MELT_RANGE
    return max(factor, ZERO) * min(max(solid, ZERO), ONE)


@inlined
def hardening_growth(material: Constants, plastic_strain: f32, increment: f32) -> f32:
    """The factor by which (1 + β εp)^n grows in a step, in a Padé form that is right to second order."""
    relative = material.hardening * increment / (ONE + material.hardening * plastic_strain)
    exponent = material.hardening_exponent
    return (TWO + (ONE + exponent) * relative) / (TWO + (ONE - exponent) * relative)


@inlined
def shock_viscosity(material: Constants, density: f32, velocity_jump: f32) -> f32:
    """The von Neumann-Richtmyer pressure, from the divergence times the cell size."""
    closing = max(-velocity_jump, ZERO)
    return density * closing * (material.linear_viscosity * material.sound_speed + closing)


@inlined
def update_stress(block: Block, sample: Sample, material: Constants, step: f32) -> None:
    """Strain a block's particles by the sampled velocity gradient, and load them with the new stress.

    Several short loops run faster than one, whose chain of divisions the processor could not overlap.
    """
    for k in range(LANES):
        ux, uy, vx, vy = sample.ux[k], sample.uy[k], sample.vx[k], sample.vy[k]
        swelling = step * (ux + vy + step * (ux * vy - uy * vx))
        block.compression[k] = max((block.compression[k] - swelling) / (ONE + swelling), LEAST_DENSITY - ONE)
        pressure = mie_gruneisen(material, block.compression[k], sample.energy[k])
        block.pressure[k] = max(pressure, -material.tensile_limit)

    if material.shear_modulus > ZERO:
        update_deviator(block, sample, material, step)

    for k in range(LANES):
        density = material.density * (ONE + block.compression[k])
        pressure = block.pressure[k] + shock_viscosity(material, density, sample.ux[k] + sample.vy[k])
        impulse = step / (SPLINE_VARIANCE * max(density, POROUS_BELOW * material.density))
        block.affine_ux[k] = sample.ux[k] - impulse * (block.deviator_xx[k] - pressure)
        block.affine_uy[k] = sample.uy[k] - impulse * block.deviator_xy[k]
        block.affine_vx[k] = sample.vx[k] - impulse * block.deviator_xy[k]
        block.affine_vy[k] = sample.vy[k] - impulse * (block.deviator_yy[k] - pressure)


@inlined
def update_deviator(block: Block, sample: Sample, material: Constants, step: f32) -> None:
    """An elastic trial stress at the Jaumann rate, then a radial return to the yield surface."""
    for k in range(LANES):
        sample.shear_factor[k] = shear_factor(
            material, block.compression[k], sample.energy[k], block.pressure[k]
        )

    for k in range(LANES):
        shear = sample.shear_factor[k] * material.shear_modulus
        ux, uy, vx, vy = sample.ux[k], sample.uy[k], sample.vx[k], sample.vy[k]
        xx, yy, xy = block.deviator_xx[k], block.deviator_yy[k], block.deviator_xy[k]
        mean_rate, spin = (ux + vy) / THREE, uy - vx
        block.deviator_xx[k] += step * (TWO * shear * (ux - mean_rate) + spin * xy)
        block.deviator_yy[k] += step * (TWO * shear * (vy - mean_rate) - spin * xy)
        block.deviator_xy[k] += step * (shear * (uy + vx) + HALF * spin * (yy - xx))

    for k in range(LANES):
        xx, yy, xy = block.deviator_xx[k], block.deviator_yy[k], block.deviator_xy[k]
        von_mises = np.sqrt(THREE * (xx * xx + yy * yy + xx * yy + xy * xy))
        hardened = min(material.yield_strength * block.hardening[k], material.max_yield_strength)
        strength = sample.shear_factor[k] * hardened
        scale = min(strength / (von_mises + TINY), ONE)
        block.deviator_xx[k], block.deviator_yy[k], block.deviator_xy[k] = scale * xx, scale * yy, scale * xy
        sample.excess_stress[k] = max(von_mises - strength, ZERO)

    for k in range(LANES):
        shear = sample.shear_factor[k] * material.shear_modulus
        flow = sample.excess_stress[k] / max(THREE * shear, LEAST_STIFFNESS * material.shear_modulus)
        block.hardening[k] *= hardening_growth(material, block.plastic_strain[k], flow)
        block.plastic_strain[k] += flow
