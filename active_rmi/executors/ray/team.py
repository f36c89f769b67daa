"""Data-parallel workers as Ray actors, which join this process in torch's process group."""

import os
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from typing import Any

import psutil

from active_rmi.errors import InputError
from active_rmi.executors.ray.runtime import connected, start

STARTING_SECONDS = 120
PATIENCE = timedelta(minutes=10)  # with a silent worker


def work_together(size: int, work: Callable[[], None]) -> None:
    """Call `work` here, as rank 0, and in `size` - 1 actors. If this process has a GPU, each gets one."""
    import torch

    gpus = int(torch.cuda.is_available())
    with ExitStack() as stack:
        # Outside a loop there is no Ray yet. This process keeps the first GPU out of it.
        ray = connected() or start(1, None, stack)
        if gpus and not ray.get_runtime_context().get_actor_id():
            holder = ray.remote(num_cpus=0, num_gpus=1)(_Member).remote()
            stack.callback(ray.kill, holder)
            ray.get(holder.ready.remote())
        member = ray.remote(num_cpus=0, num_gpus=gpus)(_Member).options(scheduling_strategy="SPREAD")
        actors = [member.remote() for _ in range(size - 1)]
        for actor in actors:
            stack.callback(ray.kill, actor)
        waiting = [actor.ready.remote() for actor in actors]
        if late := ray.wait(waiting, num_returns=len(actors), timeout=STARTING_SECONDS)[1]:
            raise InputError(
                f"{len(late)} of the generator's {size} workers found no {'GPU' if gpus else 'room'}. "
                "Lower learner.generator.workers."
            )
        ray.get(waiting)
        host, threads = ray.util.get_node_ip_address(), torch.get_num_threads()
        # Left to itself, torch's store would listen on every interface.
        listener = socket.create_server((host, 0))
        meeting = host, listener.getsockname()[1], size
        stack.callback(torch.set_num_threads, threads)
        share = max(1, threads // size)
        others = [actor.run.remote(meeting, rank, share, work) for rank, actor in enumerate(actors, start=1)]
        with _in_group(meeting, 0, share, listener.detach()):
            work()
        ray.get(others)


class _Member:
    def ready(self) -> None:
        import torch  # noqa: F401

    def run(self, meeting: tuple[str, int, int], rank: int, threads: int, work: Callable[[], None]) -> None:
        with _in_group(meeting, rank, threads):
            work()


@contextmanager
def _in_group(meeting: tuple[str, int, int], rank: int, threads: int, listener: Any = None) -> Iterator[None]:
    import torch
    from torch import distributed

    host, port, size = meeting
    torch.set_num_threads(threads)
    # Or they would look this machine's name up, and listen wherever that leads.
    own = connected().util.get_node_ip_address()
    interfaces = [name for name, all in psutil.net_if_addrs().items() if own in [a.address for a in all]]
    for variable in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME") if interfaces else ():
        os.environ.setdefault(variable, interfaces[0])
    store = distributed.TCPStore(host, port, size, rank == 0, PATIENCE, master_listen_fd=listener)
    backend = "nccl" if torch.cuda.is_available() else "gloo"
    distributed.init_process_group(backend, store=store, rank=rank, world_size=size, timeout=PATIENCE)
    try:
        yield
    finally:
        distributed.destroy_process_group()
