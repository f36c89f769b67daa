"""The variance over time of totals that should be conserved (Jekel et al., 2022)."""

import numpy as np

from active_rmi.data.evidence import Evidence

ROUNDING = 1e-11  # a relative variance below this is only float32's


def mass_variance(evidence: Evidence) -> float | None:
    density = _scaled(evidence, "density")
    if density is None or "mass" not in evidence.conserved:
        return None
    return _relative_variance(evidence, [density])


def momentum_variance(evidence: Evidence) -> float | None:
    density = _scaled(evidence, "density")
    velocities = [
        evidence.role(f"velocity_{axis}") for axis in "xyz" if f"momentum_{axis}" in evidence.conserved
    ]
    momenta = [density * velocity for velocity in velocities if density is not None and velocity is not None]
    return _relative_variance(evidence, momenta) if momenta else None


def _scaled(evidence: Evidence, role: str) -> np.ndarray | None:
    """Over its range, so that no product with it overflows."""
    values = evidence.role(role)
    return None if values is None else values / (evidence.ranges[evidence.roles[role]] or 1.0)


def _relative_variance(evidence: Evidence, amounts: list[np.ndarray]) -> float | None:
    if len(evidence.fields.layout.t) < 2:
        return None
    totals = np.array([evidence.means(amount) for amount in amounts])
    size = sum(evidence.means(np.abs(amount)).mean() for amount in amounts)
    return max(float((totals / (size or 1.0)).var(axis=1).sum()), ROUNDING)
