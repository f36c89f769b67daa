"""What an indicator is shown."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from active_rmi.data.fields import Fields
from active_rmi.data.space import Params


@dataclass(frozen=True, eq=False)
class Evidence:
    """One prediction, at the first frame and at pairs of consecutive frames spread over the history."""

    params: Params
    fields: Fields
    unclipped: Fields  # before negative density and velocity in empty space were removed
    pairs: np.ndarray  # each i for which frames i and i + 1 are consecutive in the whole history too
    ranges: Mapping[str, float]  # of each field, over the runs so far
    initial_state: Mapping[str, np.ndarray]  # empty if the simulator gives none
    roles: Mapping[str, str]  # which field is density, velocity_x and velocity_y, where there is one
    conserved: Collection[str]

    def role(self, role: str) -> np.ndarray | None:
        """The field in this role as (t, y, x), with one row if there is one space dimension."""
        if role not in self.roles:
            return None
        return self.fields.values[:, self.fields.layout.names.index(self.roles[role])]
