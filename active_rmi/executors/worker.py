"""One attempt, as seen from inside its own process: simulate, check, publish."""

import traceback
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from active_rmi.data.run import Run
from active_rmi.errors import ActiveRmiError
from active_rmi.executable import Executable
from active_rmi.simulation import (
    load_reader,
    load_simulator,
    reader_version,
    simulator_sources,
    simulator_version,
)
from active_rmi.store import Attempt, RawOutput, Store


def carry_out(attempt: Attempt) -> None:
    """Publish the run or record why it failed. An error in storing it is not its fault, and is raised."""
    store = Store(attempt.campaign)
    run = store.run(attempt.run_id)
    if attempt.raw_output is None:
        _check_decks(store)
    try:
        fields = store.config.output.read(_output(store, run, attempt))
    except ActiveRmiError as error:
        attempt.fail(str(error))
    except BaseException as error:
        traceback.print_exc()
        attempt.fail(f"{type(error).__name__}: {error}"[:2000])
    else:
        try:
            store.publish(run, fields)
        except ActiveRmiError as error:
            attempt.fail(str(error))


def _output(store: Store, run: Run, attempt: Attempt) -> Mapping[str, Any]:
    config, raw = store.config, attempt.raw_output
    if raw is None and config.simulator and config.simulator.function:
        return load_simulator(config)(dict(run.params), attempt.workdir)
    if raw is None:
        Executable(config).run(dict(run.params), attempt.workdir)
        raw = RawOutput.of(attempt.workdir, simulator_version(config, store.manifest.sources))
        attempt.keep_raw_output(raw)  # at once, since the reader's file may be what is broken
    attempt.keep_raw_output(replace(raw, reader=reader_version(config)))
    return load_reader(config)(raw.folder)


def _check_decks(store: Store) -> None:
    """A deck that was edited while this run waited would mix unlike runs, and is not the run's fault."""
    if store.config.simulator and store.config.simulator.command:
        now = simulator_sources(store.config)
        if edited := [name for name, text in store.manifest.sources.items() if now.get(name) != text]:
            raise ActiveRmiError(f"{edited[0]} has changed since the campaign started, so nothing was run.")
