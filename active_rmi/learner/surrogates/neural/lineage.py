"""One training after another as runs arrive, each from the last one's weights.

A network cannot leave a run out. So the ensemble from just before each recent run is kept, and validates on
that run. A first training has no earlier one, and so begins without some of its runs.
"""

import math
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from active_rmi.io.sources import digest
from active_rmi.learner.context import TrainingContext
from active_rmi.learner.dataset import Dataset
from active_rmi.learner.device import best_device
from active_rmi.learner.surrogates.checkpoint import Checkpoint, keep_newest
from active_rmi.learner.surrogates.neural.coordinates import Inputs, Outputs
from active_rmi.learner.surrogates.neural.examples import from_initial_states, from_runs
from active_rmi.learner.surrogates.neural.network import Ensemble
from active_rmi.learner.surrogates.neural.training import BATCH, Trainer

# By the seconds that a simulation takes at least. They are far apart, so that timing seldom sways a model.
STEPS = {0: 1500, 30: 6000, 600: 24_000}
UNTIMED_STEPS = 3000
BLIND_SHARE = 0.4  # a first training begins with this many more steps, without the runs that it holds out
LEAST_SHARE = 0.4  # of the steps, for a retraining however few runs are new
MOST_UNSEEN = 16
LATEST = "latest"

State = dict[str, Any]


@dataclass(frozen=True)
class Settings:
    members: int
    width: int
    depth: int
    steps: int | None


class Lineage:
    """Its state lists the `runs`. `unseen` maps some, oldest first, to an ensemble that has not seen them."""

    def __init__(self, data: Dataset, settings: Settings, context: TrainingContext) -> None:
        self._data, self._settings, self._context = data, settings, context
        self._ensembles: dict[str, Ensemble] = {}
        self._unseen: dict[str, str] = {}

    def ensemble(self, without: int | None = None) -> Ensemble:
        return self._ensembles[LATEST if without is None else self._unseen[self._data.keys[without]]]

    def file(self, state: State) -> Path:
        return self._context.folder / f"neural-field-{state['name']}.safetensors"

    def extend(self, last: State, rng: np.random.Generator) -> State:
        """Train on all the runs, from the `last` state if that can be carried on. Returns the next."""
        data, seed = self._data, int(rng.integers(2**31))
        warm = (
            last
            and set(last["runs"]) <= set(data.keys)
            and Outputs(**last["outputs"]).suits(data)
            and self._read(last)
        )
        if warm:
            outputs, new = Outputs(**last["outputs"]), [key for key in data.keys if key not in last["runs"]]
            self._ensembles[last["name"]] = self._ensembles[LATEST]
            spread = (
                data.keys[run] for run in data.spread_runs(MOST_UNSEEN, list(map(data.keys.index, new)))
            )
            unseen = last["unseen"] | dict.fromkeys(spread if new else (), last["name"])
            self._unseen = dict(list(unseen.items())[-MOST_UNSEEN:])
            self._train(outputs, seed, share=np.clip(2 * math.sqrt(len(new) / len(data)), LEAST_SHARE, 1))
        else:
            outputs, held_out = Outputs.of(data), data.spread_runs(np.clip(len(data) // 3, 2, MOST_UNSEEN))
            self._unseen = {data.keys[run]: "first" for run in held_out}
            self._train(outputs, seed, blind_to=self._unseen)
        state = {"runs": data.keys, "unseen": self._unseen, "outputs": asdict(outputs)}
        state["name"] = digest([state, seed, asdict(self._settings), self._steps, warm and last["name"]])
        self._write(state)
        return state

    def restore(self, state: State, rng: np.random.Generator) -> None:
        """Weights that were deleted are trained again."""
        self._unseen, outputs = state["unseen"], Outputs(**state["outputs"])
        if self._read(state):
            self.trainer = self._trainer(outputs, rng)
        else:
            self._train(outputs, int(rng.integers(2**31)), blind_to=self._unseen)
            self._write(state)

    @property
    def _steps(self) -> int:
        seconds = self._context.simulation_seconds
        by_cost = (
            UNTIMED_STEPS if seconds is None else max(n for least, n in STEPS.items() if seconds >= least)
        )
        return self._settings.steps or by_cost

    def _trainer(self, outputs: Outputs, rng: np.random.Generator) -> Trainer:
        gain, shift = (part.to(best_device()) for part in outputs.to_channels(self._data.encoding))
        return Trainer(Inputs(self._data, best_device()), gain, shift, None, rng)

    def _train(
        self, outputs: Outputs, seed: int, *, share: float = 1.0, blind_to: Mapping[str, str] | None = None
    ) -> None:
        """From the latest weights, or from nothing if it is first to be `blind_to` some runs."""
        data, settings, rng = self._data, self._settings, np.random.default_rng(seed)
        self.trainer, steps = self._trainer(outputs, rng), math.ceil(share * self._steps)
        runs, starts = from_runs(data, steps * BATCH, rng).to(best_device()), from_initial_states(data, rng)
        trainer = replace(self.trainer, starts=starts and starts.to(best_device()))
        if blind_to:
            sizes = settings.members, trainer.inputs.size, settings.width, settings.depth, len(trainer.gain)
            seen = runs.only([run for run, key in enumerate(data.keys) if key not in blind_to])
            blind = trainer.train(Ensemble.random(*sizes, rng), seen, math.ceil(BLIND_SHARE * steps))
            self._ensembles = dict.fromkeys([LATEST, *blind_to.values()], blind)
        self._ensembles[LATEST] = trainer.train(self._ensembles[LATEST], runs, steps)

    def _read(self, state: State) -> bool:
        if saved := Checkpoint.read(self.file(state)):
            for name in _names(state):
                layers = (saved.weights[f"{layer}.{name}"] for layer in Ensemble._fields)
                self._ensembles[name] = Ensemble(*layers).to(best_device())
        return saved is not None

    def _write(self, state: State) -> None:
        weights = {
            f"{layer}.{name}": tensor.cpu().clone()
            for name in _names(state)
            for layer, tensor in self._ensembles[name]._asdict().items()
        }
        Checkpoint(weights).write(self.file(state))
        keep_newest(self._context.folder.glob("neural-field-*.safetensors"))


def _names(state: State) -> Collection[str]:
    return {LATEST, *state["unseen"].values()}
