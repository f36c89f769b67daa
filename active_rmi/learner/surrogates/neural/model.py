"""The neural field as a surrogate: its members' mean predicts, and their disagreement is the uncertainty."""

import math
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from itertools import product
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from active_rmi.learner.dataset import Dataset
from active_rmi.learner.device import best_device
from active_rmi.learner.gp import Hyperparameters, ParameterGP
from active_rmi.learner.selection import Selection
from active_rmi.learner.surrogates import Estimate, Surrogate
from active_rmi.learner.surrogates.neural.boxes import FACE_POINTS, FEWEST_LOCATIONS, Boxes
from active_rmi.learner.surrogates.neural.coordinates import Inputs, Outputs
from active_rmi.learner.surrogates.neural.examples import draw
from active_rmi.learner.surrogates.neural.lineage import LATEST, Lineage, Settings
from active_rmi.learner.surrogates.neural.network import Ensemble
from active_rmi.learner.surrogates.neural.screening import can_rival
from active_rmi.learner.uncertainty.belief import GaussianBelief

PROBES, BELIEF_PROBES = 4096, 1024  # values at which the members are compared
ERROR_PER_DISAGREEMENT = 2.0
BLOCK_ROWS, FEWEST_ROWS = 2**21, 256  # at a time: a trace has only one row in each frame
SMOOTH_SHARE = 0.3  # of a frame's mean disagreement, which every cell is given
LENGTH, BELIEF_NOISE = 0.4, 1e-3  # the first is a share of the unit cube's diagonal
BESIDE_A_RUN = 0.05  # a GP's std below this means that another run there would settle little


class NeuralField(Surrogate):
    continuous, needs_runs = True, False

    def __init__(
        self,
        members: Annotated[int, Field(ge=2, le=32)] = 2,
        width: Annotated[int | None, Field(ge=4, le=1024)] = None,
        depth: Annotated[int | None, Field(ge=2, le=16)] = None,
        steps: Annotated[int | None, Field(ge=1, le=10**7)] = None,
        penalty: Annotated[float | None, Field(ge=0, le=100)] = None,
        workers: Annotated[int, Field(ge=1, le=32)] = 1,
    ) -> None:
        """The options of `[learner.neural-field]`.

        Args:
            members: Networks in the ensemble.
            width: Units in each layer. By default these and `depth` follow the size of a run.
            depth: Layers, besides the last.
            steps: Of a training. By default they follow what a simulation costs.
            penalty: The weight of the conservation laws in training. By default it must prove itself.
            workers: Ray actors among which the members are spread, each with a GPU if the learner has one.
        """
        self._last: tuple[object, np.ndarray] = None, np.empty(0)
        self.workers = min(workers, members)
        self._settings = Settings(members, width, depth, steps, penalty, self.workers)

    def can_rival(self, data: Dataset, error: Callable[[], float]) -> bool:
        return can_rival(data, error(), self.state, self.rng)

    def fit(self, data: Dataset) -> None:
        self._lineage = Lineage(data, self._settings, self.context)
        self.state = self._lineage.extend(self.state, self.rng)

    def restore(self, data: Dataset) -> None:
        self._lineage = Lineage(data, self._settings, self.context)
        self._lineage.restore(self.state, self.rng)

    def predict(self, point: np.ndarray, selection: Selection) -> np.ndarray:
        return NeuralField.estimate(self, point, selection).mean

    def estimate(self, point: np.ndarray, selection: Selection, without: int | None = None) -> Estimate:
        data, ensemble = self.data, self._lineage.ensemble(without)
        # A prediction is followed by its error estimate, which on a small domain asks for the same again.
        asked = point.tobytes(), selection, without
        moments = self._last[1] if self._last[0] == asked else self._moments(ensemble, point, selection)
        self._last = (asked, moments) if selection == data.subsample else self._last
        mean, spread = moments

        @cache
        def errors() -> tuple[float, float]:
            """What the members' disagreement shows, alone and with what they miss of their own runs."""
            shown = ERROR_PER_DISAGREEMENT * float(self._disagreement(ensemble, point[None], PROBES))
            return shown, math.hypot(shown, self._record(without)["error"])

        def std() -> np.ndarray:
            """Members can agree in a cell by chance, so errors are also put where the fields are steep."""
            domain = (data.layout if selection.cells is None else data.subsample_layout).domain
            steepness, usual = domain.local_range(mean), spread.mean(axis=2, keepdims=True)
            steepness /= steepness.mean(axis=2, keepdims=True) + np.float32(1e-30)
            shown, whole = errors()
            return data.encoding.with_material(
                (spread + usual * (steepness + SMOOTH_SHARE)) * (whole / shown)
            )

        return Estimate(
            data.encoding.with_material(mean),
            lambda: errors()[1],
            std,
            lambda: self._violations(ensemble, point),
        )

    def belief(self, points: np.ndarray) -> GaussianBelief:
        """The ensemble says how uncertain each point is, and a GP how much of that a run would settle."""
        runs, dimension = self.data.points.shape
        lengths = LENGTH * dimension**0.5 * np.ptp(self.data.space.bulk, axis=0)
        hyper = Hyperparameters("matern", np.log(lengths).tolist(), math.log(1e-6))
        gp = ParameterGP(torch.as_tensor(self.data.points), torch.eye(runs).double(), hyper)
        covariance = gp.covariance(torch.as_tensor(points))
        scale = self._disagreement(self._lineage.ensemble(), points, BELIEF_PROBES).double()
        unit = float(scale.mean()) ** 2
        scale /= covariance.diagonal().clamp(min=BESIDE_A_RUN**2).sqrt()
        return GaussianBelief(torch.outer(scale, scale) * covariance, BELIEF_NOISE * unit)

    @property
    def unseen_runs(self) -> Sequence[int]:
        return [run for run, key in enumerate(self.data.keys) if key in self.state["unseen"]]

    def runs_learned(self, without: int) -> int:
        return self._record(without)["runs"]

    @property
    def files(self) -> list[Path]:
        return [self._lineage.file(self.state)]

    def frame_bytes(self) -> np.ndarray:
        return super().frame_bytes() * 8 // (len(self.data) + 4)  # it holds no runs

    def _record(self, without: int | None) -> dict[str, Any]:
        return self.state["ensembles"][
            LATEST if without is None else self.state["unseen"][self.data.keys[without]]
        ]

    def _moments(self, ensemble: Ensemble, point: np.ndarray, selection: Selection) -> np.ndarray:
        """(2, frames, outputs, cells): the members' mean, and their mean distance from it, as channels."""
        (gain, shift), every = self._readout, np.arange(self.data.layout.domain.size)
        wanted = every if selection.cells is None else selection.cells
        # Groups are padded to one size, so that no frame's rounding depends on what else was asked for.
        size = max(1, FEWEST_ROWS // len(wanted))
        padded = np.pad(selection.frames, (0, -len(selection.frames) % size), "edge")
        row, frames, cells = (torch.tensor(part).to(gain.device) for part in (point, padded[:, None], wanted))
        moments = torch.empty(2, len(frames), len(gain), len(cells))
        for first, start in product(range(0, len(frames), size), range(0, len(cells), BLOCK_ROWS)):
            group, some = slice(first, first + size), slice(start, start + BLOCK_ROWS)
            channels = ensemble.predict(self._inputs(row, frames[group], cells[some]).flatten(0, 1)) * gain
            mean = channels.mean(dim=0)
            both = torch.stack([mean + shift, (channels - mean).abs().mean(dim=0)])
            moments[:, group, :, some] = both.unflatten(1, (size, -1)).mT.cpu()
        return moments[:, : len(selection.frames)].numpy()

    def _disagreement(self, ensemble: Ensemble, points: np.ndarray, probes: int) -> Tensor:
        """(points,): the members' mean distance from their mean, as a share of the ranges."""
        gain = self._readout[0]
        frames, cells = self._probes[:, :probes].to(gain.device)
        weights, found = (gain > 0) / (gain > 0).sum().clamp(min=1), []
        for rows in torch.tensor(points).to(gain.device).split(64):
            outputs = ensemble.predict(self._inputs(rows[:, None], frames, cells).flatten(0, 1))
            apart = (outputs - outputs.mean(dim=0)).abs().mean(dim=0) @ weights
            found.append(apart.view(len(rows), -1).mean(dim=1))
        return torch.cat(found).cpu() + 1e-9

    def _violations(self, ensemble: Ensemble, point: np.ndarray) -> dict[str, float]:
        """Between frames a shock moves many cells, so the network's own boxes replace the indicator's."""
        if not (boxes := self._boxes):
            return {}
        rng = np.random.default_rng(0)
        rows = boxes.rows(self._inputs, point[None], np.arange(FEWEST_LOCATIONS), FACE_POINTS, rng)
        outputs = ensemble.predict(rows.flatten(0, -2)).mean(dim=0).unflatten(0, rows.shape[:-1])
        return {"conservation": float(boxes.residuals(outputs, point[None]).abs().mean())}

    @cached_property
    def _boxes(self) -> Boxes | None:
        boxes = Boxes.of(self.data, Outputs(**self.state["outputs"]))
        return boxes and boxes.to(best_device())

    @cached_property
    def _inputs(self) -> Inputs:
        return Inputs.of(self.data).to(best_device())

    @cached_property
    def _readout(self) -> list[Tensor]:
        """A channel is gain × output + shift, and its gain is zero if it is constant."""
        outputs = Outputs(**self.state["outputs"])
        return [part.to(best_device()) for part in outputs.to_channels(self.data.encoding)]

    @cached_property
    def _probes(self) -> Tensor:
        """(2, PROBES): frames and cells, of which the first few are evenly spread too."""
        rng, frames = np.random.default_rng(0), len(self.data.all_frames)
        parts = [draw(self.data, BELIEF_PROBES, frames, rng) for _ in range(PROBES // BELIEF_PROBES)]
        return torch.from_numpy(np.hstack(parts))
