"""Scores a campaign against held-out runs."""

from itertools import compress
from typing import TYPE_CHECKING

from active_rmi.config import Config
from active_rmi.data.progress import Report
from active_rmi.data.run import point_key
from active_rmi.data.sample import Sample
from active_rmi.errors import InputError
from active_rmi.simulation import check_simulator
from active_rmi.store import Store, claimed
from active_rmi.workflows.evaluation.held_out import (
    MAX_HELD_OUT,
    HeldOut,
    check_fit,
    completed,
    random_points,
    stored_runs,
)
from active_rmi.workflows.evaluation.run_cache import open_cache, simulate_all
from active_rmi.workflows.placement import open_checked

if TYPE_CHECKING:
    from active_rmi.learner.model import Model
    from active_rmi.learner.scoring import Evaluation

SAME_POINT = 1e-6  # in the unit cube: float32 parameters agree no better


def evaluate(store: Store, config: Config, model: "Model", held_out: HeldOut, report: Report) -> "Evaluation":
    from active_rmi.learner import scoring

    return scoring.evaluate(model, unseen_runs(store, config, model, held_out, report))


def unseen_runs(
    store: Store, config: Config, model: "Model", held_out: HeldOut, report: Report
) -> list[Sample]:
    """Fresh runs are kept in the campaign's folder, cost no budget, and are never learned from."""
    from scipy.spatial.distance import cdist

    runs = (
        _fresh(store, config, held_out, report)
        if isinstance(held_out, int)
        else stored_runs(held_out, config)
    )
    rows = model.data.space.to_unit(run.params for run in runs)
    wanted = cdist(rows, model.data.points).min(axis=1) > SAME_POINT
    if held_out == store.folder / "held-out":  # it may also hold draws from an earlier distribution
        drawn = model.data.space.to_unit(random_points(config, min(4 * len(runs), MAX_HELD_OUT)))
        wanted &= cdist(rows, drawn).min(axis=1) <= SAME_POINT
    unseen = list(compress(runs, wanted))
    if not unseen:
        raise InputError(
            "None of those runs is held out: the campaign has learned from them all, or they failed."
        )
    check_fit(unseen, model.data.layout)
    return unseen


def _fresh(store: Store, config: Config, count: int, report: Report) -> list[Sample]:
    known = {point_key(run.params) for run in store.runs()}
    points = [point for point in random_points(config, count) if point_key(point) not in known]
    check_simulator(config)
    with open_checked(config, store.folder) as executor, claimed(store.folder / "held-out"):
        cache = open_cache(store.folder / "held-out", config)
        return completed(cache, simulate_all(cache, points, executor, report))
