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
from active_rmi.config import DEFAULT_PRESET, Config, ConfigSource, LearnerSettings, load_config, override
from active_rmi.config.decks import check_room, with_deck_formats
from active_rmi.config.schema import table_name
from active_rmi.data.common_layout import common_layout
from active_rmi.data.fields import Layout
from active_rmi.data.progress import Report, silent
from active_rmi.data.run import State
from active_rmi.data.sample import Sample
from active_rmi.errors import ActiveRmiError, InputError
from active_rmi.executors.ray import RayExecutor
from active_rmi.io.sources import digest, plugin_version
from active_rmi.store import Store, claimed
from active_rmi.workflows.evaluation.held_out import HeldOut, completed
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

    Args:
        folder: For its records and results.
        budget: Simulations in each campaign.
        seeds: Campaigns for each entry.
        strategies: Their names, or `file.py:name`.
        surrogates: The same. By default, the config's.
        config: A preset's name, a TOML file or a dict.
        pool: A folder of runs to choose among, so that nothing is simulated.
        held_out: A folder of test runs, or how many.
        round_size: Runs between refits.
        workers: Campaigns at a time.
        executor: "ray", or "local" for one campaign at a time.
        report: Is told of progress.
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
        layout = _layout([*tests, *(terms.pool or ())], settings)
        (folder / "campaigns").mkdir(exist_ok=True)

        def trial(entry: Config, seed: int) -> Trial:
            return Trial(
                file=_record_file(folder, seed, entry.learner.strategy, entry.learner),
                first_round_file=_record_file(folder, seed, "initial", entry.learner),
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


def _record_file(folder: Path, seed: int, strategy: str, learner: LearnerSettings) -> Path:
    """An edit to a strategy, a surrogate or its options makes a new entry, so no stale curve is shown."""
    name = "-".join(spec.rpartition(":")[2] for spec in (strategy, learner.surrogate))
    own: list[object] = [plugin_version(spec) for spec in (strategy, *learner.surrogates) if ":" in spec]
    own += [
        learner.options[table] for table in map(table_name, learner.surrogates) if table in learner.options
    ]
    return folder / "campaigns" / f"{name}{'-' + digest(own) if own else ''}-seed-{seed}.json"


def _held_out(cache: Store, terms: Terms, report: Report) -> list[Sample]:
    """Simulate them if need be, together with any runs that an interrupted comparison left pending."""
    points = [] if terms.held_out else terms.held_out_points
    left = [run.params for run in cache.runs() if run.state is State.PENDING]
    fresh = []
    if points or left:
        with open_executor(override(cache.config, execution={"executor": "local"}).execution) as executor:
            fresh = completed(cache, simulate_all(cache, [*points, *left], executor, report)[: len(points)])
    if not (terms.held_out or fresh):
        raise ActiveRmiError(f"Every held-out simulation failed: see {cache.folder / 'runs'}.")
    return terms.held_out or fresh


def _layout(runs: list[Sample], config: Config) -> Layout:
    """One for all trials, so that their errors can be compared."""
    layout, unfit = common_layout((run.layout for run in runs), config.output)
    for run in runs:
        if run.layout in unfit:
            raise InputError(f"The run at {run.params} cannot be used: {unfit[run.layout]}.")
    assert layout is not None
    return layout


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
