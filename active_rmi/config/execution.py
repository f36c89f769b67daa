"""The `[execution]` table."""

import os
from typing import Literal

from pydantic import Field

from active_rmi.config.values import Duration, Lines, Plugin, Words
from active_rmi.data.section import Section

DEFAULT_JOBS = 8


class Execution(Section):
    """Where work runs. `cores` and `gpus` are for each simulation."""

    executor: Plugin = "ray"
    workers: int | None = Field(default=None, ge=1, le=1024)
    cores: int = Field(default=1, ge=1)
    gpus: int = Field(default=0, ge=0)
    learner: Literal["ray", "local"] | None = None
    submit_options: Words = Field(default_factory=list)
    setup: Lines = Field(default_factory=list)
    poll: Duration = 10.0

    @property
    def slots(self) -> int:
        if self.executor == "slurm":
            return self.workers or DEFAULT_JOBS
        return self.workers or max(1, available_cores() // self.cores)


def available_cores() -> int:
    """The cores that this process may use, which under Slurm or taskset is fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
