"""The inviscid Burgers benchmark of gLaSDI (He et al., 2023): u_t + u u_x = 0, periodic on [-3, 3].

A Gaussian of height `a` and width `w` is advanced to t = 1 by backward Euler with upwind differences.
"""

from pathlib import Path

import numpy as np
from pydantic import BaseModel, ConfigDict, Field
from scipy.linalg import solve_banded

from active_rmi.data.evidence import Evidence

NEWTON_TOLERANCE = 1e-10
NEWTON_STEPS = 20


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid")

    points: int = Field(default=1001, ge=4, le=100_001)
    steps: int = Field(default=1000, ge=1, le=100_000)

    @property
    def x(self) -> np.ndarray:
        """The last point is the periodic image of the first."""
        return np.linspace(-3.0, 3.0, self.points)


def initial_state(params: dict[str, float], **options: int) -> dict[str, np.ndarray]:
    if set(params) != {"a", "w"} or min(params.values()) <= 0:
        raise ValueError(f"Burgers needs a positive height a and width w, not {params}")
    return {"u": params["a"] * np.exp(-0.5 * (Settings(**options).x / params["w"]) ** 2)}


def simulate(params: dict[str, float], workdir: Path, **options: int) -> dict[str, np.ndarray]:
    settings = Settings(**options)
    t, x = np.linspace(0.0, 1.0, settings.steps + 1), settings.x
    history = [initial_state(params, **options)["u"][:-1]]
    for _ in range(settings.steps):
        history.append(_step(history[-1], (t[1] - t[0]) / (x[1] - x[0])))
    u = np.array(history)
    return {"t": t, "x": x, "u": np.concatenate([u, u[:, :1]], axis=1)}


def residual(evidence: Evidence) -> float:
    """An indicator: the mean 2-norm by which predicted steps miss the solver's own discrete equation."""
    t, x = evidence.fields["t"], evidence.fields["x"]
    u = evidence.fields["u"][:, :-1].astype(float)
    before = evidence.pairs
    courant = (t[before + 1] - t[before])[:, None] / (x[1] - x[0])
    return float(np.linalg.norm(_residual(u[before + 1], u[before], courant), axis=1).mean())


def _residual(u: np.ndarray, previous: np.ndarray, courant: float | np.ndarray) -> np.ndarray:
    return u - previous + courant * u * (u - np.roll(u, 1, axis=-1))


def _step(previous: np.ndarray, courant: float) -> np.ndarray:
    u = previous.copy()
    for _ in range(NEWTON_STEPS):
        miss = _residual(u, previous, courant)
        if np.abs(miss).max() < NEWTON_TOLERANCE:
            return u
        # The Jacobian's one periodic entry is left out. The residual keeps it, so the answer is exact.
        bands = np.array([1 + courant * (2 * u - np.roll(u, 1)), -courant * np.roll(u, -1)])
        u -= solve_banded((1, 0), bands, miss, check_finite=False)
    raise ArithmeticError("Newton's method did not converge: take more steps")
