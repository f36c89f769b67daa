"""A folder of simulations that are looked up by their point, so that none is ever run twice."""

import hashlib
from collections.abc import Iterable
from concurrent.futures import FIRST_COMPLETED, wait
from contextlib import suppress
from pathlib import Path

from active_rmi.config import Config, LearnerSettings
from active_rmi.data.progress import Report, silent
from active_rmi.data.run import Proposal, Run, State, point_key
from active_rmi.data.space import Params
from active_rmi.executors import Executor
from active_rmi.simulation import simulator_sources
from active_rmi.store import Manifest, Store
from active_rmi.store.migration import migrate
from active_rmi.store.repair import repair
from active_rmi.workflows.changes import next_manifest
from active_rmi.workflows.loop.dispatcher import Dispatcher
from active_rmi.workflows.reread import reread


def open_cache(folder: Path, config: Config) -> Store:
    """The cache for this simulator. One that another filled is refused. The caller holds its claim."""
    store = Store(folder)
    config = config.model_copy(update={"learner": LearnerSettings()})
    if store.exists():
        cure = f"Move {store.folder} away to simulate them afresh, or choose another --dir."
        manifest = next_manifest(store.manifest, config, accepted=False, proven=bool(store.layout), cure=cure)
    else:
        store.check_vacant()
        manifest = Manifest(config=config, sources=simulator_sources(config))
    migrate(store)
    store.save_manifest(manifest)
    repair(store)
    reread(store)
    return store


def cached_id(params: Params) -> int:
    values = [value if isinstance(value, str) else float(value) for value in point_key(params)]
    return int(hashlib.sha256(repr(values).encode()).hexdigest()[:15], 16)


def reserve(cache: Store, params: Params) -> bool:
    """True for the one caller that is to simulate this point."""
    with suppress(FileExistsError):
        cache.add(Proposal(params, "cache"), cached_id(params))
        return True
    return False


def simulate_all(
    cache: Store,
    points: Iterable[Params],
    executor: Executor,
    report: Report = silent,
) -> list[Run]:
    """The ended run at each point. The caller holds the cache's claim."""
    wanted = [(cached_id(params), params) for params in points]
    dispatcher = Dispatcher(cache, executor, cache.config.execution.slots)
    for done, (run_id, params) in enumerate(dict(wanted).items()):
        if dispatcher.runs.state(run_id) not in (None, State.PENDING):
            continue
        while not dispatcher.has_room:
            _wait(dispatcher)
        report("Simulations", done - dispatcher.busy, len(wanted))
        reserve(cache, params)
        dispatcher.start(cache.run(run_id))
    while dispatcher.busy:
        _wait(dispatcher)
    return [dispatcher.runs[run_id] for run_id, _ in wanted]


def _wait(dispatcher: Dispatcher) -> None:
    wait(dispatcher.running, return_when=FIRST_COMPLETED)
    dispatcher.collect()
    dispatcher.refill()
    dispatcher.raise_if_halted()
