"""Opens the executor for simulations and the host for the learner, which are separate settings."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from active_rmi import plugins
from active_rmi.config import Execution
from active_rmi.executors import Executor, Host
from active_rmi.executors.local import ThreadHost
from active_rmi.executors.ray import RayExecutor


def open_executor(execution: Execution) -> closing[Executor]:
    return closing(plugins.load(execution.executor, "executors")(execution))


@contextmanager
def open_placement(execution: Execution) -> Iterator[tuple[Executor, Host]]:
    with ExitStack() as stack:
        thread = stack.enter_context(closing(ThreadHost()))  # closed last, since a refit cannot be cut short
        executor = stack.enter_context(open_executor(execution))
        if isinstance(executor, RayExecutor):
            executor.open_slots()
        if isinstance(executor, RayExecutor) and execution.learner != "local":
            yield executor, executor
        elif execution.learner == "ray":
            yield executor, stack.enter_context(closing(RayExecutor(Execution(workers=1))))
        else:
            yield executor, thread
