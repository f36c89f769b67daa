"""The adapter for LLNL's BLAST. It uses none of BLAST's keywords: the user's deck loads a plain Lua table."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from active_rmi.data.output import Output
from active_rmi.data.space import Params
from active_rmi.errors import InputError
from active_rmi.simulators.impact.geometry import HEIGHT, IMPACTOR_THICKNESS, free_face, impact_side
from active_rmi.simulators.impact.settings import Groove, Settings, resolve

LUA_FILE = "parameters.lua"
SAMPLES_PER_ROW = 16
SHAPE_SETTINGS = {
    "impact_speed",
    "target_thickness",
    "free_face_amplitude",
    "free_face_waves",
    "groove_shape",
}
INTERFACES = """
-- In cm. x is the direction of impact, and the plates meet at x = 0.

-- Where the target's copper begins. Lucite fills the grooves between x = 0 and here.
function run.impact_side(y)
  local phase = (2 * math.pi * run.q * y - run.s * math.pi) / run.height
  local wave = math.cos(phase)
  if run.groove_shape == "triangle" then wave = 2 * math.abs(phase / math.pi % 2 - 1) - 1 end
  return run.b * math.max(wave, 0)
end

-- Where the target's copper ends.
function run.free_face(y)
  local phase = 2 * math.pi * run.free_face_waves * y / run.height
  return run.target_thickness + run.free_face_amplitude * math.cos(phase)
end
"""


class Blast:
    """With parameters b, q and s, the problem is taken to be the copper impact."""

    reader = "blast"

    def __init__(self, output: Output, options: Mapping[str, Any]) -> None:
        self._output, self._options = output, options

    def inputs(self, params: Params) -> dict[str, str]:
        values, impact = {**self._options, **params}, self._impact(params)
        if impact:
            sizes = {"height": HEIGHT, "impactor_thickness": IMPACTOR_THICKNESS}
            values = impact[1].model_dump(include=SHAPE_SETTINGS) | values | sizes
        entries = "".join(f"  [{_lua(name)}] = {_lua(value)},\n" for name, value in values.items())
        return {LUA_FILE: f"local run = {{\n{entries}}}\n{INTERFACES if impact else ''}\nreturn run\n"}

    def initial_state(self, params: Params) -> dict[str, np.ndarray] | None:
        """The mean density in each of the campaign's cells, with sharp interfaces and void around."""
        impact, grid = self._impact(params), self._output
        if impact is None:
            return None
        if not (grid.x and grid.y and grid.columns and grid.rows):
            raise InputError("The blast adapter needs the grid: set x, y, columns and rows in [output].")
        groove, settings = impact
        faces = np.linspace(*grid.x, grid.columns + 1)
        y = np.linspace(*grid.y, 2 * grid.rows * SAMPLES_PER_ROW + 1)[1::2, None]
        front = impact_side(y, *groove, settings.groove_shape)
        back = free_face(y, settings.target_thickness, settings.free_face_amplitude, settings.free_face_waves)

        def share(left: Any, right: Any) -> np.ndarray:
            return np.diff(np.clip(faces, left, right), axis=-1) / np.diff(faces)

        copper = share(-IMPACTOR_THICKNESS, 0) + share(front, back)
        density = settings.copper.density * copper + settings.lucite.density * share(0, front)
        inside = (y >= 0) & (y <= HEIGHT)
        return {"density": (inside * density).reshape(grid.rows, SAMPLES_PER_ROW, -1).mean(axis=1)}

    def _impact(self, params: Params) -> tuple[Groove, Settings] | None:
        values = {**self._options, **params}
        if not values.keys() >= set(Groove._fields):
            return None
        known = {name: v for name, v in values.items() if name in (*SHAPE_SETTINGS, "copper", "lucite")}
        try:
            return resolve({name: values[name] for name in Groove._fields}, known)
        except (TypeError, ValueError) as error:
            raise InputError(f"simulator.adapter: {error}") from error


def read(
    workdir: Path,
    output: Output,
    files: str | None = None,
    fields: Mapping[str, str] | None = None,
    mesh: str | None = None,
    ghosts: str = "ascent_ghosts",
) -> Mapping[str, Any]:
    """Blueprint if the run left any, or MFEM's ParaView collection, and otherwise Professor's layout."""
    from active_rmi.simulators.readers import blueprint, by_name

    if files or blueprint.cycle_files(workdir):
        return blueprint.read(workdir, output, files, fields, mesh, ghosts)
    if any(workdir.rglob("*.pvd")):
        return by_name.read_vtk(workdir, output, fields=fields)
    return by_name.read_professor(workdir, output)


def _lua(value: Any) -> str:
    if isinstance(value, str):  # every byte that could end the string or the line is written as its number
        plain = (
            chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:03d}"
            for byte in value.encode()
        )
        return f'"{"".join(plain)}"'
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"[{_lua(key)}] = {_lua(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "{" + ", ".join(map(_lua, value)) + "}"
    return "nil" if value is None else str(value).lower()
