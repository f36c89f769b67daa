"""Writes a campaign's model to a folder in which it stands alone."""

import math
import shutil
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from active_rmi import plugins
from active_rmi.config import Config, LearnerSettings
from active_rmi.config.schema import table_name
from active_rmi.data.fields import Layout
from active_rmi.errors import InputError
from active_rmi.io.atomic import drafting_folder, write_json
from active_rmi.workflows.exported_model.loading import BASIS, EMULATOR, FORMAT_VERSION, RECORD, ExportedModel

if TYPE_CHECKING:
    from active_rmi.learner import Learner
    from active_rmi.learner.model import Model

EMULATOR_POINTS = (256, 1024, 4096)  # tried in turn, until the export strays from the model by no more than
CLOSE_ENOUGH = 0.2  # of the model's own error
PROBES = 16


def check_export(folder: Path) -> None:
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise InputError(f"{folder} exists already. Give -o a new or empty folder.")


def export_model(config: Config, learner: "Learner", folder: Path) -> ExportedModel:
    """The folder appears whole or not at all."""
    model, assessment = learner.model(), learner.assess()
    assert assessment is not None
    settings, installed = config.learner, plugins.registered("surrogates")
    own = [spec for spec in settings.surrogates if spec not in installed]
    if len(own) > 1:
        raise InputError(
            "An exported model may use one surrogate that is not installed. Register the others."
        )
    with drafting_folder(folder.resolve()) as draft:
        _write_weights(model, draft)
        record = _record(config, learner)
        record.update(assessment=asdict(assessment), deviation=0.0)
        # A network has learned the initial state, and an emulator of it would dwarf its weights.
        for count in EMULATOR_POINTS if model.data.initial_state and model.surrogate.needs_runs else ():
            record["stand_in"] = _write_emulator(model, count, draft)
            _write_record(record, draft)
            record["deviation"] = _deviation(model, ExportedModel(draft, None, *own).model())
            if record["deviation"] <= CLOSE_ENOUGH * assessment.space_error:
                break
        # The emulator's error is unrelated to the model's, so the two add as squares.
        widening = math.hypot(1, record["deviation"] / assessment.space_error)
        validation = record["state"]["validation"]
        for name in ("errors", "std_factors"):
            validation[name] = [widening * value for value in validation[name]]
        bound = assessment.error_bound and widening * assessment.error_bound
        widened = replace(assessment, space_error=widening * assessment.space_error, error_bound=bound)
        _write_record(record | {"assessment": asdict(widened)}, draft)
    return ExportedModel(folder, None, *own)


def _record(config: Config, learner: "Learner") -> dict[str, Any]:
    """Nothing of the simulator goes with it, nor a constraint or an indicator that needs code."""
    model, state = learner.model(), learner.state
    kept = {"uncertainty", "conservation", *plugins.registered("indicators")} - {"initial_mismatch"}
    signs = [
        {name: value for name, value in row.items() if name in kept} for row in state["validation"]["signs"]
    ]
    settings = config.learner
    tables = {
        name: settings.options[name]
        for name in map(table_name, settings.surrogates)
        if name in settings.options
    }
    if settings.members:
        tables["auto"] = {"members": list(map(plugins.short_name, settings.members))}
    bare = Config(
        name=config.name,
        parameters=config.parameters,
        constraints={name: own for name, own in config.constraints.items() if own.expression},
        output=config.output,
        physics=config.physics.model_copy(update={"indicators": []}),
        learner=LearnerSettings(seed=settings.seed),
    ).model_dump(mode="json")
    bare["learner"] |= tables | {"surrogate": plugins.short_name(settings.surrogate)}
    return {
        "format": FORMAT_VERSION,
        "config": bare,
        "moving": model.data.layout.moving,
        "has_runs": model.surrogate.needs_runs,
        "runs": [{"params": sample.params, "content": sample.content} for sample in model.data.samples],
        "failed": learner.failed,
        "state": {name: state[name] for name in ("surrogate", "statistics", "frames")}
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
    from active_rmi.io.runfile import write_layout

    data, surrogate = model.data, model.surrogate
    for file in surrogate.files:
        shutil.copy(file, folder)
    with h5py.File(folder / BASIS, "w", locking=False) as basis:
        groups: dict[Layout, h5py.Group] = {}

        def link(name: str, layout: Layout) -> None:
            if layout not in groups:  # runs that share a mesh share its copy
                write_layout(groups.setdefault(layout, basis.create_group(layout.digest)), layout, {})
            basis[name] = groups[layout]

        link("layout", data.layout)
        first = data.layout.at(np.array([0]))
        for index, sample in enumerate(data.samples):
            if surrogate.needs_runs:
                link(f"layout-{index}", sample.layout)
                write_frames(basis, str(index), sample.read(np.arange(len(sample.layout.t))))
            else:
                link(
                    f"layout-{index}", replace(first, domain=sample.layout.domain) if first.moving else first
                )
        if not surrogate.needs_runs:
            write_frames(basis, "reference", data.statistics.extremes.reference[None])


def _write_emulator(model: "Model", count: int, folder: Path) -> dict[str, Any]:
    from safetensors.numpy import save

    from active_rmi.learner.initial_emulator import InitialEmulator

    emulator = InitialEmulator.fit(model.data, count)
    (folder / EMULATOR).write_bytes(
        save({name: np.ascontiguousarray(a) for name, a in emulator.arrays.items()})
    )
    return {"names": emulator.names, "family": emulator.family}


def _deviation(model: "Model", exported: "Model") -> float:
    data = model.data
    points = data.space.to_unit(data.space.random(PROBES, 1))
    return float(np.mean([data.error(model.subsample(point), exported.subsample(point)) for point in points]))
