"""Short trainings, judged on runs that they have not seen: is the model worth its time, and is a penalty?"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from active_rmi.learner.dataset import Dataset
from active_rmi.learner.device import best_device
from active_rmi.learner.surrogates.neural.coordinates import Inputs, Outputs
from active_rmi.learner.surrogates.neural.examples import from_subsample
from active_rmi.learner.surrogates.neural.network import Ensemble
from active_rmi.learner.surrogates.neural.training import Size, Trainer

PENALTIES = (0.2, 1.0)
PROOF = 0.9  # a penalty must leave at most this share of the error, which is more than chance does
BRIEF_STEPS, BRIEF = 200, Size(48, 4, 1024)


def proven_penalty(trainer: Trainer, start: Ensemble, unseen: Sequence[int], steps: int, seed: int) -> float:
    """The weight for the conservation laws. Each must beat the next lighter, beginning with none.

    Args:
        trainer: With all the runs.
        start: It has not seen the runs that are `unseen`.
        unseen: Their indices.
        steps: Of each trial.
        seed: The trials share their batches.
    """
    best, least = 0.0, np.inf
    for penalty in (0.0, *PENALTIES) if trainer.boxes else ():
        trained = blind(replace(trainer, penalty=penalty), unseen).train(start.members(slice(1)), steps, seed)
        if (error := error_on(trainer, trained, unseen)) > PROOF * least:
            break
        best, least = penalty, error
    return best


def brief_error(data: Dataset, unseen: Sequence[int], rng: np.random.Generator) -> float:
    """Of one small network after half a second's training, on the `unseen` runs, or else on its own."""
    inputs, examples = Inputs.of(data), from_subsample(data, Outputs.of(data), BRIEF_STEPS * BRIEF.batch, rng)
    trainer = Trainer(inputs, examples, BRIEF.batch)
    start = Ensemble.random(1, inputs.size, BRIEF.width, BRIEF.depth, examples.values.shape[-1], rng)
    trained = blind(trainer, unseen).train(start, BRIEF_STEPS, int(rng.integers(2**31)))
    return error_on(trainer, trained, unseen or range(len(data)))


def blind(trainer: Trainer, unseen: Sequence[int]) -> Trainer:
    seen = [run for run in range(len(trainer.runs.points)) if run not in unseen]
    return replace(trainer, runs=trainer.runs.only(seen))


def error_on(trainer: Trainer, ensemble: Ensemble, runs: Sequence[int]) -> float:
    here = trainer.to(best_device())
    return here.runs.only(runs).error(here.inputs, ensemble)
