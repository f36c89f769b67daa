"""One attempt, as seen from inside its own process: simulate, check, publish."""

import errno
import mmap
import os
import signal
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace

from active_rmi.data.arrays import read_arrays
from active_rmi.data.fields import Fields
from active_rmi.data.run import Run
from active_rmi.errors import ActiveRmiError
from active_rmi.executable import Executable
from active_rmi.executors.watch import SimulatorChanged, Watch
from active_rmi.io.runfile import read_fields, write_run
from active_rmi.simulation import load_reader, load_simulator, reader_version, simulator_version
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
    run = store.run(attempt.run_id)
    if rescued := attempt.rescue_file:
        with shield.raised():
            _publish(store, run, attempt, read_fields(rescued))
        return
    try:
        _simulate(store, run, attempt, shield)
    except SimulatorChanged as change:
        attempt.note_change(str(change))
        raise


def _simulate(store: Store, run: Run, attempt: Attempt, shield: Shield) -> None:
    config, watch = store.config, None
    if attempt.raw_output is None:
        watch = Watch(attempt)
        attempt.prepare_rescue_note()
    with ExitStack() as storing:
        try:
            if watch and config.simulator and config.simulator.function:
                simulate = load_simulator(config)
                watch.check()  # that what was loaded is what was checked
                output = simulate(dict(run.params), attempt.workdir)
                storing.enter_context(shield.raised())
                watch.finish()
            else:
                output = load_reader(config)(_raw_output(store, run, attempt, shield, watch).folder)
                storing.enter_context(shield.raised())
            fields = read_arrays(output, config.output)
        except SimulatorChanged:
            raise
        except BaseException as error:
            if not shield.is_up:
                storing.enter_context(shield.raised())
            if watch and attempt.raw_output is None:
                watch.check()  # an edit may be what broke it
            _blame(attempt, error)
        else:
            _publish(store, run, attempt, fields)


def _raw_output(store: Store, run: Run, attempt: Attempt, shield: Shield, watch: Watch | None) -> RawOutput:
    raw = attempt.raw_output
    if raw is None:
        assert watch
        Executable(store.config).run(dict(run.params), attempt.workdir)
        with shield.raised():
            watch.finish()
            raw = RawOutput.of(attempt.workdir, simulator_version(store.config, store.manifest.sources))
            with suppress(OSError):  # on a full disk it is read all the same, and rescued
                attempt.keep_raw_output(raw)  # at once, since the reader's file may be what is broken
    with suppress(OSError):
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
        if not (attempt.is_superseded or attempt.raw_output or attempt.is_rescued):  # it is only in memory
            _rescue(store, run, attempt, fields)
        raise
    if rescued := attempt.rescue_file:
        rescued.unlink()
        attempt.rescue_note.unlink(missing_ok=True)


def _rescue(store: Store, run: Run, attempt: Attempt, fields: Fields) -> None:
    os.umask(0o077)  # since others can look in the temporary folder
    for place in attempt.rescue_places:
        try:
            place.parent.mkdir(exist_ok=True)
            write_run(place, run.params, fields, store.config.units, store.config.space)
        except (OSError, RuntimeError):  # HDF5 raises either on a full disk
            continue
        attempt.post_rescue_note()
        return
