"""How far the first predicted frame is from the initial state, which is known without simulating."""

import numpy as np

from active_rmi.data.evidence import Evidence


def initial_mismatch(evidence: Evidence) -> float | None:
    misses = [
        np.abs(evidence.fields[name][0] - known).mean() / evidence.ranges[name]
        for name, known in evidence.initial_state.items()
        if evidence.ranges.get(name)
    ]
    return float(np.mean(misses)) if misses else None
