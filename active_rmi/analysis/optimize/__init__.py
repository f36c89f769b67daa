"""Finds where a quantity is best, and lets only simulations have the last word."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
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
from active_rmi.analysis.optimize.limits import Limit, LimitSource, find_limits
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
    limited: dict[str, float] = field(default_factory=dict)  # the simulated quantities that have limits


@dataclass(frozen=True)
class Optimum:
    quantity: str
    units: str
    maximize: bool
    best: Design  # the best of the campaign's simulations within the bounds, constraints and limits
    tried: list[Design]  # the simulations that have been spent on this goal
    unconfirmed: list[Design]  # the model's best points, where none was simulated
    runs: int
    settled: bool  # the model was searched, and no untried point could beat the best run
    limits: list[str]
    feasible: bool  # if not, no run meets the limits, and `best` comes nearest


def optimize(
    campaign: CampaignSource,
    quantity: QuantitySource | None = None,
    *,
    maximize: bool = False,
    limits: LimitSource = (),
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
        limits: On other quantities, as ["jet_speed >= 0.1"] or {"jet_speed": (0.1, None)}.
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
    aim = Aim(find_quantity(campaign.config, quantity), maximize, find_limits(campaign.config, limits))
    spend = partial(campaign.run, workers=workers, executor=executor, sync=sync, report=progress)
    unconfirmed: list[Proposal] = []
    settled = False
    if budget is not None:
        # A quantity that cannot be measured must cost no more than the one run which shows that.
        while not _designs(campaign, aim)[1] and (used := spent(campaign.store.runs())) < budget - 1:
            if spend(used + 1).ending != "budget":
                break
        spend(budget, strategy=aim)
    else:
        layout_of(campaign)
        if campaign.config.space != campaign.store.config.space:
            campaign.fit()  # so that the search keeps to the new bounds and constraints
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
    layout_of(campaign)
    (designs, simulated), space = _designs(campaign, aim), campaign.config.space
    spreads = {name: np.std([d.limited[name] for d in simulated]) or 1 for name in simulated[0].limited}

    def shortfall(design: Design) -> float:
        named = {limit.quantity.name: limit for limit in aim.limits}
        return sum(
            max(-float(named[n].margins(value)), 0) / spreads[n] for n, value in design.limited.items()
        )

    best = min(
        simulated, key=lambda d: (bool(space.outside(d.params)), shortfall(d), aim.sign * (d.simulated or 0))
    )
    origins = {run.id: run.origin for run in campaign.store.runs()}
    return Optimum(
        quantity=aim.quantity.name,
        units=aim.quantity.units,
        maximize=maximize,
        best=best,
        tried=[design for design in designs if origins[design.run or 0] == aim.__name__],
        unconfirmed=[_foretold(proposal) for proposal in unconfirmed],
        runs=len(simulated),
        settled=settled,
        limits=list(map(str, aim.limits)),
        feasible=not (shortfall(best) or space.outside(best.params)),
    )


class Aim:
    """The goal-directed strategy, in a form that loads torch only in the process where it is called."""

    def __init__(self, quantity: Quantity, maximize: bool, limits: Sequence[Limit] = ()) -> None:
        self.limits = limits
        self.quantity, self.maximize, self.sign = quantity, maximize, -1 if maximize else 1
        self.__name__ = f"{'maximize' if maximize else 'minimize'} {quantity.name}"

    def __call__(self, menu: "Menu") -> "Choice":
        return self._goal(menu)

    @cached_property
    def _goal(self) -> "Goal":
        from active_rmi.analysis.optimize.acquisition import Goal

        return Goal(self.quantity, self.maximize, self.limits)


def _promising(campaign: Campaign, aim: Aim, count: int, report: Report) -> list[Proposal]:
    """The model's best untried points, apart from each other, whose intervals reach past the best run."""
    model = campaign.model()
    from active_rmi.analysis.optimize.acquisition import foretold
    from active_rmi.analysis.optimize.search import Search, distinct
    from active_rmi.analysis.quantities.estimator import Estimator
    from active_rmi.learner.pool import CandidatePool

    space = model.data.space
    taken = space.to_unit(run.params for run in campaign.store.runs())
    rng = np.random.default_rng([campaign.config.learner.seed, len(taken)])
    limits = {limit: Estimator(model, limit.quantity) for limit in aim.limits}
    search = Search(Estimator(model, aim.quantity), limits, maximize=aim.maximize, exploring=False)
    found = search.run(rng, taken[:0], BREADTH, report)
    hopeful = np.flatnonzero(search.could_win(found) & CandidatePool(space, taken).are_vacant(found.points))
    return [
        Proposal(space.from_unit(found.points[index]), aim.__name__, foretold(found, index))
        for index in hopeful[distinct(found.points[hopeful], count)]
    ]


def _designs(campaign: Campaign, aim: Aim) -> tuple[list[Design], list[Design]]:
    """Of every run, and of those that have completed."""
    layout = campaign.store.layout
    designs = [_design(campaign, aim, run, layout) for run in campaign.store.runs()] if layout else []
    return designs, [design for design in designs if design.simulated is not None]


def _design(campaign: Campaign, aim: Aim, run: Run, layout: Layout) -> Design:
    design = _foretold(run) if run.origin == aim.__name__ else Design(run.params)
    if not run.file:
        return replace(design, run=run.id, failure=run.reason)
    sample = campaign.store.sample(run)
    limited = {limit.quantity.name: limit.quantity.of_run(sample, layout) for limit in aim.limits}
    return replace(design, run=run.id, simulated=aim.quantity.of_run(sample, layout), limited=limited)


def _foretold(proposal: Proposal) -> Design:
    if "predicted" not in proposal.scores:
        return Design(proposal.params)
    value, half_width = proposal.scores["predicted"], proposal.scores["half_width"]
    return Design(proposal.params, predicted=value, interval=(value - half_width, value + half_width))
