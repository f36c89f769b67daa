"""Sets up a comparison's trials, runs them in parallel, and gathers their records."""

import hashlib
import itertools
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from active_rmi import plugins
from active_rmi.config import DEFAULT_PRESET, Config, ConfigSource, load_config, override
from active_rmi.data.atomic import read_json, write_json
from active_rmi.data.run import State, point_key
from active_rmi.errors import ActiveRmiError, InputError
from active_rmi.executors.ray import RayExecutor
from active_rmi.simulation import check_simulator
from active_rmi.store import Store, claimed
from active_rmi.workflows.compare.outputs import write_outputs
from active_rmi.workflows.compare.statistics import MEASURES, Comparison, curve, tables
from active_rmi.workflows.compare.trial import Trial, run_trial
from active_rmi.workflows.held_out import (
    HELD_OUT_SEED,
    HeldOut,
    Report,
    StoredRun,
    check_count,
    completed,
    random_points,
    stored_runs,
)
from active_rmi.workflows.placement import open_executor
from active_rmi.workflows.run_cache import open_cache, simulate_all

BASELINE = "sobol"
FRESH_HELD_OUT, POOL_HELD_OUT = 32, 128
MAX_SEEDS, MAX_BUDGET = 1000, 10_000
FIRST_SCORED = 4  # runs


def compare(
    folder: Path | str,
    *,
    budget: int,
    seeds: int,
    strategies: Sequence[str] = (),
    surrogates: Sequence[str] = (),
    config: ConfigSource = DEFAULT_PRESET,
    pool: Path | str | None = None,
    held_out: HeldOut | None = None,
    round_size: int | None = None,
    workers: int | None = None,
    executor: str | None = None,
    report: Report = lambda task, done, total: None,
) -> Comparison:
    """Run each strategy with each surrogate, and Sobol with the first surrogate as the baseline.

    The same call resumes, and one with more seeds, entries or budget does only what is new.
    With a `pool` of existing runs, nothing is simulated.
    """
    folder = Path(folder).resolve()
    settings = override(load_config(config), execution={"workers": workers, "executor": executor})
    entries = _entries(settings, strategies, surrogates)
    _check(settings, budget, seeds, round_size, folder)
    tests, replayed = _existing_runs(settings, pool, held_out, budget)
    points = (
        [] if tests else random_points(settings, held_out if isinstance(held_out, int) else FRESH_HELD_OUT)
    )
    if replayed is None:
        check_simulator(settings)
    earlier = read_json(folder / "settings.json") or {}
    # Eight to sixteen rounds.
    size = (
        round_size
        or settings.learner.round_size
        or earlier.get("round size")
        or 2 ** max(0, budget.bit_length() - 4)
    )
    first = min(max(settings.initial_runs, FIRST_SCORED), budget)
    _check_unchanged(
        earlier, terms := _terms(settings, first, size, [r.params for r in tests] or points, replayed)
    )
    with claimed(folder):
        cache = open_cache(folder / "simulations", settings)
        write_json(folder / "settings.json", terms)
        if replayed is None:
            tests = _simulate_shared(cache, points, report) or tests
        if not tests:
            raise ActiveRmiError(f"Every held-out simulation failed: see {cache.folder / 'runs'}.")
        (folder / "campaigns").mkdir(exist_ok=True)
        layout, budgets = tests[0].read(settings, cache.layout).layout, [*range(first, budget, size), budget]
        trials = {
            name: [
                Trial(
                    _record_file(folder, entry, seed),
                    override(entry, learner={"seed": seed}),
                    layout,
                    budgets,
                    tests,
                    replayed,
                    cache.folder,
                )
                for seed in range(seeds)
            ]
            for name, entry in entries.items()
        }
        _run(
            list({trial.file: trial for row in zip(*trials.values(), strict=True) for trial in row}.values()),
            report,
        )
        comparison = _gather(trials)
        write_outputs(comparison, folder)
    return comparison


def _entries(config: Config, strategies: Sequence[str], surrogates: Sequence[str]) -> dict[str, Config]:
    """Each entry's config by its name, the baseline first."""
    if not strategies and not surrogates:
        raise InputError("Say what to compare, with --strategies A,B or --surrogates A,B.")
    surrogates = surrogates or [config.learner.surrogate]
    pairs = [(s if ":" in s else s.lower(), model) for model in surrogates for s in strategies or [BASELINE]]
    if (BASELINE, surrogates[0]) in pairs:
        pairs.remove((BASELINE, surrogates[0]))
    entries: dict[str, Config] = {}
    for strategy, surrogate in [(BASELINE, surrogates[0]), *pairs]:
        plugins.check(strategy, "strategies")
        plugins.check(surrogate, "surrogates")
        parts = [strategy] * bool(strategies) + [surrogate] * (len(surrogates) > 1 or not strategies)
        name = " with ".join(map(plugins.short_name, parts))
        names = itertools.chain([name], (f"{name} ({copy})" for copy in itertools.count(2)))
        entries[next(n for n in names if n not in entries)] = override(
            config, learner={"strategy": strategy, "surrogate": surrogate}
        )
    return entries


def _check(config: Config, budget: int, seeds: int, round_size: int | None, folder: Path) -> None:
    if not FIRST_SCORED <= budget <= min(MAX_BUDGET, config.space.size):
        raise InputError(
            f"The budget must be from {FIRST_SCORED} to {min(MAX_BUDGET, config.space.size):,.0f}, not {budget}."
        )
    if not 1 <= seeds <= MAX_SEEDS:
        raise InputError(f"Use 1 to {MAX_SEEDS:,} seeds, not {seeds}.")
    if round_size is not None and round_size < 1:
        raise InputError(f"A round must hold at least one run, not {round_size}.")
    if config.execution.executor not in ("ray", "local"):
        raise InputError(
            "A comparison runs on this machine: use --executor ray or local. "
            "To compare on simulations that need a cluster, replay them with --pool."
        )
    if folder.is_file() or Store(folder).exists():
        raise InputError(f"{folder} is a file or a campaign. Give the comparison a --dir of its own.")


def _existing_runs(
    config: Config, pool: Path | str | None, held_out: HeldOut | None, budget: int
) -> tuple[list[StoredRun], list[StoredRun] | None]:
    """The held-out runs, if they need no simulating, and the runs to replay, if any."""
    tests = stored_runs(held_out, config) if isinstance(held_out, Path | str) else []
    if pool is None:
        return tests, None
    runs = stored_runs(pool, config)
    if not tests:
        count = held_out if isinstance(held_out, int) else max(2, min(POOL_HELD_OUT, len(runs) // 5))
        check_count(count)
        tests = [runs[index] for index in np.random.default_rng(HELD_OUT_SEED).permutation(len(runs))[:count]]
    kept_out = {point_key(run.params) for run in tests}
    replayed = [run for run in runs if point_key(run.params) not in kept_out]
    if len(replayed) < budget:
        raise InputError(
            f"The pool has {len(replayed)} runs besides those held out: too few for a budget of {budget}."
        )
    return tests, replayed


def _terms(
    config: Config, first: int, size: int, tests: list[Any], pool: list[StoredRun] | None
) -> dict[str, Any]:
    """What all trials in a folder must share, besides the simulator."""
    return {
        "initial design": first,
        "round size": size,
        "physics": _fingerprint(config.physics.model_dump()),
        "held-out runs": f"{len(tests)} ({_fingerprint(tests)})",
        "pool": pool and f"{len(pool)} ({_fingerprint([run.params for run in pool])})",
    }


def _check_unchanged(earlier: dict[str, Any], terms: dict[str, Any]) -> None:
    if changed := [f"  {key}: {was} -> {terms[key]}" for key, was in earlier.items() if was != terms[key]]:
        raise InputError(
            "\n".join(["This comparison was begun on other terms:", *changed, "Choose another --dir."])
        )


def _fingerprint(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:10]


def _record_file(folder: Path, entry: Config, seed: int) -> Path:
    """An edit to a user's strategy or surrogate makes it a new entry, so no stale curve is reported."""
    specs = entry.learner.strategy, entry.learner.surrogate
    name = "-".join(spec.rpartition(":")[2] for spec in specs)
    own = [
        file.read_bytes() if (file := plugins.source_file(spec)) else spec for spec in specs if ":" in spec
    ]
    return folder / "campaigns" / f"{name}{'-' + _fingerprint(own) if own else ''}-seed-{seed}.json"


def _simulate_shared(cache: Store, points: list[Any], report: Report) -> list[StoredRun]:
    """The held-out runs. Runs that an interrupted comparison left pending are finished too."""
    left = [run.params for run in cache.runs() if run.state is State.PENDING]
    with open_executor(override(cache.config, execution={"executor": "local"}).execution) as executor:
        return completed(simulate_all(cache, [*points, *left], executor, report)[: len(points)])


def _run(trials: list[Trial], report: Report) -> None:
    def progress() -> None:
        total = sum(len(trial.budgets) for trial in trials)
        report("Rounds", total - sum(len(trial.budgets_left()) for trial in unfinished), total)

    unfinished = [trial for trial in trials if trial.budgets_left()]
    execution = trials[0].config.execution
    if execution.executor == "local" or not unfinished:
        for trial in unfinished:
            progress()
            run_trial(trial)
        return
    with closing(RayExecutor(execution)) as ray:
        waiting, running = iter(unfinished), set()
        while running := running | {
            ray.call(run_trial, t) for t in itertools.islice(waiting, execution.slots - len(running))
        }:
            progress()
            done, running = wait(running, timeout=5, return_when=FIRST_COMPLETED)
            for future in done:
                future.result()


def _gather(trials: dict[str, list[Trial]]) -> Comparison:
    baseline, (first, *_) = next(iter(trials.items()))
    records = {name: [trial.record() for trial in row] for name, row in trials.items()}
    # A comparison that was taken further may have passed over a budget that is not the end of a round.
    scored = [{point["runs"] for point in record["curve"]} for row in records.values() for record in row]
    budgets = sorted(set(first.budgets).intersection(*scored))
    errors = {name: tables(row, budgets) for name, row in records.items()}
    entries = {
        name: {m: curve(budgets, errors[name][m], errors[baseline][m]) for m in MEASURES} for name in trials
    }
    return Comparison(
        baseline, budgets, len(trials[baseline]), len(first.held_out), first.pool is not None, entries
    )
