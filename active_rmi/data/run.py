"""A proposed point, and what became of it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from active_rmi.data.space import Params


class State(StrEnum):
    PENDING = "pending"
    COMPLETED = "completed"
    FAILED = "failed"


@dataclass(frozen=True)
class Proposal:
    """A point, who chose it, and the scores that say why.

    A `free` one costs no budget. An `external` one is simulated by the user, never by the loop.
    """

    params: Params
    origin: str
    scores: dict[str, float] = field(default_factory=dict)
    free: bool = False
    external: bool = False


@dataclass(frozen=True, kw_only=True)
class Run(Proposal):
    id: int
    state: State = State.PENDING
    attempts: int = 0
    reason: str | None = None
    file: Path | None = None
    version: str | None = None  # of the simulator that made it, if that is known


def point_key(params: Params) -> tuple[float | str, ...]:
    return tuple(params[name] for name in sorted(params))


def spent(runs: Iterable[Run]) -> int:
    """The share of the budget that these runs have taken, pending and failed ones included."""
    return sum(not run.free for run in runs)
