"""The `[execution]` table."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from active_rmi.config.values import Duration, Lines, Plugin, Words
from active_rmi.data.section import Section
from active_rmi.data.threads import available_cores

DEFAULT_JOBS = 8
MAX_WORKERS = 1024
PRIVATE_RAY = "local"


def split_address(address: str) -> tuple[str, int]:
    parts = re.fullmatch(r"([\w.-]+):(\d{1,5})", address, re.ASCII)
    if not (parts and 0 < int(parts[2]) < 65536):
        raise ValueError("give the head of the Ray cluster as HOST:PORT, such as node01:6379")
    return parts[1], int(parts[2])


def _address(given: str) -> str:
    if given != PRIVATE_RAY:
        split_address(given)
    return given


class Execution(Section):
    """Where work runs. `cores` and `gpus` are for each simulation, and `device` is the learner's."""

    executor: Plugin = "ray"
    workers: int | None = Field(default=None, ge=1, le=MAX_WORKERS)
    cores: int = Field(default=1, ge=1)
    gpus: int = Field(default=0, ge=0)
    learner: Literal["ray", "local"] | None = None
    device: Literal["auto", "cpu", "cuda"] = "auto"
    submit_options: Words = Field(default_factory=list)
    setup: Lines = Field(default_factory=list)
    poll: Duration = 10.0
    address: Annotated[str, AfterValidator(_address)] | None = None
    nodes: int | None = Field(default=None, ge=1)

    @property
    def cluster(self) -> str | None:
        """The address of the Ray cluster to join, if any."""
        return None if self.address == PRIVATE_RAY else self.address

    @property
    def slots(self) -> int:
        if self.executor == "slurm":
            return self.workers or DEFAULT_JOBS
        return self.workers or max(1, available_cores() // self.cores)
