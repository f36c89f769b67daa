"""The neural field as a surrogate: its members' mean predicts, and their disagreement is the uncertainty."""

import math
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from active_rmi.learner.dataset import Dataset
from active_rmi.learner.gp import Hyperparameters, ParameterGP
from active_rmi.learner.selection import Selection
from active_rmi.learner.surrogates import Estimate, Surrogate
from active_rmi.learner.surrogates.neural.examples import draw
from active_rmi.learner.surrogates.neural.lineage import Lineage, Settings
from active_rmi.learner.surrogates.neural.network import Ensemble
from active_rmi.learner.uncertainty.belief import GaussianBelief

PROBES, BELIEF_PROBES = 4096, 1024  # values at which the members are compared
BLOCK_ROWS = 2**21
SMOOTH_SHARE = 0.3  # of a frame's mean disagreement, which every cell is given
LENGTH, BELIEF_NOISE = 0.4, 1e-3  # the first is a share of the unit cube's diagonal
BESIDE_A_RUN = 0.05  # a GP's std below this means that another run there would settle little


class NeuralField(Surrogate):
    continuous, needs_runs = True, False

    def __init__(
        self,
        members: Annotated[int, Field(ge=2, le=32)] = 2,
        width: Annotated[int, Field(ge=4, le=1024)] = 96,
        depth: Annotated[int, Field(ge=2, le=16)] = 6,
        steps: Annotated[int | None, Field(ge=1, le=10**7)] = None,
    ) -> None:
        """The options of `[learner.neural-field]`.

        Args:
            members: Networks in the ensemble.
            width: Units in each layer.
            depth: Layers, besides the last.
            steps: Of a training. By default they follow what a simulation costs.
        """
        self._settings = Settings(members, width, depth, steps)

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
        mean, spread = self._moments(ensemble, point, selection)

        def std() -> np.ndarray:
            """Members can agree in a cell by chance, so errors are also put where the fields are steep."""
            domain = (data.layout if selection.cells is None else data.subsample_layout).domain
            steepness, usual = domain.local_range(mean), spread.mean(axis=2, keepdims=True)
            steepness /= steepness.mean(axis=2, keepdims=True) + np.float32(1e-30)
            return data.encoding.with_material(spread + usual * (steepness + SMOOTH_SHARE))

        return Estimate(
            data.encoding.with_material(mean),
            lambda: float(self._disagreement(ensemble, point[None], PROBES)),
            std,
        )

    def belief(self, points: np.ndarray) -> GaussianBelief:
        """The ensemble says how uncertain each point is, and a GP how much of that a run would settle."""
        runs, dimension = self.data.points.shape
        hyper = Hyperparameters("matern", [math.log(LENGTH * dimension**0.5)] * dimension, math.log(1e-6))
        gp = ParameterGP(torch.as_tensor(self.data.points), torch.eye(runs).double(), hyper)
        covariance = gp.covariance(torch.as_tensor(points))
        scale = self._disagreement(self._lineage.ensemble(), points, BELIEF_PROBES).double()
        unit = float(scale.mean()) ** 2
        scale /= covariance.diagonal().clamp(min=BESIDE_A_RUN**2).sqrt()
        return GaussianBelief(torch.outer(scale, scale) * covariance, BELIEF_NOISE * unit)

    @property
    def unseen_runs(self) -> Sequence[int]:
        return [run for run, key in enumerate(self.data.keys) if key in self.state["unseen"]]

    @property
    def files(self) -> list[Path]:
        return [self._lineage.file(self.state)]

    def frame_bytes(self) -> np.ndarray:
        return super().frame_bytes() * 8 // (len(self.data) + 4)  # it holds no runs

    def _moments(self, ensemble: Ensemble, point: np.ndarray, selection: Selection) -> np.ndarray:
        """(2, frames, outputs, cells): the members' mean, and their mean distance from it, as channels."""
        trainer, every = self._lineage.trainer, np.arange(self.data.layout.domain.size)
        wanted = point, selection.frames, every if selection.cells is None else selection.cells
        row, frames, cells = (torch.tensor(part).to(trainer.gain.device) for part in wanted)
        moments = torch.empty(2, len(frames), len(trainer.gain), len(cells))
        for frame in range(len(frames)):  # one by one, so that none depends on what else was asked for
            for start in range(0, len(cells), BLOCK_ROWS):
                some = slice(start, start + BLOCK_ROWS)
                channels = ensemble.predict(trainer.inputs(row, frames[frame], cells[some])) * trainer.gain
                mean = channels.mean(dim=0)
                both = torch.stack([mean + trainer.shift, (channels - mean).abs().mean(dim=0)])
                moments[:, frame, :, some] = both.mT.cpu()
        return moments.numpy()

    def _disagreement(self, ensemble: Ensemble, points: np.ndarray, probes: int) -> Tensor:
        """(points,): the members' mean distance from their mean, as a share of the ranges."""
        trainer = self._lineage.trainer
        frames, cells = self._probes[:, :probes].to(trainer.gain.device)
        weights, found = (trainer.gain > 0) / (trainer.gain > 0).sum().clamp(min=1), []
        for rows in torch.tensor(points).to(trainer.gain.device).split(64):
            outputs = ensemble.predict(trainer.inputs(rows[:, None], frames, cells).flatten(0, 1))
            apart = (outputs - outputs.mean(dim=0)).abs().mean(dim=0) @ weights
            found.append(apart.view(len(rows), -1).mean(dim=1))
        return torch.cat(found).cpu() + 1e-9

    @cached_property
    def _probes(self) -> Tensor:
        """(2, PROBES): frames and cells, of which the first few are evenly spread too."""
        rng, frames = np.random.default_rng(0), len(self.data.all_frames)
        parts = [draw(self.data, BELIEF_PROBES, frames, rng) for _ in range(PROBES // BELIEF_PROBES)]
        return torch.from_numpy(np.hstack(parts))
