"""Finds where a quantity is best, and lets only simulations have the last word."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from active_rmi.analysis.lookup import (
    CampaignSource,
    QuantitySource,
    find_quantity,
    layout_of,
    opened,
)
from active_rmi.data.fields import Layout
from active_rmi.data.progress import Report, silent
from active_rmi.data.quantity import Quantity
from active_rmi.data.run import Proposal, Run, State, spent
from active_rmi.data.space import Params
from active_rmi.errors import InputError
from active_rmi.simulation import check_simulator
from active_rmi.workflows.campaign import Campaign
from active_rmi.workflows.loop.driver import Progress

if TYPE_CHECKING:
    from active_rmi.analysis.optimize.acquisition import Goal
    from active_rmi.learner.menu import Choice, Menu

CONFIRMATIONS, MOST_CONFIRMATIONS = 3, 32
BREADTH = 2  # of the one search that comes before confirming, against each of the many that spend a budget


@dataclass(frozen=True)
class Design:
    """A point, with what the model said of it beforehand and what a simulation gave. Either may be None."""

    params: Params
    simulated: float | None = None
    predicted: float | None = None
    interval: tuple[float, float] | None = None  # at 90%
    run: int | None = None
    failure: str | None = None


@dataclass(frozen=True)
class Optimum:
    quantity: str
    units: str
    maximize: bool
    best: Design  # the best of the campaign's simulations within the bounds
    tried: list[Design]  # the simulations that have been spent on this goal
    unconfirmed: list[Design]  # the model's best points, where none was simulated
    runs: int
    settled: bool  # the model was searched, and no untried point could beat the best run


def optimize(
    campaign: CampaignSource,
    quantity: QuantitySource | None = None,
    *,
    maximize: bool = False,
    budget: int | None = None,
    confirm: int | None = None,
    workers: int | None = None,
    executor: str | None = None,
    sync: bool = False,
    report: Report = silent,
    progress: Callable[[Progress], None] = lambda progress: None,
) -> Optimum:
    """Find the point with the least value of a quantity. Every simulation joins the campaign.

    Args:
        campaign: A Campaign, or its folder.
        quantity: Its name in the config, `file.py:name`, or a function of the fields. By default, the first.
        maximize: Seek the greatest value instead.
        budget: Spend simulations on the goal until the campaign has so many in all.
        confirm: With no budget, simulate up to so many of the model's best points.
        workers: Simulations at a time.
        executor: Where they run.
        sync: Work in rounds, so that the seed fixes every point.
        report: Is told of the search's progress.
        progress: Is told of the loop's.
    """
    if budget is not None and confirm is not None:
        raise InputError("Give either --budget or --confirm. Every point of a budget is simulated already.")
    if not 0 <= (confirm or 0) <= MOST_CONFIRMATIONS:
        raise InputError(f"Confirm 0 to {MOST_CONFIRMATIONS} points, not {confirm}. For more, use --budget.")
    campaign = opened(campaign)
    aim = Aim(find_quantity(campaign.config, quantity), maximize)
    spend = partial(campaign.run, workers=workers, executor=executor, sync=sync, report=progress)
    unconfirmed: list[Proposal] = []
    settled = False
    if budget is not None:
        for first in [run for run in campaign.store.runs() if run.file][:1]:
            _design(
                campaign, aim, first, layout_of(campaign)
            )  # so that a quantity which cannot be measured costs nothing
        spend(budget, strategy=aim)
    else:
        layout_of(campaign)
        simulator = campaign.config.simulator
        count = CONFIRMATIONS * bool(simulator and simulator.can_run) if confirm is None else confirm
        if not count:
            unconfirmed = _promising(campaign, aim, CONFIRMATIONS, report)
            settled = not unconfirmed
        else:
            check_simulator(campaign.config)
            runs = campaign.store.runs()
            interrupted = any(run.origin == aim.__name__ and run.state is State.PENDING for run in runs)
            proposals = [] if interrupted else _promising(campaign, aim, count, report)
            settled = not (interrupted or proposals)
            if not settled:
                spend(spent(runs) + len(proposals), first=proposals)
    runs, layout = campaign.store.runs(), layout_of(campaign)
    designs = [_design(campaign, aim, run, layout) for run in runs]
    simulated = [design for design in designs if design.simulated is not None]
    outside = campaign.config.space.outside
    return Optimum(
        quantity=aim.quantity.name,
        units=aim.quantity.units,
        maximize=maximize,
        best=min(simulated, key=lambda d: (bool(outside(d.params)), aim.sign * (d.simulated or 0))),
        tried=[design for design, run in zip(designs, runs, strict=True) if run.origin == aim.__name__],
        unconfirmed=[_foretold(proposal) for proposal in unconfirmed],
        runs=len(simulated),
        settled=settled,
    )


class Aim:
    """The goal-directed strategy, in a form that loads torch only in the process where it is called."""

    def __init__(self, quantity: Quantity, maximize: bool) -> None:
        self.quantity, self.maximize, self.sign = quantity, maximize, -1 if maximize else 1
        self.__name__ = f"{'maximize' if maximize else 'minimize'} {quantity.name}"

    def __call__(self, menu: "Menu") -> "Choice":
        return self._goal(menu)

    @cached_property
    def _goal(self) -> "Goal":
        from active_rmi.analysis.optimize.acquisition import Goal

        return Goal(self.quantity, self.maximize)


def _promising(campaign: Campaign, aim: Aim, count: int, report: Report) -> list[Proposal]:
    """The model's best untried points, apart from each other, whose intervals reach past the best run."""
    model = campaign.model()
    from active_rmi.analysis.optimize.acquisition import distinct, foretold
    from active_rmi.analysis.optimize.search import Search
    from active_rmi.analysis.quantities.estimator import Estimator
    from active_rmi.learner.pool import CandidatePool

    space = model.data.space
    taken = space.to_unit(run.params for run in campaign.store.runs())
    rng = np.random.default_rng([campaign.config.learner.seed, len(taken)])
    search = Search(Estimator(model, aim.quantity), maximize=aim.maximize, exploring=False)
    found = search.run(rng, taken[:0], BREADTH, report)
    hopeful = np.flatnonzero(search.could_win(found) & CandidatePool(space, taken).are_vacant(found.points))
    return [
        Proposal(space.from_unit(found.points[index]), aim.__name__, foretold(found, index))
        for index in hopeful[distinct(found.points[hopeful], count)]
    ]


def _design(campaign: Campaign, aim: Aim, run: Run, layout: Layout) -> Design:
    design = _foretold(run) if run.origin == aim.__name__ else Design(run.params)
    if not run.file:
        return replace(design, run=run.id, failure=run.reason)
    value = aim.quantity.of_run(campaign.store.sample(run), layout)
    return replace(design, run=run.id, simulated=value)


def _foretold(proposal: Proposal) -> Design:
    if "predicted" not in proposal.scores:
        return Design(proposal.params)
    value, half_width = proposal.scores["predicted"], proposal.scores["half_width"]
    return Design(proposal.params, predicted=value, interval=(value - half_width, value + half_width))
