"""Sets up a comparison's trials, runs them in parallel, and gathers their records."""

import itertools
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from pathlib import Path

from active_rmi import plugins
from active_rmi.analysis.compare.outputs import write_outputs
from active_rmi.analysis.compare.statistics import MEASURES, Comparison, curve, tables
from active_rmi.analysis.compare.terms import Terms, agree_terms
from active_rmi.analysis.compare.trial import Trial, run_trial
from active_rmi.config import DEFAULT_PRESET, Config, ConfigSource, load_config, override
from active_rmi.config.decks import check_room, with_deck_formats
from active_rmi.data.progress import Report, silent
from active_rmi.data.run import State
from active_rmi.errors import ActiveRmiError, InputError
from active_rmi.executors.ray import RayExecutor
from active_rmi.io.sources import digest, plugin_version
from active_rmi.store import Store, claimed
from active_rmi.workflows.evaluation.held_out import HeldOut, StoredRun, completed
from active_rmi.workflows.evaluation.run_cache import open_cache, simulate_all
from active_rmi.workflows.placement import open_checked, open_executor

BASELINE = "sobol"
MAX_SEEDS = 1000
REPORT_SECONDS = 5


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
    report: Report = silent,
) -> Comparison:
    """Run each strategy with each surrogate, and Sobol with the first surrogate as the baseline.

    The same call resumes, and one with more seeds, entries or budget does only what is new.
    With a `pool` of existing runs, nothing is simulated.
    """
    folder = Path(folder).resolve()
    settings = override(load_config(config), execution={"workers": workers, "executor": executor})
    if pool is None:
        settings = with_deck_formats(settings)
        check_room(settings, budget)
    entries = _entries(settings, strategies, surrogates)
    if not 1 <= seeds <= MAX_SEEDS:
        raise InputError(f"Use 1 to {MAX_SEEDS:,} seeds, not {seeds}.")
    if settings.execution.executor not in ("ray", "local"):
        raise InputError(
            "A comparison runs on this machine: use --executor ray or local. "
            "To compare on simulations that need a cluster, replay them with --pool."
        )
    terms = agree_terms(folder, settings, budget, round_size, pool, held_out)
    with claimed(folder):
        cache = open_cache(folder / "simulations", settings)
        terms.save()
        tests = _held_out(cache, terms, report)
        layout = tests[0].read(settings, cache.layout).layout
        (folder / "campaigns").mkdir(exist_ok=True)

        def trial(entry: Config, seed: int) -> Trial:
            return Trial(
                file=_record_file(folder, seed, entry.learner.strategy, entry.learner.surrogate),
                first_round_file=_record_file(folder, seed, "initial", entry.learner.surrogate),
                config=override(entry, learner={"seed": seed}),
                layout=layout,
                budgets=terms.budgets,
                held_out=tests,
                pool=terms.pool,
                cache=cache.folder,
            )

        trials = {name: [trial(entry, seed) for seed in range(seeds)] for name, entry in entries.items()}
        _run(list({each.file: each for row in trials.values() for each in row}.values()), report)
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


def _record_file(folder: Path, seed: int, *specs: str) -> Path:
    """An edit to a user's strategy or surrogate makes it a new entry, so no stale curve is reported."""
    name = "-".join(spec.rpartition(":")[2] for spec in specs)
    own = [plugin_version(spec) for spec in specs if ":" in spec]
    return folder / "campaigns" / f"{name}{'-' + digest(own) if own else ''}-seed-{seed}.json"


def _held_out(cache: Store, terms: Terms, report: Report) -> list[StoredRun]:
    """Simulate them if need be, together with any runs that an interrupted comparison left pending."""
    points = [] if terms.held_out else terms.held_out_points
    left = [run.params for run in cache.runs() if run.state is State.PENDING]
    fresh = []
    if points or left:
        with open_executor(override(cache.config, execution={"executor": "local"}).execution) as executor:
            fresh = completed(simulate_all(cache, [*points, *left], executor, report)[: len(points)])
    if not (terms.held_out or fresh):
        raise ActiveRmiError(f"Every held-out simulation failed: see {cache.folder / 'runs'}.")
    return terms.held_out or fresh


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
    with open_checked(override(trials[0].config, execution={"executor": "ray"}), trials[0].cache) as ray:
        assert isinstance(ray, RayExecutor)
        running: set[Future[None]] = set()
        waiting = iter(unfinished)
        while True:
            running |= {
                ray.call(run_trial, t) for t in itertools.islice(waiting, execution.slots - len(running))
            }
            if not running:
                return
            progress()
            done, running = wait(running, REPORT_SECONDS, FIRST_COMPLETED)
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
