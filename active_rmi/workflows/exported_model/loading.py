"""A model that stands alone in a folder. It holds no code, and needs no Ray, simulator or campaign."""

import json
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from active_rmi import plugins
from active_rmi.config import Config, override
from active_rmi.config.schema import table_name
from active_rmi.data.assessment import Assessment
from active_rmi.data.fields import InitialState, Layout
from active_rmi.data.sample import Sample
from active_rmi.errors import InputError
from active_rmi.io.atomic import read_json
from active_rmi.workflows.exported_model import format1
from active_rmi.workflows.learners import new_learner
from active_rmi.workflows.predictor import Predictor

if TYPE_CHECKING:
    from active_rmi.learner.model import Model

FORMAT_VERSION = 2
RECORD, BASIS, EMULATOR = "exported-model.json", "basis.h5", "initial-state.safetensors"


class ExportedModel(Predictor):
    """Predicts as its campaign did. See `load_model`."""

    def __init__(
        self, folder: Path | str, initial_state: InitialState | None = None, surrogate: str | None = None
    ) -> None:
        self._folder, self._initial_state = Path(folder).expanduser(), initial_state
        try:
            self._record = read_json(self.folder / RECORD)
            if self._record is None:
                raise InputError(f"There is no exported model in {self.folder}. `export-model` writes one.")
            if self._record["format"] > FORMAT_VERSION:
                raise InputError(f"{self.folder} was written by a newer active-rmi. Upgrade to open it.")
            self.config = _with_own_code(Config.model_validate(self._record["config"]), surrogate)
            self.assessment = Assessment(**self._record["assessment"])
        except (json.JSONDecodeError, KeyError) as error:
            raise InputError(f"{self.folder / RECORD} is damaged. Export the model again.") from error
        for name, size in self._record["files"].items():
            if not ((file := self.folder / name).is_file() and file.stat().st_size == size):
                raise InputError(f"{file} is missing or cut short. Copy the whole folder again.")

    @property
    def folder(self) -> Path:
        return self._folder

    @property
    def layout(self) -> Layout:
        return self._layouts[0]

    @property
    def deviation(self) -> float:
        """The mean difference from the campaign's own predictions, as a share of the range."""
        return self._record["deviation"]

    def model(self) -> "Model":
        return self._model

    @cached_property
    def _layouts(self) -> tuple[Layout, list[Layout]]:
        """The campaign's, and each run's."""
        from active_rmi.io.hdf5 import reading
        from active_rmi.io.runfile import layout_in

        count = len(self._record["runs"])
        if self._record["format"] == 1:
            return (layout := format1.layout_of(self._record)), [layout] * count
        with reading(self.folder / BASIS) as file:
            layout = replace(layout_in(file["layout"]), moving=self._record["moving"])
            return layout, [layout_in(file[f"layout-{index}"]) for index in range(count)]

    @cached_property
    def _model(self) -> "Model":
        from safetensors.numpy import load_file

        from active_rmi.learner.initial_emulator import InitialEmulator

        record, initial_state = self._record, self._initial_state
        emulated = bool(record["stand_in"] and not initial_state)
        if emulated:
            arrays = load_file(self.folder / EMULATOR)
            initial_state = InitialEmulator(self.config.space, **record["stand_in"], arrays=arrays)
        has_runs = record.get("has_runs", BASIS in record["files"])
        runs = [
            Sample(
                run["params"],
                layout,
                partial(self._read, str(index), has_runs),
                run.get("content", run.get("key")),
            )
            for index, (run, layout) in enumerate(zip(record["runs"], self._layouts[1], strict=True))
        ]
        keys = [run.key for run in runs]
        state = format1.upgraded_state(record, keys) if record["format"] == 1 else record["state"]
        if emulated:  # it is not exact, so the first frame keeps the model's own std
            ratios = dict.fromkeys(state["validation"]["initial_ratios"], 1.0)
            state = state | {"validation": state["validation"] | {"initial_ratios": ratios}}
        learner = new_learner(self.config, checkpoints=self.folder, initial_state=initial_state)
        learner.tell(self.layout, runs, record["failed"])
        learner.adopt(state)
        model = learner.model()
        model.repeats_runs = has_runs
        return model

    def _read(self, name: str, has_runs: bool, frames: np.ndarray) -> np.ndarray:
        """Without the runs there is one frame, for the cells that never change. Format 1 knew of none."""
        from active_rmi.io.runfile import read_values

        if has_runs:
            return read_values(self.folder / BASIS, frames, name)
        if self._record["format"] == 1:
            return np.zeros(self.layout.at(frames).flat_shape, np.float32)
        return read_values(self.folder / BASIS, frames, "reference")


def _with_own_code(config: Config, surrogate: str | None) -> Config:
    """A folder from elsewhere must not name code to run, so only installed code is taken from it."""
    learner, installed = config.learner, plugins.registered("surrogates")
    own = [spec for spec in learner.surrogates if spec not in installed]
    functions = any(constraint.function for constraint in config.constraints.values())
    if config.physics.indicators or config.simulator or functions or len(own) > 1:
        raise InputError("This exported model names code that is not installed.")
    if not own:
        return config
    if surrogate is None or table_name(surrogate) != table_name(own[0]):
        raise InputError(
            f"This model was made by {plugins.short_name(own[0])}, which is not installed. "
            "Name your copy of that surrogate with --surrogate, or `surrogate=` in Python."
        )
    spec = plugins.anchored(surrogate, Path())
    if learner.surrogate != "auto":
        return override(config, learner={"surrogate": spec})
    return override(config, learner={"auto": {"members": [spec if m in own else m for m in learner.members]}})


def load_model(
    folder: Path | str, initial_state: InitialState | None = None, surrogate: str | None = None
) -> ExportedModel:
    """Open what `export_model` wrote.

    Args:
        folder: The exported model.
        initial_state: The simulator's own function, in place of the emulator that the folder holds.
        surrogate: `file.py:name` or `module:name`, for a model that a surrogate of your own made.
    """
    return ExportedModel(folder, initial_state, surrogate)
