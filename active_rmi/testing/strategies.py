"""The properties that every strategy must have."""

import json

from active_rmi.data.run import point_key
from active_rmi.testing.harness import require, taught
from active_rmi.testing.problems import SPACE, design, plane

RUNS, PENDING, POOL = design(8), design(2, seed=1), design(12, seed=2)


def check_strategy(spec: str) -> None:
    """It must choose new points within the bounds, keep to a pool, and choose the same under the same seed.

    Args:
        spec: `file.py:name`, `module:name`, or a registered name.
    """
    learner = taught(plane, RUNS, "strategy", spec)
    points = [proposal.params for proposal in learner.ask(4, PENDING, budget=16)]
    require(not any(map(SPACE.outside, points)), "It chose a point outside the bounds.")
    require(len({*map(point_key, [*points, *RUNS, *PENDING])}) == 14, "It chose a point that was taken.")
    try:
        json.dumps(learner.state, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise AssertionError(f"Its `memory` is not JSON: {error}.") from error
    again = taught(plane, RUNS[::-1], "strategy", spec).ask(4, PENDING, budget=16)
    require(
        [proposal.params for proposal in again] == points,
        "It depends on the order of the runs, or on random numbers that are not from `menu.rng`.",
    )
    pooled = [proposal.params for proposal in learner.ask(3, budget=16, pool=POOL)]
    require(len(pooled) == 3 and all(point in POOL for point in pooled), "It did not keep to a pool.")
