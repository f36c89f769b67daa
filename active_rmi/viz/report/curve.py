"""The learning curve: the assessments that the loop recorded, or ones made afresh on fewer runs."""

from typing import TYPE_CHECKING

import numpy as np

from active_rmi.data.assessment import Assessment
from active_rmi.data.progress import Report
from active_rmi.store import Store
from active_rmi.viz.report.forecast import FEWEST_RUNS
from active_rmi.workflows.learners import new_learner

if TYPE_CHECKING:
    from active_rmi.learner.model import Model

REFITTED_SHARES = (0.25, 0.35, 0.5, 0.7)
FEWEST_TO_REFIT = 2 * FEWEST_RUNS


def recorded_curve(store: Store, now: Assessment) -> list[Assessment]:
    """One assessment for each number of runs, ending with `now`."""
    history = [Assessment(**record) for record in (store.load_model() or {}).get("history", [])]
    latest = {assessment.runs: assessment for assessment in history if assessment.runs < now.runs}
    return [*(latest[runs] for runs in sorted(latest)), now]


def refitted_curve(store: Store, model: "Model", now: Assessment, progress: Report) -> list[Assessment]:
    """Imported runs may be in any order, such as sorted by a parameter, so the subsets are random."""
    samples = model.data.samples
    order = np.random.default_rng(0).permutation(len(samples))
    sizes = sorted({size for share in REFITTED_SHARES if (size := round(share * now.runs)) >= FEWEST_RUNS})
    learner, curve = new_learner(store.config), []
    for done, size in enumerate(sizes):
        progress("Refits", done, len(sizes))
        learner.tell(model.data.layout, [samples[index] for index in order[:size]])
        if assessment := learner.assess():
            curve.append(assessment)
    return [*curve, now]
