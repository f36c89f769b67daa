"""A campaign's runs in memory, with counts that cost nothing to ask for."""

from collections import Counter
from collections.abc import Iterable, Iterator

from active_rmi.data.run import Run, State


class Tally:
    def __init__(self, runs: Iterable[Run]) -> None:
        self.spent = 0
        self.states: Counter[State] = Counter()
        self._runs: dict[int, Run] = {}
        for run in runs:
            self.note(run)

    def __len__(self) -> int:
        return len(self._runs)

    def __iter__(self) -> Iterator[Run]:
        return iter(self._runs.values())

    def __getitem__(self, run_id: int) -> Run:
        return self._runs[run_id]

    def state(self, run_id: int) -> State | None:
        return self._runs[run_id].state if run_id in self._runs else None

    def note(self, run: Run) -> Run:
        """Add a run, or replace what was known of it."""
        if run.id in self._runs:
            self._count(self._runs[run.id], -1)
        self._runs[run.id] = run
        self._count(run, 1)
        return run

    def forget(self, run_id: int) -> None:
        self._count(self._runs.pop(run_id), -1)

    def _count(self, run: Run, change: int) -> None:
        self.states[run.state] += change
        self.spent += change * (not run.free)
