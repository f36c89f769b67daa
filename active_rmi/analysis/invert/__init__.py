"""Bayesian calibration: the posterior of the parameters, given measured frames, traces and quantities."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from active_rmi.analysis.invert.measurements import Levels, Measurements, Observed, gather, read_observations
from active_rmi.analysis.invert.summary import Inversion, summarise
from active_rmi.analysis.lookup import CampaignSource, QuantitySource, layout_of, opened, space_of
from active_rmi.data.parameter import Categorical, Parameter
from active_rmi.data.progress import Report, silent
from active_rmi.data.run import Proposal, spent
from active_rmi.data.space import Space
from active_rmi.errors import InputError
from active_rmi.simulation import check_simulator
from active_rmi.workflows.campaign import Campaign
from active_rmi.workflows.loop.driver import Progress

if TYPE_CHECKING:
    from active_rmi.analysis.invert.posterior import Posterior

ORIGIN = "posterior"
FEWEST_IN_A_ROUND, MOST_ROUNDS, CANDIDATES = 4, 6, 128


def invert(
    campaign: CampaignSource,
    observed: Observed | Sequence[Observed] = (),
    *,
    quantities: Mapping[QuantitySource, float] | None = None,
    fields: str | Sequence[str] = (),
    frame: int | Sequence[int | None] | None = None,
    mask: Path | str | np.ndarray | None = None,
    known: Mapping[str, object] | None = None,
    time: float | Sequence[float | None] | None = None,
    noise: Levels = None,
    discrepancy: Levels = None,
    budget: int | None = None,
    workers: int | None = None,
    executor: str | None = None,
    report: Report = silent,
    progress: Callable[[Progress], None] = lambda progress: None,
) -> Inversion:
    """The parameters and times that explain some measurements. The config's distributions are the priors.

    Args:
        campaign: A Campaign, or its folder.
        observed: A file, arrays by name or one array; or a list of those. Each is one frame, or a history
            with its times as `t`. Values that are NaN are hidden.
        quantities: Measured values, by the quantity's name, `file.py:name` or function.
        fields: Those to use. By default, all that were observed.
        frame: Picks one frame of a history, and leaves its time unknown. It may be a list, like `observed`.
        mask: True where a cell is hidden.
        known: The parameters that are not sought.
        time: The frame's, if it is known. It may be a list too.
        noise: Its standard deviation, in the field's units: one number, or one for each field and quantity.
            By default it is estimated.
        discrepancy: The same, for how far the simulator may lie from the experiment.
        budget: Simulate where the posterior is, until the campaign has so many runs in all.
        workers: Simulations at a time.
        executor: Where they run.
        report: Is told of the calibration's progress.
        progress: Is told of the loop's.
    """
    campaign = opened(campaign)
    if budget is not None:
        check_simulator(campaign.config)
        if not campaign.layout:  # the measurements can be checked only against a run
            campaign.run(min(budget, 1), workers=workers, executor=executor, report=progress)
    layout, prior = layout_of(campaign), _given(space_of(campaign), known or {})
    observations = read_observations(
        observed, layout, [fields] if isinstance(fields, str) else fields, frame, time, mask
    )
    measurements = gather(observations, quantities or {}, noise, discrepancy, campaign.config, layout)
    values = sum(np.isfinite(own.values).sum() for own in observations)
    unknowns = len(prior.free) + sum(own.times is None for own in observations)
    if observations and layout.domain.shape and values <= max(unknowns, 1) and not measurements.noise:
        raise InputError(
            f"{values} observed values cannot fix {unknowns} unknowns and the noise. "
            "Unmask more, or give the noise."
        )
    if budget is not None:
        _spend(
            campaign,
            prior,
            measurements,
            budget,
            report,
            workers=workers,
            executor=executor,
            report_to=progress,
        )
    return summarise(_posterior(campaign, prior, measurements, report))


def _posterior(campaign: Campaign, prior: Space, measurements: Measurements, report: Report) -> "Posterior":
    model = campaign.model()
    from active_rmi.analysis.invert.posterior import Posterior
    from active_rmi.analysis.invert.problem import Problem

    return Posterior(Problem(model, prior, measurements), campaign.config.learner.seed, report)


def _given(space: Space, known: Mapping[str, object]) -> Space:
    """With what is known held fixed."""
    fixed: dict[str, Parameter | Categorical] = {
        name: Categorical(choices=[v])
        if isinstance(v, str)
        else Parameter(low=v, high=v, integer=isinstance(v, int))
        for name, v in space.parse_some(known).items()
    }
    prior = replace(space, parameters={**space.parameters, **fixed})
    prior.check_constraints()
    return prior


def _spend(
    campaign: Campaign,
    prior: Space,
    measurements: Measurements,
    budget: int,
    report: Report,
    *,
    workers: int | None,
    executor: str | None,
    report_to: Callable[[Progress], None],
) -> None:
    """In rounds, with the posterior found afresh for each. The first also ends what was interrupted."""

    def run(total: int, first: Sequence[Proposal] = ()) -> bool:
        return (
            campaign.run(total, workers=workers, executor=executor, report=report_to, first=first).ending
            == "budget"
        )

    runs = campaign.store.runs()
    start = min(budget, spent(runs) + max(campaign.config.initial_runs - len(runs), 0))
    size = max(
        FEWEST_IN_A_ROUND,
        workers or campaign.config.execution.slots,
        math.ceil((budget - start) / MOST_ROUNDS),
    )
    going = budget < 1 or start > spent(runs) or any(not (r.file or r.reason or r.external) for r in runs)
    if going and not run(start):
        return
    while (used := spent(campaign.store.runs())) < budget:
        proposals = _most_telling(
            campaign, _posterior(campaign, prior, measurements, report), min(size, budget - used)
        )
        if not (proposals and run(used + len(proposals), proposals)):
            return


def _most_telling(campaign: Campaign, posterior: "Posterior", count: int) -> list[Proposal]:
    """Draws of the posterior, each the one that takes most off the model's variance over the rest."""
    from active_rmi.learner.pool import CandidatePool
    from active_rmi.learner.uncertainty.failures import LIKELY_FAILURE

    problem, space, model = posterior.problem, campaign.config.space, posterior.problem.model
    draws = np.random.default_rng(0).permutation(posterior.draws)[: max(CANDIDATES, 2 * count)]
    rows = np.unique(space.snap(space.to_unit(problem.params(draw, whole=True) for draw in draws)), axis=0)
    points = space.points(rows)
    own = model.data.space.to_unit(points)
    usable = CandidatePool(space, space.to_unit(run.params for run in campaign.store.runs())).are_vacant(rows)
    usable &= model.failures.chance(own) < LIKELY_FAILURE
    belief, proposals = model.surrogate.belief(own), list[Proposal]()
    while usable.any() and len(proposals) < count:
        best = int(np.where(usable, belief.reduction().sum(axis=1), -1).argmax())
        proposals.append(Proposal(points[best], ORIGIN))
        belief.condition(best)
        usable[best] = False
    return proposals
