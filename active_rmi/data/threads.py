"""Shares work that lets go of the interpreter's lock among this process's cores."""

import math
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

from active_rmi.data.cgroups import cpu_quota

MAX_THREADS = 16
BYTES_PER_THREAD = 1_000_000  # less work than this is not worth starting one


def in_threads(work: Callable[[int, int], object], count: int, size: float) -> None:
    """Call `work(start, stop)` on shares of range(count), which together go through `size` bytes."""
    worthwhile = min(count, int(size // BYTES_PER_THREAD))
    threads = min(worthwhile, _allowed() or 1) if worthwhile > 1 else 1
    own, *others = pairwise(count * share // threads for share in range(threads + 1))
    # A pool that outlived the call would not survive a fork.
    with ThreadPoolExecutor(threads) as pool:
        futures = [pool.submit(work, *share) for share in others]
        work(*own)
    for future in futures:
        future.result()


def _allowed() -> int:
    if torchs := getattr(sys.modules.get("torch"), "get_num_threads", None):
        return torchs()
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return int(limit) if limit.isdecimal() else min(available_cores(), MAX_THREADS)


def available_cores() -> int:
    """The cores that this process may use: under Slurm, taskset or a container, fewer than there are."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min(cores, cpu_quota()))
