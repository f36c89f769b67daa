"""Wall-clock timing."""

import time
from collections.abc import Callable
from statistics import median


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def median_seconds(work: Callable[[], object], repeats: int = 9) -> float:
    """After one call that is not counted."""
    work()
    return median(seconds(work) for _ in range(repeats))
