"""Builds learners, and loads torch to do so."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from active_rmi.config import Config
from active_rmi.data.fields import InitialState
from active_rmi.data.threads import MAX_THREADS, available_cores
from active_rmi.executors.gpus import spare_gpus
from active_rmi.executors.ray.team import work_together
from active_rmi.simulation import load_initial_state
from active_rmi.store import Store, running_loop

if TYPE_CHECKING:
    from active_rmi.learner import Learner


def stored_learner(store: Store) -> "Learner":
    """The campaign's learner as it was last saved, with no run told yet."""
    running = running_loop(store.folder)
    gpus = spare_gpus(store.config.execution) if running else None
    learner = new_learner(
        store.config, store.load_model(), checkpoints=store.folder / "checkpoints", gpus=gpus
    )
    if not running:  # a loop's fits are short-lived
        learner.context.cache_folder = store.folder / "cache"
    return learner


def new_learner(
    config: Config,
    state: dict[str, Any] | None = None,
    threads: int | None = None,
    checkpoints: Path | None = None,
    initial_state: InitialState | None = None,
    gpus: int | None = None,
) -> "Learner":
    """It keeps to this machine's first `gpus` GPUs, if that is given."""
    # Threads that spin while they wait would starve the simulations that share their cores.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    import torch

    from active_rmi.learner import Learner
    from active_rmi.learner.context import TrainingContext
    from active_rmi.learner.device import allow_gpu, best_device

    def team(size: int, work: Callable[[], None]) -> None:
        work_together(size, work, on_gpu=best_device().type == "cuda", machine_gpus=gpus)

    allow_gpu(config.execution.device != "cpu" and gpus != 0)
    torch.set_num_threads(threads or min(available_cores(), MAX_THREADS))
    context = TrainingContext(config.learner.options, checkpoints, team)
    learner = Learner(
        config.space, config.learner, config.physics, initial_state or load_initial_state(config), context
    )
    learner.restore(state or {})
    return learner
