"""Refuses a campaign that is past our limits or this machine's, before its budget is spent."""

import math
import shutil
from bisect import bisect_left
from collections.abc import Sequence

import psutil
from rich.filesize import decimal

from active_rmi.data.cgroups import memory_limit
from active_rmi.data.fields import Layout
from active_rmi.data.run import Run, State
from active_rmi.data.sizes import least_memory
from active_rmi.errors import InputError
from active_rmi.store import Store

MAX_RUNS = 10_000
MAX_FIELDS = 64
SIZED_RUNS = 16


def check_scale(store: Store, total: int, *, learns_here: bool = True) -> None:
    """Of a campaign that is to grow to `total` runs. Its sizes are known once one run has completed."""
    check_runs(total)
    check_memory(store.layout if learns_here else None, total)
    _check_disk(store.runs(), total)


def check_runs(runs: int) -> None:
    if runs > MAX_RUNS:
        raise InputError(
            f"{runs:,} runs are past the limit of {MAX_RUNS:,}. The model's matrices grow as the square of "
            f"the runs, and would alone take {decimal(32 * runs**2)}. Ask for fewer."
        )


def check_memory(layout: Layout | None, runs: int) -> None:
    """On the machine that the learner runs on."""
    if layout is None:
        return
    if len(layout.names) > MAX_FIELDS:
        raise InputError(
            f"{len(layout.names)} fields are past the limit of {MAX_FIELDS}: a run would take "
            f"{decimal(4 * math.prod(layout.shape))}. Keep those that you need with output.fields."
        )
    total = min(psutil.virtual_memory().total, memory_limit())
    if (needed := least_memory(layout, runs)) > total:
        most = bisect_left(range(1, runs + 1), total, key=lambda count: least_memory(layout, count))
        raise InputError(
            f"Learning {runs:,} runs of {' × '.join(map(str, layout.shape))} values takes at least "
            f"{decimal(int(needed))} of memory, and this process may use {decimal(int(total))}, which "
            f"holds {most:,} of them. Ask for fewer runs, keep a coarser grid with [output], or use a "
            "larger machine."
        )


def _check_disk(runs: Sequence[Run], total: int) -> None:
    """The results so far show what the rest will take."""
    if files := [run.file for run in runs if run.file][-SIZED_RUNS:]:
        each, free = (
            sum(file.stat().st_size for file in files) // len(files),
            shutil.disk_usage(files[0]).free,
        )
        left = total - sum(run.state is not State.PENDING for run in runs)
        if left * each > free:
            raise InputError(
                f"{left:,} more runs of {decimal(each)} each take {decimal(left * each)} of disk, and "
                f"{decimal(free)} is free. Make room, move the campaign, or lower the budget."
            )
