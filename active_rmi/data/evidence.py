"""What an indicator is shown."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from active_rmi.data.fields import Fields
from active_rmi.data.laws import Laws
from active_rmi.data.space import Params


@dataclass(frozen=True, eq=False)
class Evidence:
    """One prediction, at the first frame and at pairs of consecutive frames spread over the history.

    On a large domain it has only some of the cells. Those that hold no value are zero.

    Attributes:
        params: The point.
        fields: The prediction.
        unclipped: The same, before it was kept positive and velocity was taken out of empty space.
        pairs: Each i for which frames i and i + 1 are consecutive in the whole history too.
        ranges: Of each field, over the runs so far.
        initial_state: Each field's first frame, as the simulator gives it. Empty if it gives none.
        roles: Which field is density, velocity_x, velocity_y and velocity_z, where there is one.
        conserved: The totals that the problem conserves.
        laws: Its conservation laws.
    """

    params: Params
    fields: Fields
    unclipped: Fields
    pairs: np.ndarray
    ranges: Mapping[str, float]
    initial_state: Mapping[str, np.ndarray]
    roles: Mapping[str, str]
    conserved: Collection[str]
    laws: Laws | None = None

    def role(self, role: str) -> np.ndarray | None:
        """The field in this role, as in `Fields.values`: (t, y, x), with one row in one dimension."""
        if role not in self.roles:
            return None
        return self.fields.values[:, self.fields.layout.names.index(self.roles[role])]

    def means(self, field: np.ndarray) -> np.ndarray:
        """Each frame's mean of a field, (frames,), with cells counted by their size."""
        weights = self.fields.layout.domain.weights
        return np.einsum("tc,c->t", field.reshape(-1, len(weights)), weights)  # `@` would set BLAS spinning
