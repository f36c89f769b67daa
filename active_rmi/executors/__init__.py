"""Where work runs."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Protocol, runtime_checkable

from active_rmi.errors import ActiveRmiError
from active_rmi.store import Attempt


class NeverStarted(ActiveRmiError):
    """An attempt was refused or taken back. It halts the loop, and costs no budget."""


class Executor(Protocol):
    """Runs attempts. It is built from the config's `Execution` table.

    A future only says that the attempt is over: the run's own files say how it went. If they
    say nothing, the attempt was lost to the machine. A future that raises ActiveRmiError halts the loop.
    """

    def submit(self, attempt: Attempt) -> Future[Any]:
        """Start the attempt, in the end by way of `active_rmi.executors.supervisor`."""

    def reattach(self, attempt: Attempt) -> Future[Any] | None:
        """Adopt an attempt that an earlier driver started. None if it cannot be running."""

    def close(self) -> None:
        """Cancel whatever could not be adopted later, and let go of all resources."""


@runtime_checkable
class Queueing(Protocol):
    """An executor in which attempts may wait a long time to start."""

    def recall(self) -> None:
        """Take back every attempt that has not started. Its future raises NeverStarted."""


@runtime_checkable
class Elastic(Protocol):
    """An executor that knows better than the config how many attempts it can run, as nodes come and go."""

    slots: int


class Host(Protocol):
    """Keeps one callable object, such as the learner, alive beside the simulations."""

    def host(self, build: Callable[..., Any], *arguments: Any) -> Callable[..., Future[Any]]:
        """Build the object, and return a way to call it without waiting."""

    def close(self) -> None: ...
