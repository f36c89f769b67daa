"""A model that stands alone in a folder. It holds no code, and needs no Ray, simulator or campaign."""

import json
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from active_rmi import plugins
from active_rmi.config import Config
from active_rmi.data.assessment import Assessment
from active_rmi.data.fields import InitialState, Layout
from active_rmi.errors import InputError
from active_rmi.io.atomic import read_json
from active_rmi.workflows.learners import new_learner
from active_rmi.workflows.predictor import Predictor

if TYPE_CHECKING:
    from active_rmi.learner.model import Model

FORMAT_VERSION = 1
RECORD, BASIS, STAND_IN = "exported-model.json", "basis.h5", "initial-state.safetensors"


class ExportedModel(Predictor):
    """Predicts as its campaign did. `initial_state` is the simulator's own, in place of the stand-in."""

    def __init__(self, folder: Path | str, initial_state: InitialState | None = None) -> None:
        self._folder, self._initial_state = Path(folder).expanduser(), initial_state
        try:
            self._record = read_json(self.folder / RECORD)
            if self._record is None:
                raise InputError(f"There is no exported model in {self.folder}. `export-model` writes one.")
            if self._record["format"] > FORMAT_VERSION:
                raise InputError(f"{self.folder} was written by a newer active-rmi. Upgrade to open it.")
            self.config = Config.model_validate(self._record["config"])
            self._layout = Layout.from_json(self._record["layout"])
            self.assessment = Assessment(**self._record["assessment"])
        except (json.JSONDecodeError, KeyError) as error:
            raise InputError(f"{self.folder / RECORD} is damaged. Export the model again.") from error
        if (
            self.config.learner.surrogate not in plugins.registered("surrogates")
            or self.config.physics.indicators
        ):
            raise InputError(
                f"{self.folder} names code that is not installed: {self.config.learner.surrogate}."
            )
        for name, size in self._record["files"].items():
            if not ((file := self.folder / name).is_file() and file.stat().st_size == size):
                raise InputError(f"{file} is missing or cut short. Copy the whole folder again.")

    @property
    def folder(self) -> Path:
        return self._folder

    @property
    def layout(self) -> Layout:
        return self._layout

    @property
    def deviation(self) -> float:
        """The mean difference from the campaign's own predictions, as a share of the range."""
        return self._record["deviation"]

    def model(self) -> "Model":
        return self._model

    @cached_property
    def _model(self) -> "Model":
        from safetensors.numpy import load_file

        from active_rmi.learner import Sample
        from active_rmi.learner.initial_emulator import InitialEmulator

        record, initial_state = self._record, self._initial_state
        if record["stand_in"] and not initial_state:
            initial_state = InitialEmulator(
                self.config.space, **record["stand_in"], arrays=load_file(self.folder / STAND_IN)
            )
        learner = new_learner(self.config, checkpoints=self.folder, initial_state=initial_state)
        learner.restore(record["state"] | {"maker": learner.state["maker"]})
        runs = [
            Sample(run["key"], run["params"], partial(self._read, str(index)))
            for index, run in enumerate(record["runs"])
        ]
        learner.tell(self.layout, runs, record["failed"])
        return learner.model()

    def _read(self, name: str, frames: np.ndarray) -> Any:
        import h5py

        from active_rmi.io.chunks import read_frames

        with h5py.File(self.folder / BASIS, "r", locking=False) as file:
            return read_frames(file[name], frames).reshape(self.layout.at(frames).shape)


def load_model(folder: Path | str, initial_state: InitialState | None = None) -> ExportedModel:
    """Open what `export_model` wrote."""
    return ExportedModel(folder, initial_state)
