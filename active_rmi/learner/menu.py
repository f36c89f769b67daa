"""What a strategy chooses from, and all that it may know."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from active_rmi.data.space import Space
from active_rmi.learner.model import Model
from active_rmi.learner.pool import CandidatePool
from active_rmi.learner.uncertainty.belief import Belief
from active_rmi.learner.uncertainty.error_model import Signs
from active_rmi.learner.uncertainty.failures import LIKELY_FAILURE

SPREAD_CANDIDATES = 128
REFINED_CANDIDATES = 96
REFINED_SEEDS = 12
REFINEMENT_STEPS = (0.2, 0.06)


@dataclass(frozen=True)
class Choice:
    point: np.ndarray  # in the unit cube
    scores: dict[str, float] = field(default_factory=dict)


@dataclass
class Menu:
    """Points are rows of the unit cube. What needs the model is worked out only if a strategy asks."""

    pool: CandidatePool
    model_source: Callable[[], Model]
    unseen: np.ndarray  # points that are pending or failed: taken, but not in the model
    spent: int  # how many points the campaign has chosen so far
    budget: int
    seed: int
    rng: np.random.Generator
    memory: dict[str, Any]  # a strategy's own JSON, kept from round to round

    @property
    def space(self) -> Space:
        return self.pool.space

    @property
    def dimension(self) -> int:
        return self.space.dimension

    @property
    def taken(self) -> np.ndarray:
        """Every point that is completed, failed, pending or already in this batch."""
        return self.pool.taken

    @cached_property
    def model(self) -> Model:
        return self.model_source()

    @property
    def candidates(self) -> np.ndarray:
        """Points spread evenly by the distributions, and then more around the most uncertain of them."""
        return self._candidates[0]

    @property
    def volumes(self) -> np.ndarray:
        """The share of the space that each candidate stands for, less where simulations fail."""
        shares = (np.arange(len(self.candidates)) < self._candidates[1]) * (1 - self.failure_chance) + 1e-12
        return shares / shares.sum()

    @cached_property
    def failure_chance(self) -> np.ndarray:
        return self.model.failures.chance(self.candidates)

    @property
    def usable(self) -> np.ndarray:
        """Which candidates are not yet taken, and not likely to fail while there are others."""
        vacant = self.pool.are_vacant(self.candidates)
        safe = vacant & (self.failure_chance < LIKELY_FAILURE)
        return safe if safe.any() else vacant

    @property
    def belief(self) -> Belief:
        """The uncertainty at the candidates, given every point that is taken."""
        return self._belief[0]

    @property
    def std(self) -> np.ndarray:
        """Each candidate's standard deviation, given the completed runs alone."""
        return np.sqrt(self._belief[1])

    @property
    def remaining(self) -> np.ndarray:
        """The share of each candidate's `std` that will be left once all taken points are in."""
        return np.sqrt(self.belief.variance()) / self.std

    def spread_subset(self, size: int) -> np.ndarray:
        """The indices of some evenly spread candidates, drawn afresh for each batch."""
        return np.arange(min(size, self._candidates[1]))

    def signs(self, among: np.ndarray) -> list[Signs]:
        """The uncertainty and each indicator at these candidates. Each costs one prediction."""
        return [self.model.signs(point) for point in self.candidates[among]]

    def embeddings(self, points: np.ndarray) -> np.ndarray:
        """Short vectors whose distances are those between the predicted fields."""
        return np.array([self.model.embedding(point) for point in points])

    def best(self, score: np.ndarray, among: np.ndarray | None = None, **reasons: np.ndarray) -> Choice:
        """The usable candidate with the highest score, discounted by its chance of failing.

        `score` and any `reasons` to record run over all candidates, or over those in `among`.
        """
        among = np.arange(len(self.candidates)) if among is None else np.asarray(among)
        score = np.asarray(score, dtype=float)
        if score.shape != among.shape or not np.isfinite(score).all():
            raise ValueError(f"a strategy must give {len(among)} finite scores, one for each candidate")
        usable, chance = self.usable[among], self.failure_chance[among]
        if not usable.any():  # the batch has used up this subset
            return (
                self.best(self.belief.variance())
                if self.usable.any()
                else Choice(self.space.to_unit(self.space.random(1, self.rng))[0])
            )
        winner = np.where(usable, (score - min(score.min(), 0)) * (1 - chance) ** 2, -1).argmax()
        recorded = {"score": score, **reasons} | ({"failure_chance": chance} if chance.any() else {})
        return Choice(self.candidates[among[winner]], {k: float(v[winner]) for k, v in recorded.items()})

    def take(self, point: np.ndarray) -> None:
        """Add a point to the batch. This is the learner's to call."""
        self.pool.take(point)
        self.spent += 1
        self.unseen = np.vstack([self.unseen, point])
        if "_belief" in self.__dict__:
            distances = cdist([point], self.candidates)[0]
            if distances.min() < 1e-9:
                self.belief.condition(int(distances.argmin()))
            else:
                del self._belief

    @cached_property
    def _candidates(self) -> tuple[np.ndarray, int]:
        """The candidates, and how many of them are the evenly spread ones."""
        spread = self.pool.nearest(self.space.sobol(SPREAD_CANDIDATES, self.rng))
        variance = self.model.surrogate.belief(spread).variance() * (
            self.model.failures.chance(spread) < LIKELY_FAILURE
        )
        seeds = self.rng.choice(spread[np.argsort(-variance)[:REFINED_SEEDS]], REFINED_CANDIDATES)
        steps = self.rng.choice(REFINEMENT_STEPS, (len(seeds), 1)) * self.rng.normal(size=seeds.shape)
        steps *= np.ptp(self.space.bulk, axis=0)
        # Clipping puts some on the faces and in the corners, where errors are largest.
        points = np.vstack([spread, self.pool.nearest(np.clip(seeds + steps, *self.space.bulk))])
        first = np.sort(np.unique(points, axis=0, return_index=True)[1])
        return points[first], int((first < len(spread)).sum())

    @cached_property
    def _belief(self) -> tuple[Belief, np.ndarray]:
        """The belief, and its variance before any point that the model has not seen."""
        belief = self.model.surrogate.belief(np.vstack([self.candidates, self.unseen]))
        visible = _FirstPoints(belief, len(self.candidates))
        before = visible.variance()
        for index in range(len(self.unseen)):
            belief.condition(len(self.candidates) + index)
        return visible, before


@dataclass
class _FirstPoints:
    whole: Belief
    count: int

    def variance(self) -> np.ndarray:
        return self.whole.variance()[: self.count]

    def reduction(self) -> np.ndarray:
        return self.whole.reduction()[: self.count, : self.count]

    def condition(self, index: int) -> None:
        self.whole.condition(index)
