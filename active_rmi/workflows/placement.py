"""Opens the executor for simulations and the host for the learner, which are separate settings."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from active_rmi import plugins
from active_rmi.config import Config, Execution, override
from active_rmi.errors import InputError
from active_rmi.executors import Executor, Host
from active_rmi.executors.gpus import spare_gpus
from active_rmi.executors.local import ThreadHost
from active_rmi.executors.ray import RayExecutor
from active_rmi.executors.ray.sharing import check_shared


def open_executor(execution: Execution) -> closing[Executor]:
    return closing(plugins.load(execution.executor, "executors")(execution))


def on_cluster(config: Config, address: str | None, nodes: int | None) -> Config:
    """The config for one call. An allocation's address is not to be stored, since it ends with the job."""
    placed = override(config, execution={"address": address, "nodes": nodes})
    if address and placed.execution.executor != "ray":
        raise InputError(
            f"--address names a Ray cluster, so leave out --executor {placed.execution.executor}."
        )
    if nodes and not placed.execution.cluster:
        raise InputError("--nodes counts the nodes of a Ray cluster. Name it with --address.")
    return placed


@contextmanager
def open_checked(config: Config, folder: Path) -> Iterator[Executor]:
    """The config's executor, once every node of a cluster is known to see `folder` and the user's files."""
    with open_executor(config.execution) as executor:
        if isinstance(executor, RayExecutor) and config.execution.cluster:
            check_shared(executor, config, folder)
        yield executor


@contextmanager
def open_placement(config: Config, folder: Path) -> Iterator[tuple[Executor, Host]]:
    execution = config.execution
    with ExitStack() as stack:
        host: Host = stack.enter_context(closing(ThreadHost()))
        executor = stack.enter_context(open_checked(config, folder))
        if isinstance(executor, RayExecutor):
            executor.open_slots()
            host = host if execution.learner == "local" else executor
        elif execution.learner == "ray":
            alone = Execution(workers=1, device=execution.device)
            host = stack.enter_context(closing(RayExecutor(alone, spare_gpus(execution))))
        if execution.device == "cuda" and (
            spare_gpus(execution) == 0 or not host.host(lambda: _has_gpu)().result()
        ):
            raise InputError(
                'execution.device is "cuda", but the simulations leave the learner no GPU that torch can '
                'use. Set it to "auto", or lower --workers or execution.gpus.'
            )
        yield executor, host


def _has_gpu() -> bool:
    from active_rmi.learner.device import has_gpu

    return has_gpu()
