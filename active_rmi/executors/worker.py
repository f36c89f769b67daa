"""One attempt, as seen from inside its own process: simulate, check, publish."""

import errno
import mmap
import os
import signal
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace

from active_rmi.data.fields import Fields
from active_rmi.data.run import Run
from active_rmi.errors import ActiveRmiError
from active_rmi.executable import Executable
from active_rmi.io.runfile import read_fields, write_run
from active_rmi.simulation import (
    load_reader,
    load_simulator,
    reader_version,
    simulator_sources,
    simulator_version,
)
from active_rmi.store import Attempt, RawOutput, Store
from active_rmi.store.presence import present


class Shield:
    """Up from a simulation's end until its outcome is on disk. The supervisor ends no shielded process.

    It is one byte of shared memory, so raising it leaves next to no moment in which a run can be lost.
    """

    def __init__(self, attempt: Attempt) -> None:
        self._attempt, self._byte = attempt, mmap.mmap(-1, 1)

    @property
    def is_up(self) -> bool:
        return bool(self._byte[0])

    @contextmanager
    def raised(self) -> Iterator[None]:
        self._byte[0] = 1
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a scheduler sends it to every process of a job
        with ExitStack() as stack:
            with suppress(OSError):  # a full disk
                stack.enter_context(present(self._attempt.storing_file))
            yield
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        self._byte[0] = 0


def carry_out(attempt: Attempt, shield: Shield) -> None:
    """Publish the run or record why it failed. An error in storing it is not its fault, and is raised."""
    store = Store(attempt.campaign)
    run, config = store.run(attempt.run_id), store.config
    if attempt.is_rescued:
        with shield.raised():
            _publish(store, run, attempt, read_fields(attempt.rescue_file))
        return
    if attempt.raw_output is None:
        _check_decks(store)
    with ExitStack() as storing:
        try:
            if attempt.raw_output is None and config.simulator and config.simulator.function:
                output = load_simulator(config)(dict(run.params), attempt.workdir)
            else:
                output = load_reader(config)(_raw_output(store, run, attempt, shield).folder)
            storing.enter_context(shield.raised())
            fields = config.output.read(output)
        except BaseException as error:
            if not shield.is_up:
                storing.enter_context(shield.raised())
            _blame(attempt, error)
        else:
            _publish(store, run, attempt, fields)


def _raw_output(store: Store, run: Run, attempt: Attempt, shield: Shield) -> RawOutput:
    raw = attempt.raw_output
    if raw is None:
        Executable(store.config).run(dict(run.params), attempt.workdir)
        with shield.raised():
            raw = RawOutput.of(attempt.workdir, simulator_version(store.config, store.manifest.sources))
            attempt.keep_raw_output(raw)  # at once, since the reader's file may be what is broken
    attempt.keep_raw_output(replace(raw, reader=reader_version(store.config)))
    return raw


def _blame(attempt: Attempt, error: BaseException) -> None:
    if attempt.disk_is_full or getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
        raise error  # it says nothing of the point, and must cost no budget
    if isinstance(error, ActiveRmiError):
        attempt.fail(str(error))
    else:
        traceback.print_exception(error)
        attempt.fail(f"{type(error).__name__}: {error}"[:2000])


def _publish(store: Store, run: Run, attempt: Attempt, fields: Fields) -> None:
    try:
        store.publish(run, fields, attempt)
    except ActiveRmiError as error:
        attempt.fail(str(error))
    except Exception:
        if not attempt.is_superseded and attempt.raw_output is None:  # it is nowhere but in memory
            os.umask(0o077)  # since others can look in the temporary folder
            write_run(attempt.rescue_file, run.params, fields, store.config.units)
        raise
    if attempt.is_rescued:
        attempt.rescue_file.unlink()


def _check_decks(store: Store) -> None:
    """A deck that was edited while this run waited would mix unlike runs, and is not the run's fault."""
    if store.config.simulator and store.config.simulator.command:
        now = simulator_sources(store.config)
        if edited := [name for name, text in store.manifest.sources.items() if now.get(name) != text]:
            raise ActiveRmiError(f"{edited[0]} has changed since the campaign started, so nothing was run.")
