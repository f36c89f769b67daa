"""How much negative density the model predicted, before it was clipped."""

import numpy as np

from active_rmi.data.evidence import Evidence


def inadmissible(evidence: Evidence) -> float | None:
    name = evidence.roles.get("density")
    if name is None:
        return None
    return float(
        evidence.means(-np.minimum(evidence.unclipped[name], 0)).mean() / (evidence.ranges[name] or 1.0)
    )
