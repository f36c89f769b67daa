"""Loops compiled by numba, and a way to share their rows among threads."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from active_rmi.data.threads import in_threads

OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract", "reassoc", "arcp", "nsz", "nnan"}}
jit: Callable[[Any], Any] = numba.njit(**OPTIONS, cache=True, nogil=True)
inlined: Callable[[Any], Any] = numba.njit(**OPTIONS, forceinline=True)


def by_rows(compiled: Callable[..., None], shared: list[Any], arrays: list[np.ndarray], size: float) -> None:
    """Call a compiled loop on shares of the rows of `arrays`, which are its last arguments."""
    in_threads(lambda a, b: compiled(*shared, *(array[a:b] for array in arrays)), len(arrays[0]), size)
