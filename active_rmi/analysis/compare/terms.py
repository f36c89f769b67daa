"""What all trials of a comparison share: where rounds end, the held-out runs, and any pool to replay."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from active_rmi import plugins
from active_rmi.config import Config
from active_rmi.data.run import point_key
from active_rmi.data.sample import Sample
from active_rmi.data.space import Params
from active_rmi.errors import InputError
from active_rmi.io.atomic import read_json, write_json
from active_rmi.io.sources import digest
from active_rmi.simulation import check_simulator, has_reader, reader_version
from active_rmi.store import Store
from active_rmi.workflows.evaluation.held_out import (
    HELD_OUT_SEED,
    HeldOut,
    check_count,
    random_points,
    stored_runs,
)
from active_rmi.workflows.limits import MAX_RUNS

FRESH_HELD_OUT, POOL_HELD_OUT = 32, 128
FIRST_SCORED = 4  # runs


@dataclass(frozen=True)
class Terms:
    file: Path
    budgets: list[int]  # where each round ends
    held_out: list[Sample]  # empty if they are still to be simulated, at:
    held_out_points: list[Params]
    pool: list[Sample] | None
    summary: dict[str, Any]

    def save(self) -> None:
        write_json(self.file, self.summary)


def agree_terms(
    folder: Path,
    config: Config,
    budget: int,
    round_size: int | None,
    pool: Path | str | None,
    held_out: HeldOut | None,
) -> Terms:
    """Check the terms, also against those on which the folder was begun. Nothing is written."""
    first, most = max(config.initial_runs, FIRST_SCORED), min(MAX_RUNS, config.space.size)
    if not first < budget <= most:
        raise InputError(f"The budget must be from {first + 1}, past the initial design, to {most:,.0f}.")
    if round_size is not None and round_size < 1:
        raise InputError(f"A round must hold at least one run, not {round_size}.")
    if folder.is_file() or Store(folder).exists():
        raise InputError(f"{folder} is a file or a campaign. Give the comparison a --dir of its own.")
    tests = stored_runs(held_out, config) if isinstance(held_out, Path | str) else []
    count = held_out if isinstance(held_out, int) else None
    replayed = None
    if pool is None:
        check_simulator(config)
    else:
        tests, replayed = _split(stored_runs(pool, config), tests, count, budget)
    points = [run.params for run in tests] or random_points(
        config, FRESH_HELD_OUT if count is None else count
    )
    file = folder / "settings.json"
    earlier = read_json(file) or {}
    usual_size = 2 ** max(0, budget.bit_length() - 4)  # eight to sixteen rounds
    size = round_size or config.learner.round_size or earlier.get("round size") or usual_size
    summary = {
        "initial design": first,
        "round size": size,
        "physics": _physics_digest(config),
        "reader": reader_version(config) if has_reader(config) else None,
        "initial state": config.simulator and plugins.short_name(config.simulator.initial_state or ""),
        "held-out runs": f"{len(points)} ({digest(points)})",
        "pool": replayed and f"{len(replayed)} ({digest([run.params for run in replayed])})",
    }
    if changed := [
        f"  {key}: {was} -> {summary[key]}" for key, was in earlier.items() if was != summary[key]
    ]:
        raise InputError(
            "\n".join(["This comparison was begun on other terms:", *changed, "Use another --dir."])
        )
    return Terms(file, [*range(first, budget, size), budget], tests, points, replayed, summary)


def _physics_digest(config: Config) -> str:
    """It stays the same when the project moves. z-momentum is left out, as it changes no plane problem."""
    physics = config.physics
    indicators = [plugins.short_name(spec) for spec in physics.indicators]
    conserved = [total for total in physics.conserved if total != "momentum_z"]
    return digest(physics.model_dump() | {"indicators": indicators, "conserved": conserved})


def _split(
    runs: list[Sample], tests: list[Sample], count: int | None, budget: int
) -> tuple[list[Sample], list[Sample]]:
    """The held-out runs, drawn from the pool unless they are given, and the rest of the pool."""
    if not tests:
        count = max(2, min(POOL_HELD_OUT, len(runs) // 5)) if count is None else count
        check_count(count)
        tests = [runs[index] for index in np.random.default_rng(HELD_OUT_SEED).permutation(len(runs))[:count]]
    kept_out = {point_key(run.params) for run in tests}
    rest = [run for run in runs if point_key(run.params) not in kept_out]
    if len(rest) < budget:
        raise InputError(
            f"The pool has {len(rest)} runs besides those held out: too few for a budget of {budget}."
        )
    return tests, rest
