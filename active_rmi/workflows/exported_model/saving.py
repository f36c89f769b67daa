"""Writes a campaign's model to a folder in which it stands alone."""

import math
import secrets
import shutil
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from active_rmi import plugins
from active_rmi.config import Config, LearnerSettings, Physics
from active_rmi.errors import InputError
from active_rmi.io.atomic import write_json
from active_rmi.workflows.exported_model.loading import BASIS, FORMAT_VERSION, RECORD, STAND_IN, ExportedModel

if TYPE_CHECKING:
    from active_rmi.learner import Learner
    from active_rmi.learner.model import Model

STAND_IN_POINTS = (256, 1024, 4096)  # tried in turn, until the export strays from the model by no more than
CLOSE_ENOUGH = 0.2  # of the model's own error
PROBES = 16


def check_export(config: Config, folder: Path) -> None:
    if config.learner.surrogate not in plugins.registered("surrogates"):
        raise InputError(
            "An exported model holds no code, so its surrogate must be an installed, registered one."
        )
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise InputError(f"{folder} exists already. Give -o a new or empty folder.")


def export_model(config: Config, learner: "Learner", folder: Path) -> ExportedModel:
    """The folder appears whole or not at all."""
    model, assessment = learner.model(), learner.assess()
    assert assessment is not None
    draft = folder.resolve().with_name(f".{folder.resolve().name}.{secrets.token_hex(4)}.part")
    try:
        draft.mkdir(parents=True)
        _write_weights(model, draft)
        record = _record(config, learner)
        record.update(assessment=asdict(assessment), deviation=0.0)
        for count in STAND_IN_POINTS if model.data.initial_state(model.data.points[0]) else ():
            record["stand_in"] = _write_stand_in(model, count, draft)
            _write_record(record, draft)
            record["deviation"] = _deviation(model, ExportedModel(draft).model())
            if record["deviation"] <= CLOSE_ENOUGH * assessment.space_error:
                break
        # The stand-in's error is unrelated to the model's, so the two add as squares.
        widening = math.hypot(1, record["deviation"] / assessment.space_error)
        validation = record["state"]["validation"]
        for name in ("errors", "std_factors"):
            validation[name] = [widening * value for value in validation[name]]
        bound = assessment.error_bound and widening * assessment.error_bound
        widened = replace(assessment, space_error=widening * assessment.space_error, error_bound=bound)
        _write_record(record | {"assessment": asdict(widened)}, draft)
        draft.replace(folder.resolve())
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return ExportedModel(folder)


def _record(config: Config, learner: "Learner") -> dict[str, Any]:
    """Nothing of the simulator goes with it, nor any indicator that needs code or an exact initial state."""
    data, state = learner.model().data, learner.state
    kept = {"uncertainty", *plugins.registered("indicators")} - {"initial_mismatch"}
    signs = [
        {name: value for name, value in row.items() if name in kept} for row in state["validation"]["signs"]
    ]
    bare = Config(
        name=config.name,
        parameters=config.parameters,
        output=config.output,
        physics=Physics(roles=config.physics.roles, conserved=config.physics.conserved),
        learner=LearnerSettings(**config.learner.model_dump(include={"surrogate", "seed", "generator"})),
    )
    return {
        "format": FORMAT_VERSION,
        "config": bare.model_dump(mode="json"),
        "layout": data.layout.to_json(),
        "runs": [{"key": sample.key, "params": sample.params} for sample in data.samples],
        "failed": learner.failed,
        "state": {name: state[name] for name in ("version", "runs", "surrogate", "survey")}
        | {"validation": state["validation"] | {"signs": signs}},
        "stand_in": None,
    }


def _write_record(record: dict[str, Any], folder: Path) -> None:
    sizes = {file.name: file.stat().st_size for file in folder.iterdir() if file.name != RECORD}
    write_json(folder / RECORD, record | {"files": sizes})


def _write_weights(model: "Model", folder: Path) -> None:
    """A GP's prediction is a weighted sum of the fields that it learned from, so those are its weights."""
    import h5py

    from active_rmi.io.chunks import write_frames

    if files := getattr(model.surrogate, "files", None):
        for file in files:
            shutil.copy(file, folder)
        return
    with h5py.File(folder / BASIS, "w", locking=False) as basis:
        for index, sample in enumerate(model.data.samples):
            write_frames(basis, str(index), sample.read(model.data.all_frames))


def _write_stand_in(model: "Model", count: int, folder: Path) -> dict[str, Any]:
    from safetensors.numpy import save

    from active_rmi.learner.initial_emulator import InitialEmulator

    stand_in = InitialEmulator.fit(model.data, count)
    (folder / STAND_IN).write_bytes(
        save({name: np.ascontiguousarray(a) for name, a in stand_in.arrays.items()})
    )
    return {"names": stand_in.names, "family": stand_in.family}


def _deviation(model: "Model", exported: "Model") -> float:
    space = model.data.space
    points = space.snap(np.random.default_rng(1).random((PROBES, space.dimension)))
    differences = ((model.sketch(point) - exported.sketch(point)).abs() for point in points)
    return float(np.mean([model.data.sketch_error(difference) for difference in differences]))
