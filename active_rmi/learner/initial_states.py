"""The simulator's initial state as the learner asks for it: by unit point, checked, and remembered."""

import math
from collections.abc import Callable, Mapping
from functools import lru_cache

import numpy as np
from threadpoolctl import ThreadpoolController

from active_rmi.data.fields import InitialState, Layout
from active_rmi.data.space import Space
from active_rmi.errors import InputError

REMEMBERED_CELLS = 10**7


def on_unit_cube(
    initial_state: InitialState | None, space: Space, layout: Layout
) -> Callable[[np.ndarray], Mapping[str, np.ndarray]]:
    """Each field comes shaped like one frame. There are none if the simulator gives no initial state."""
    if initial_state is None:
        return lambda point: {}
    shape = tuple(len(axis) for name, axis in layout.axes.items() if name != "t")
    pools = ThreadpoolController().select(internal_api="openblas")

    @lru_cache(maxsize=max(4, REMEMBERED_CELLS // math.prod(shape)))
    def at(*point: float) -> Mapping[str, np.ndarray]:
        params = space.from_unit(point, clip=False)
        try:
            # NumPy's threads spin long after their work, on the cores that the prediction needs next.
            with pools.limit(limits=1):
                given = initial_state(params)
            state = {k: np.array(v, dtype=np.float32) for k, v in given.items() if k not in ("t", "x", "y")}
        except Exception as error:
            raise InputError(f"simulator.initial_state failed at {params}: {error!r}") from error
        for name, values in state.items():
            if values.shape != shape or not np.isfinite(values).all():
                raise InputError(
                    f"simulator.initial_state must give finite arrays on the grid, of shape {shape}, "
                    f"but at {params} its {name} of shape {values.shape} is not one."
                )
        return state

    return lambda point: at(*point.tolist())
