"""Fits a loop into a batch allocation."""

import math
import time
from datetime import timedelta
from typing import Self

from pydantic import TypeAdapter, ValidationError

from active_rmi.config.values import Duration
from active_rmi.errors import ActiveRmiError, InputError
from active_rmi.workflows.loop.pace import Pace

MARGIN = 1.2  # over the longest of the recent runs
SPARE_SECONDS = 1.0  # for a process to start


class Walltime:
    """It counts from its own making."""

    def __init__(self, seconds: float = math.inf) -> None:
        self._seconds, self._deadline = seconds, time.monotonic() + seconds

    @classmethod
    def of(cls, given: float | str | None) -> Self:
        try:
            return cls() if given is None else cls(TypeAdapter(Duration).validate_python(given))
        except ValidationError as error:
            raise InputError(
                f"The walltime must be a positive duration, such as 90s, 50m or 1h50m, not {given!r}."
            ) from error

    @property
    def left(self) -> float:
        return self._deadline - time.monotonic()

    def fits_a_run(self, pace: Pace) -> bool:
        return self.left > MARGIN * max(pace.simulations, default=0) + SPARE_SECONDS

    def fits_a_refit(self, pace: Pace) -> bool:
        return self.left > max(pace.refits, default=0)

    def too_short(self, pace: Pace) -> ActiveRmiError:
        longest = timedelta(seconds=math.ceil(max(pace.simulations, default=0)))
        seen = f" Recent runs took up to {longest}." if pace.simulations else ""
        return ActiveRmiError(
            f"No run could finish within the walltime of {timedelta(seconds=round(self._seconds))}, "
            f"so running it again would gain nothing.{seen} Give a longer one."
        )
