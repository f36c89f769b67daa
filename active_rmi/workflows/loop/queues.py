"""The two ways in which points reach free slots: a short queue, or rounds."""

import math
from collections import deque
from dataclasses import asdict
from typing import Protocol

from active_rmi.data.run import Proposal, point_key
from active_rmi.store import Store
from active_rmi.workflows.loop.pace import Pace
from active_rmi.workflows.loop.tally import Tally
from active_rmi.workflows.planner import Plan, Request

MIN_ROUND_SIZE = 4


class ProposalQueue(Protocol):
    queue: deque[Proposal]

    def request(self, running: int, slots: int, budget: int) -> Request | None:
        """What to ask of the learner now, if anything."""

    def accept(self, plan: Plan) -> None: ...


class RollingQueue:
    """Keeps just enough points waiting that no slot stands idle during a refit."""

    def __init__(self, store: Store, runs: Tally, pace: Pace) -> None:
        self.queue: deque[Proposal] = deque()
        self._runs, self._pace = runs, pace
        self._initial = store.config.initial_runs

    def request(self, running: int, slots: int, budget: int) -> Request | None:
        used = self._runs.spent
        # A long queue is chosen on old news, and runs cost more than idle seconds.
        longest = max(4 * slots, used // 3)
        per_refit = min(math.ceil(slots * self._pace.refit_in_runs), longest)
        waiting = len(self.queue) - (slots - running)
        if waiting >= per_refit:
            return None
        wanted = max(per_refit, per_refit - waiting, self._initial - len(self._runs) - len(self.queue))
        count = min(wanted, budget - used - len(self.queue))
        return Request(count, budget, [p.params for p in self.queue]) if count > 0 else None

    def accept(self, plan: Plan) -> None:
        self.queue.extend(plan.proposals)


class RoundQueue:
    """Chooses a round when the last has ended. Each is recorded whole, with the state that the next
    starts from, so the points depend on neither timing, interruptions nor where the budget ends."""

    def __init__(self, store: Store, runs: Tally, slots: int) -> None:
        self._store, self._runs = store, runs
        config = store.config
        last = store.last_round() or {}
        self._size = config.learner.round_size or last.get("size") or max(MIN_ROUND_SIZE, slots)
        self._state = last.get("state", {})
        started = {point_key(run.params) for run in runs}
        proposals = (Proposal(**record) for record in last.get("proposals", []))
        self.queue = deque(
            p for p in proposals if point_key(p.params) not in started and not config.space.broken(p.params)
        )

    def request(self, running: int, slots: int, budget: int) -> Request | None:
        if self.queue or running or self._runs.spent >= budget:
            return None
        count = max(self._size, self._store.config.initial_runs - len(self._runs))
        return Request(count, budget, warm_start=self._state)

    def accept(self, plan: Plan) -> None:
        if plan.proposals:
            proposals = [asdict(proposal) for proposal in plan.proposals]
            self._store.save_round(
                len(self._runs), {"size": self._size, "proposals": proposals, "state": plan.state}
            )
            self._state = plan.state
            self.queue.extend(plan.proposals)
