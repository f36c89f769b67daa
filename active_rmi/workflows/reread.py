"""After a reader is mended, reads finished runs again with no new simulation."""

import logging
from contextlib import closing

from active_rmi.data.run import Run, State
from active_rmi.errors import ActiveRmiError
from active_rmi.executors.slot import Slot
from active_rmi.simulation import has_reader, reader_version, run_version, simulator_version
from active_rmi.store import Store
from active_rmi.workflows.loop.dispatcher import describe_failure

log = logging.getLogger(__name__)


def reread(store: Store, *, everything: bool = False) -> list[Run]:
    """Read again the runs that another version of the reader read. The caller holds the campaign's claim."""
    stale = _stale(store, everything) if has_reader(store.config) else []
    if not stale:
        return []
    log.warning(f"Reading the output of {len(stale)} finished runs again.")
    store.reopen(stale)
    with closing(Slot(store.config.execution.cores)) as slot:
        for run in stale:
            slot.run(store.attempts(run.id)[-1])
    store.review()
    runs = [store.run(run.id) for run in stale]
    if all(run.state is State.FAILED for run in runs) and not any(run.file for run in store.runs()):
        raise ActiveRmiError(
            "The reader can read none of the finished runs. Their output is kept: mend the reader and run "
            f"the same command again.\n{describe_failure(store.attempts(runs[-1].id)[-1])}"
        )
    return runs


def _stale(store: Store, everything: bool) -> list[Run]:
    reader = reader_version(store.config)
    simulator = simulator_version(store.config, store.manifest.sources)
    version = run_version(store.config, store.manifest.sources, store.manifest.dependencies)
    stale, cleared = [], 0
    for run in store.runs():
        for attempt in store.attempts(run.id)[-1:]:
            raw = attempt.raw_output
            if raw is None or (run.state is State.PENDING and attempt.job_file.exists()):
                continue
            # What a deck wrote before it was mended is not to be brought to life.
            outdated = raw.simulator not in (None, simulator) or run.version not in (None, version)
            if run.state is State.FAILED and outdated:
                continue
            if everything or raw.reader != reader or run.state is State.PENDING:
                intact = raw.is_intact()
                stale += [run] * intact
                cleared += bool(run.file and not intact)
    if cleared:
        log.warning(f"{cleared} runs keep their earlier results, since files of their output are gone.")
    return stale
