"""One MUSCL-Hancock step along a line of cells, with the HLLC flux (Toro, 2009, chapters 10 and 14).

A state is a tuple of five: density, the velocity along the line, the two across it, and pressure.
"""

import numpy as np

from active_rmi.simulators.hydro.compiling import inlined, kernel

State = tuple[float, float, float, float, float]


@kernel
def sweep(cells: np.ndarray, along: int, ratio: float, gamma: float, walls: bool) -> None:
    """Advance conserved amounts in place.

    Args:
        cells: (lines, lines, length, 5): mass, momentum in x, y and z, and energy, each per volume.
        along: The index of the momentum along the lines.
        ratio: The time step over a cell's width.
        gamma: The ratio of specific heats.
        walls: The ends reflect. Otherwise they are open.
    """
    length, second, third = cells.shape[2], along % 3 + 1, (along + 1) % 3 + 1
    states, faces = np.empty((length + 4, 5)), np.empty((length + 4, 2, 5))
    for a, b in np.ndindex(cells.shape[:2]):
        line = cells[a, b]
        for i in range(length + 4):
            inside = min(max(i - 2, 0), length - 1)
            mirrored = walls and inside != i - 2
            own = line[2 * inside - (i - 2) + (-1 if i < 2 else 1) if mirrored else inside]
            u, v, w = own[along] / own[0], own[second] / own[0], own[third] / own[0]
            states[i, 0], states[i, 1], states[i, 2], states[i, 3] = own[0], -u if mirrored else u, v, w
            states[i, 4] = (gamma - 1) * (own[4] - own[0] * (u * u + v * v + w * w) / 2)
        for i in range(1, length + 3):
            _predict_faces(states, i, ratio, gamma, faces)
        for face in range(length + 1):
            flux = _hllc(_state(faces, face + 1, 1), _state(faces, face + 2, 0), gamma)
            for k, place in enumerate((0, along, second, third, 4)):
                if face > 0:
                    line[face - 1, place] -= ratio * flux[k]
                if face < length:
                    line[face, place] += ratio * flux[k]


@inlined
def _state(faces: np.ndarray, i: int, side: int) -> State:
    return faces[i, side, 0], faces[i, side, 1], faces[i, side, 2], faces[i, side, 3], faces[i, side, 4]


@inlined
def _slope(states: np.ndarray, i: int, k: int) -> float:
    """Van Leer's limiter."""
    left, right = states[i, k] - states[i - 1, k], states[i + 1, k] - states[i, k]
    return 2 * left * right / (left + right) if left * right > 0 else 0.0


@inlined
def _predict_faces(states: np.ndarray, i: int, ratio: float, gamma: float, faces: np.ndarray) -> None:
    """A cell's states at its two faces, half a step on. They stay flat where one would not be positive."""
    density, u, pressure = states[i, 0], states[i, 1], states[i, 4]
    push, expansion = _slope(states, i, 4) / density, _slope(states, i, 1)
    for k, source in enumerate((density * expansion, push, 0.0, 0.0, gamma * pressure * expansion)):
        slope = _slope(states, i, k)
        middle = states[i, k] - ratio * (u * slope + source) / 2
        faces[i, 0, k], faces[i, 1, k] = middle - slope / 2, middle + slope / 2
    if min(faces[i, 0, 0], faces[i, 1, 0], faces[i, 0, 4], faces[i, 1, 4]) <= 0:
        for k in range(5):
            faces[i, 0, k] = faces[i, 1, k] = states[i, k]


@inlined
def _hllc(left: State, right: State, gamma: float) -> State:
    sound_left, sound_right = np.sqrt(gamma * left[4] / left[0]), np.sqrt(gamma * right[4] / right[0])
    slowest = min(left[1] - sound_left, right[1] - sound_right)
    fastest = max(left[1] + sound_left, right[1] + sound_right)
    into_left, into_right = left[0] * (slowest - left[1]), right[0] * (fastest - right[1])
    contact = (right[4] - left[4] + into_left * left[1] - into_right * right[1]) / (into_left - into_right)
    density, u, v, w, pressure = left if contact >= 0 else right
    wave = slowest if contact >= 0 else fastest
    energy = pressure / (gamma - 1) + density * (u * u + v * v + w * w) / 2
    if slowest < 0 < fastest:  # the face lies in the star region
        squeeze = (wave - u) / (wave - contact)
        energy = squeeze * (energy + (contact - u) * (density * contact + pressure / (wave - u)))
        density, u, pressure = squeeze * density, contact, pressure + density * (wave - u) * (contact - u)
    return density * u, density * u * u + pressure, density * u * v, density * u * w, u * (energy + pressure)
