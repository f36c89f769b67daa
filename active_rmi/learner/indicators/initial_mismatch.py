"""How far the first predicted frame is from the initial state, which is known without simulating."""

import numpy as np

from active_rmi.data.evidence import Evidence


def initial_mismatch(evidence: Evidence) -> float | None:
    fields = evidence.fields
    first = dict(zip(fields.layout.names, fields.flat[0], strict=True))
    misses = [
        evidence.means(np.abs(first[name] - known.ravel()))[0] / evidence.ranges[name]
        for name, known in evidence.initial_state.items()
        if evidence.ranges.get(name)
    ]
    return float(np.mean(misses)) if misses else None
