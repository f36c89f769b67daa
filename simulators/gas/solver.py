"""The Euler equations of an ideal gas on an even grid, split by dimension."""

from collections.abc import Collection, Mapping

import numpy as np

COURANT = 0.8


def solve(
    start: Mapping[str, np.ndarray],
    spacing: float,
    times: np.ndarray,
    walls: Collection[str],
    gamma: float = 1.4,
) -> dict[str, np.ndarray]:
    """Density, a velocity for each dimension, and pressure, each as (t, z, y, x).

    Args:
        start: The same fields at the first time, as (z, y, x), (y, x) or (x,). A missing velocity is zero.
        spacing: The width of a cell, which is the same each way.
        times: Rising. Steps are shortened to land on each.
        walls: The axes whose ends reflect, such as "yz". The others are open.
        gamma: The ratio of specific heats.
    """
    from active_rmi.simulators.gas.kernels import sweep  # numba is slow to import

    shape = start["density"].shape
    axes = "xyz"[: len(shape)]
    density, velocities = start["density"], [start.get(f"velocity_{axis}", 0.0) for axis in "xyz"]
    energy = start["pressure"] / (gamma - 1) + density * sum(np.square(v) for v in velocities) / 2
    cells = np.stack([density, *(density * v for v in velocities), energy], axis=-1, dtype=float)
    block = cells.reshape(*[1] * (3 - len(shape)), *cells.shape)
    sweeps = [(np.moveaxis(block, 2 - i, 2), i + 1, axis in walls) for i, axis in enumerate(axes)]
    now, state, frames = times[0], _primitives(cells, gamma), []
    for time in times:
        while now < time:
            fastest = (np.abs(state[1:4]).max(axis=0) + np.sqrt(gamma * state[4] / state[0])).max()
            # Equal steps up to the frame, so that the result varies smoothly with the start.
            steps = np.ceil((time - now) * fastest / (COURANT * spacing))
            step, now = (time - now) / steps, time if steps == 1 else now + (time - now) / steps
            for lines, along, reflecting in sweeps:
                sweep(lines, along, step / spacing, gamma, reflecting)
            sweeps.reverse()  # which makes the splitting second-order
            state = _primitives(cells, gamma)
        frames.append(state.astype(np.float32))
    history = dict(
        zip(("density", *(f"velocity_{a}" for a in "xyz"), "pressure"), np.stack(frames, 1), strict=True)
    )
    return {name: history[name] for name in ("density", *(f"velocity_{a}" for a in axes), "pressure")}


def _primitives(cells: np.ndarray, gamma: float) -> np.ndarray:
    """(5, ...): density, three velocities and pressure."""
    state = np.moveaxis(cells, -1, 0).copy()
    state[1:4] /= state[0]
    state[4] = (gamma - 1) * (state[4] - state[0] * np.square(state[1:4]).sum(axis=0) / 2)
    if not state[::4].min() > 0:
        raise ArithmeticError("density or pressure is no longer positive")
    return state
