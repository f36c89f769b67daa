"""One training after another as runs arrive, each from the last one's weights.

A network cannot leave a run out. So the ensemble from just before each recent run is kept, and validates on
that run. A first training has no earlier one, and so begins without some of its runs.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from active_rmi.io.sources import digest
from active_rmi.learner.context import TrainingContext
from active_rmi.learner.dataset import Dataset
from active_rmi.learner.device import best_device
from active_rmi.learner.surrogates.checkpoint import Checkpoint, keep_newest
from active_rmi.learner.surrogates.neural.boxes import Boxes
from active_rmi.learner.surrogates.neural.coordinates import Inputs, Outputs
from active_rmi.learner.surrogates.neural.examples import from_initial_states, from_runs
from active_rmi.learner.surrogates.neural.network import Ensemble
from active_rmi.learner.surrogates.neural.training import LARGE, SMALL, Trainer
from active_rmi.learner.surrogates.neural.trials import blind, error_on, proven_penalty

# By the seconds that a simulation takes at least. They are far apart, so that timing seldom sways a model.
STEPS = {0: 1500, 30: 6000, 600: 24_000}
UNTIMED_STEPS = 3000
BLIND_SHARE = 0.4  # a first training begins with this many more steps, without the runs that it holds out
LEAST_SHARE = 0.4  # of the steps, for a retraining however few runs are new
TRIAL_SHARE = 0.2  # of the steps, for each penalty that is tried
SMALL_RUN_VALUES = 2048  # of one field
MOST_UNSEEN = 16
FIRST, LATEST = "first", "latest"

State = dict[str, Any]


@dataclass(frozen=True)
class Settings:
    members: int
    width: int | None
    depth: int | None
    steps: int | None
    penalty: float | None
    workers: int


class Lineage:
    """Its state lists the `runs`. `unseen` maps some, oldest first, to an ensemble that has not seen them.

    `ensembles` gives for each how many runs it has learned, and its error on those.
    """

    def __init__(self, data: Dataset, settings: Settings, context: TrainingContext) -> None:
        self._data, self._settings, self._context = data, settings, context
        self._ensembles: dict[str, Ensemble] = {}
        self._unseen: dict[str, str] = {}
        self._records: dict[str, dict[str, float]] = {}  # of those that have been trained here
        self._size = SMALL if is_small(data) else LARGE

    def ensemble(self, without: int | None = None) -> Ensemble:
        return self._ensembles[LATEST if without is None else self._unseen[self._data.keys[without]]]

    def file(self, state: State) -> Path:
        return self._context.folder / f"neural-field-{state['name']}.safetensors"

    def extend(self, last: State, rng: np.random.Generator) -> State:
        """Train on all the runs, from the `last` state if that can be carried on. Returns the next."""
        data, seed = self._data, int(rng.integers(2**31))
        warm = (
            "runs" in last
            and set(last["runs"]) <= set(data.keys)
            and Outputs(**last["outputs"]).suits(data)
            and self._read(last)
        )
        if warm:
            outputs = Outputs(**last["outputs"])
            state = self._carry_on(last, outputs, seed)
            earlier = last["ensembles"] | {last["name"]: last["ensembles"][LATEST]}
        else:
            outputs = Outputs.of(data)
            self._unseen = {data.keys[run]: FIRST for run in first_held_out(data)}
            state, earlier = self._begin(outputs, seed), {}
        records = earlier | self._records
        state["ensembles"] = {name: records[name] for name in (*self._unseen.values(), LATEST)}
        state |= {"runs": data.keys, "unseen": self._unseen, "outputs": asdict(outputs)}
        state["name"] = digest([state, seed, asdict(self._settings), self._steps, warm and last["name"]])
        self._write(state)
        return state

    def restore(self, state: State, rng: np.random.Generator) -> None:
        """Weights that were deleted are trained again."""
        self._unseen = state["unseen"]
        if not self._read(state):
            self._begin(Outputs(**state["outputs"]), int(rng.integers(2**31)))
            self._write(state)

    @property
    def _steps(self) -> int:
        seconds = self._context.simulation_seconds
        if seconds is None:
            return self._settings.steps or UNTIMED_STEPS
        return self._settings.steps or max(n for least, n in STEPS.items() if max(seconds, 0) >= least)

    def _begin(self, outputs: Outputs, seed: int) -> State:
        settings, trainer = self._settings, self._trainer(outputs, self._steps, seed)
        width, depth = settings.width or self._size.width, settings.depth or self._size.depth
        sizes = trainer.inputs.size, width, depth, trainer.runs.values.shape[-1]
        start = Ensemble.random(settings.members, *sizes, np.random.default_rng(seed))
        unseen = list(map(self._data.keys.index, self._unseen))
        self._fit(FIRST, blind(trainer, unseen), start, math.ceil(BLIND_SHARE * self._steps), seed)
        self._ensembles = dict.fromkeys([LATEST, *self._unseen.values()], self._ensembles[FIRST])
        return self._train(trainer, unseen, self._steps, seed + 1, {})

    def _carry_on(self, last: State, outputs: Outputs, seed: int) -> State:
        data, known = self._data, set(last["runs"])
        new = [run for run, key in enumerate(data.keys) if key not in known]
        self._ensembles[last["name"]] = self._ensembles[LATEST]
        spread = (data.keys[run] for run in data.spread_runs(MOST_UNSEEN, new)) if new else ()
        self._unseen = dict(
            list((last["unseen"] | dict.fromkeys(spread, last["name"])).items())[-MOST_UNSEEN:]
        )
        steps = math.ceil(np.clip(2 * math.sqrt(len(new) / len(data)), LEAST_SHARE, 1) * self._steps)
        return self._train(self._trainer(outputs, steps, seed), new, steps, seed, last)

    def _trainer(self, outputs: Outputs, steps: int, seed: int) -> Trainer:
        data, rng = self._data, np.random.default_rng(seed)
        runs, starts = (
            from_runs(data, outputs, steps * self._size.batch, rng),
            from_initial_states(data, outputs, rng),
        )
        boxes = Boxes.of(data, outputs)
        penalty = (self._settings.penalty or 0) if boxes else 0
        return Trainer(Inputs.of(data), runs, self._size.batch, starts, boxes, penalty)

    def _train(self, trainer: Trainer, unseen: Sequence[int], steps: int, seed: int, last: State) -> State:
        """From the latest weights, which are first tested on the runs that they have not seen.

        More runs leave the laws less to add. So a penalty must prove itself again as they double.
        """
        start, runs = self._ensembles[LATEST], len(self._data)
        state: State = {name: last[name] for name in ("penalty", "proven_on", "tested") if name in last}
        if unseen:
            state["tested"] = {"runs": runs - len(unseen), "error": error_on(trainer, start, unseen)}
        due = "penalty" not in state or (state["penalty"] and runs >= 2 * state["proven_on"])
        if self._settings.penalty is None and unseen and due:
            penalty = proven_penalty(trainer, start, unseen, math.ceil(TRIAL_SHARE * self._steps), seed)
            state |= {"penalty": penalty, "proven_on": runs}
        if trainer.boxes and "penalty" in state:
            trainer = replace(trainer, penalty=state["penalty"])
        self._fit(LATEST, trainer, start, steps, seed)
        return state

    def _fit(self, name: str, trainer: Trainer, start: Ensemble, steps: int, seed: int) -> None:
        self._ensembles[name] = trainer.train_on(self._settings.workers, self._context, start, steps, seed)
        runs = trainer.runs.used.tolist()
        self._records[name] = {"runs": len(runs), "error": error_on(trainer, self._ensembles[name], runs)}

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


def is_small(data: Dataset) -> bool:
    return len(data.all_frames) * data.layout.domain.size <= SMALL_RUN_VALUES


def first_held_out(data: Dataset) -> list[int]:
    return data.spread_runs(np.clip(len(data) // 3, 2, MOST_UNSEEN))


def _names(state: State) -> Collection[str]:
    return {LATEST, *state["unseen"].values()}
