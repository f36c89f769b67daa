"""The batch jobs that a driver has left in the queue."""

from pathlib import Path

from active_rmi.config import Execution
from active_rmi.data.run import State
from active_rmi.errors import InputError
from active_rmi.executors.batch import BatchExecutor
from active_rmi.store import Attempt, Store
from active_rmi.workflows.placement import open_executor


def queued(store: Store) -> list[Attempt]:
    pending = [run for run in store.runs() if run.state is State.PENDING]
    return [attempt for run in pending for attempt in store.attempts(run.id) if attempt.job_file.exists()]


def cancel_jobs(store: Store) -> int:
    """The caller holds the campaign's claim."""
    if attempts := queued(store):
        with open_executor(store.config.execution) as executor:
            if not isinstance(executor, BatchExecutor):
                raise InputError("This campaign has moved to an executor that has no queue.")
            executor.cancel(attempts)
    return len(attempts)


def check_no_job_is_abandoned(folder: Path, execution: Execution, *, accepted: bool) -> None:
    stored = Store(folder)
    was = stored.config.execution.executor if stored.exists() else execution.executor
    if was != execution.executor and not accepted and queued(stored):
        raise InputError(
            f"This campaign has jobs in the queue. Adopt them with --executor {was}, end them with "
            "`cancel`, or give them up with --accept-changes."
        )
