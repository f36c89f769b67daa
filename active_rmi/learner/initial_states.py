"""The simulator's initial state as the learner asks for it: by unit point, checked, and remembered."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
from threadpoolctl import ThreadpoolController

from active_rmi.data.arrays import read_initial_state
from active_rmi.data.fields import InitialState, Layout
from active_rmi.data.space import Space
from active_rmi.errors import InputError, OutputError

REMEMBERED_CELLS = 10**7


class InitialStates:
    """It is false, and gives no fields, if the simulator has no initial state."""

    def __init__(
        self, function: InitialState | None, space: Space, layout: Layout, runs: Sequence[Layout]
    ) -> None:
        """The function's arrays lie on the campaign's `layout`, on one of its `runs`, or on their own."""
        self._function, self._space, self._layout = function, space, layout
        self._domains = [layout.domain, *sorted({run.domain for run in runs}, key=lambda d: d.digest)]
        self._pools = ThreadpoolController().select(internal_api="openblas") if function else None
        self._at = lru_cache(maxsize=max(4, REMEMBERED_CELLS // layout.domain.size))(self._compute)

    def __bool__(self) -> bool:
        return self._function is not None

    def __call__(self, point: np.ndarray, cells: np.ndarray | None = None) -> Mapping[str, np.ndarray]:
        """Each field as (cells,), at all cells or the given ones, with NaN where it has no value."""
        state = self._at(*point.tolist()) if self else {}
        return state if cells is None else {name: values[cells] for name, values in state.items()}

    def _compute(self, *point: float) -> Mapping[str, np.ndarray]:
        assert self._function and self._pools is not None
        params = self._space.from_unit(point, clip=False)
        try:
            # NumPy's threads spin long after their work, on the cores that the prediction needs next.
            with self._pools.limit(limits=1):
                given = self._function(params)
        except Exception as error:
            raise InputError(f"simulator.initial_state failed at {params}: {error!r}") from error
        try:
            state = read_initial_state(given, self._domains)
            layout = replace(state.layout, domain=self._layout.domain, moving=self._layout.moving)
            return dict(zip(layout.names, state.resampled(layout).flat[0], strict=True))
        except OutputError as error:
            raise InputError(f"simulator.initial_state at {params} cannot be used: {error}.") from error
