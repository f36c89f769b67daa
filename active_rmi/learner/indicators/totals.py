"""The variance over time of totals that should be conserved (Jekel et al., 2022)."""

from functools import partial

import numpy as np

from active_rmi.data.evidence import Evidence

ROUNDING = 1e-11  # a relative variance below this is only float32's


def mass_variance(evidence: Evidence) -> float | None:
    density = evidence.role("density")
    if density is None or "mass" not in evidence.conserved:
        return None
    return _relative_variance(evidence, [density])


def momentum_variance(evidence: Evidence) -> float | None:
    density = evidence.role("density")
    velocities = [
        evidence.role(f"velocity_{axis}") for axis in "xy" if f"momentum_{axis}" in evidence.conserved
    ]
    momenta = [density * velocity for velocity in velocities if density is not None and velocity is not None]
    return _relative_variance(evidence, momenta) if momenta else None


def _relative_variance(evidence: Evidence, amounts: list[np.ndarray]) -> float:
    layout = evidence.fields.layout
    heights, widths = (
        np.gradient(a) if a is not None and len(a) > 1 else np.ones(1) for a in (layout.y, layout.x)
    )
    total = partial(np.einsum, "yx,tyx->t", np.outer(heights, widths))  # `@` would set BLAS threads spinning
    totals, size = (
        np.array(list(map(total, amounts))),
        sum(total(np.abs(amount)).mean() for amount in amounts),
    )
    return max(float((totals / (size or 1.0)).var(axis=1).sum()), ROUNDING)
