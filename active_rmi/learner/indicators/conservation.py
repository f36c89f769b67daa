"""How far the conservation laws that the problem declares are broken, in integral form."""

import numpy as np

from active_rmi.data.evidence import Evidence
from active_rmi.learner.indicators.residuals import has_residual, mean_over_boxes, residual


def conservation(evidence: Evidence) -> float | None:
    """Each law counts as a share of its density's range. Mass alone is left to `weak_continuity`."""
    fields, laws = evidence.fields, evidence.laws
    if not (laws and set(laws.names) - {"mass"} and has_residual(evidence)):
        return None
    terms = laws(np.array([fields[name] for name in fields.layout.names], dtype=float), evidence.params)
    scores = [
        mean_over_boxes(residual(evidence, law[0], law[1:].swapaxes(0, 1))) / span
        for law in terms
        if (span := np.ptp(law[0]))
    ]
    return float(np.mean(scores)) if scores else 0.0
