"""Data-parallel workers as Ray actors, which join this process in torch's process group."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from typing import Any

import psutil

from active_rmi.errors import InputError
from active_rmi.executors.ray.runtime import connected, start

STARTING_SECONDS = 120
PATIENCE = timedelta(minutes=10)  # with a silent worker


def work_together(
    size: int, work: Callable[[], None], *, on_gpu: bool = False, machine_gpus: int | None = None
) -> None:
    """Call `work` here, as rank 0, and in `size` - 1 actors, each with a GPU of its own if `on_gpu`.

    Where there is no Ray yet it starts one, on the first `machine_gpus` GPUs or else on all.
    """
    import torch

    with ExitStack() as stack:
        ray = connected() or start(1, machine_gpus, stack)
        # Besides its work, the first actor serves the store, in which every rank may be waiting.
        member = ray.remote(num_cpus=0, num_gpus=int(on_gpu), max_concurrency=2 * size)(_Member)

        def recruit(count: int, **options: Any) -> list[Any]:
            actors = [member.options(**options).remote() for _ in range(count)]
            for actor in actors:
                stack.callback(ray.kill, actor)
            waiting = [actor.ready.remote() for actor in actors]
            if late := ray.wait(waiting, num_returns=count, timeout=STARTING_SECONDS)[1]:
                raise InputError(
                    f"{len(late)} of the surrogate's {size} workers found no {'GPU' if on_gpu else 'room'}. "
                    "Lower `workers` in its table of options."
                )
            ray.get(waiting)
            return actors

        if on_gpu and not ray.get_runtime_context().get_actor_id():
            recruit(1)  # an idle actor, which keeps the others off this process's GPU
        actors = recruit(size - 1, scheduling_strategy="SPREAD")
        threads = torch.get_num_threads()
        stack.callback(torch.set_num_threads, threads)
        group = actors[0], "nccl" if on_gpu else "gloo", size, max(1, threads // size)
        others = [actor.run.remote(work, rank, *group) for rank, actor in enumerate(actors, start=1)]
        with _in_group(0, *group):
            work()
        ray.get(others, timeout=PATIENCE.total_seconds())


class _Member:
    def ready(self) -> None:
        from torch.distributed import HashStore

        self._store = HashStore()
        self._store.set_timeout(PATIENCE)

    def store(self, method: str, *arguments: Any) -> Any:
        return getattr(self._store, method)(*arguments)

    def run(self, work: Callable[[], None], rank: int, *group: Any) -> None:
        with _in_group(rank, *group):
            work()


@contextmanager
def _in_group(rank: int, store_actor: Any, backend: str, size: int, threads: int) -> Iterator[None]:
    import torch
    from torch import distributed

    from active_rmi.executors.ray.rendezvous import RayStore

    ray = connected()
    torch.set_num_threads(threads)
    # Or they would look this machine's name up, and listen wherever that leads.
    own = ray.util.get_node_ip_address()
    interfaces = [name for name, all in psutil.net_if_addrs().items() if own in [a.address for a in all]]
    for variable in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME") if interfaces else ():
        os.environ.setdefault(variable, interfaces[0])
    store = RayStore(
        lambda *asked: ray.get(store_actor.store.remote(*asked), timeout=PATIENCE.total_seconds())
    )
    distributed.init_process_group(backend, store=store, rank=rank, world_size=size, timeout=PATIENCE)
    try:
        yield
    finally:
        distributed.destroy_process_group()
