"""A quantity of interest: one number from a run's fields, whether they are simulated or predicted."""

import math
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass

import numpy as np

from active_rmi.data.fields import Fields, Layout
from active_rmi.data.sample import Sample
from active_rmi.errors import InputError


def reads[Function: Callable[[Fields], float]](*, frames: Sequence[int]) -> Callable[[Function], Function]:
    """Declare that a quantity needs only these frames, so that no others are read or predicted for it."""

    def declare(function: Function) -> Function:
        function.frames = list(frames)  # type: ignore[attr-defined]
        return function

    return declare


@dataclass(frozen=True)
class Quantity:
    name: str
    function: Callable[[Fields], float]
    units: str = ""

    def frames(self, layout: Layout) -> np.ndarray:
        """The rising indices of the frames that it reads."""
        every, wanted = np.arange(len(layout.t)), getattr(self.function, "frames", None)
        try:
            return every if wanted is None else np.unique(every[np.array(wanted)])
        except (IndexError, ValueError) as error:
            raise InputError(
                f"The quantity {self.name} reads the frames {wanted}. "
                f"Give it whole numbers from {-len(every)} to {len(every) - 1}."
            ) from error

    def of_run(self, run: Sample, layout: Layout) -> float:
        """Its value for a simulated run, once that is brought onto the campaign's layout."""
        return self.of(run.fields(layout.at(self.frames(layout))), f"the run at {run.params}")

    def of(self, fields: Fields, whose: str) -> float:
        try:
            with redirect_stdout(sys.stderr):  # what it prints is no part of the result
                value = np.asarray(self.function(fields))
        except Exception as error:
            raise InputError(
                f"The quantity {self.name} failed on {whose}: {error!r}. "
                f"It is given the fields {', '.join(fields.layout.names)}."
            ) from error
        if value.size != 1 or value.dtype.kind not in "biuf" or not math.isfinite(value.item()):
            found = repr(value.item()) if value.size == 1 else f"an array of shape {value.shape}"
            raise InputError(
                f"The quantity {self.name} must return one finite number, but gave {found} for {whose}."
            )
        return float(value.item())
