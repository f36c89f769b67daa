"""Records results that were simulated elsewhere, and recognises the points that a campaign has already."""

from pathlib import Path

import numpy as np

from active_rmi.data.fields import Fields
from active_rmi.data.parameter import Parameter
from active_rmi.data.run import Proposal, Run
from active_rmi.data.space import Params, Space
from active_rmi.store import RawOutput, Store

FLOAT32_ROUNDING = 1.2e-7
SAME_SHARE = 1e-4  # of a parameter's range: no more than this is ever put down to float32
ANSWER_SHARE = 5e-4  # a run this near a suggestion answers it, since people and decks drop digits


class ExternalResults:
    def __init__(self, store: Store, space: Space) -> None:
        self._store, self._space = store, space
        self._runs = store.runs()
        self._values = np.reshape([space.numbers(run.params) for run in self._runs], (-1, len(space.names)))
        self._units = space.to_unit(run.params for run in self._runs)
        self._suggested = np.array([_awaits_answer(run) for run in self._runs], dtype=bool)

    def find(self, params: Params) -> Run | None:
        """The run at this point, or else the suggestion that it answers."""
        index, _ = self._locate(params)
        return None if index is None else self._runs[index]

    def at(self, params: Params) -> list[Run]:
        """The runs at this very point. There are several if it was simulated more than once."""
        return [self._runs[index] for index in self._near(params)[0]]

    def record(
        self,
        params: Params,
        outcome: Fields | Path | str,
        origin: str,
        raw: RawOutput | None = None,
        over: Run | None = None,
    ) -> Run:
        """Store fields, a result's file or why it failed. A point that nobody asked for costs no budget.

        Args:
            params: Where it was simulated.
            outcome: What came of that.
            origin: How it came, for a run that is new.
            raw: The files from which it can be read again.
            over: The run whose result it replaces. Otherwise no completed run is touched.
        """
        index, same = (self._runs.index(over), True) if over else self._locate(params, unfinished=True)
        if index is None:
            index, same = self._add(Proposal(params, origin, free=True, external=True)), True
        run = self._runs[index]
        if self._store.result(run.id).exists():
            self._store.reopen([run])
            run = self._store.run(run.id)
        if not same:
            run = self._store.move(run, params)
            self._values[index], self._units[index] = (
                self._space.numbers(params),
                self._space.to_unit([params]),
            )
        if isinstance(outcome, str):
            self._store.new_attempt(run.id).fail(outcome)
        else:
            if raw or run.attempts:  # so that an earlier attempt's output is never taken for this result's
                attempt = self._store.new_attempt(run.id)
            if raw:
                attempt.keep_raw_output(raw)
            if isinstance(outcome, Path):
                outcome.replace(self._store.result(run.id))
            else:
                self._store.publish(run, outcome)
        run = self._runs[index] = self._store.run(run.id)
        self._suggested[index] = _awaits_answer(run)
        return run

    def _add(self, proposal: Proposal) -> int:
        self._runs.append(self._store.add(proposal))
        self._values = np.vstack([self._values, self._space.numbers(proposal.params)])
        self._units = np.vstack([self._units, self._space.to_unit([proposal.params])])
        self._suggested = np.append(self._suggested, False)
        return len(self._runs) - 1

    def _near(self, params: Params) -> tuple[list[int], list[int]]:
        """The indices of the runs at this point, and of the suggestions that it answers, nearest first."""
        unit = self._space.to_unit([params])[0]
        near = np.flatnonzero(np.abs(self._units[:, 0] - unit[0]) <= ANSWER_SHARE)
        near = near[np.abs(self._units[near] - unit).max(axis=1).argsort(kind="stable")]
        distances = np.abs(self._units[near] - unit).max(axis=1)
        close = np.isclose(self._values[near], self._space.numbers(params), rtol=FLOAT32_ROUNDING, atol=0)
        same = close.all(axis=1) & (distances <= SAME_SHARE)
        return near[same].tolist(), near[self._suggested[near] & (distances <= ANSWER_SHARE)].tolist()

    def _locate(self, params: Params, *, unfinished: bool = False) -> tuple[int | None, bool]:
        """The index of the run that `find` gives, and whether it is at this very point."""
        same, suggested = self._near(params)
        same = [index for index in same if not (unfinished and self._runs[index].file)]
        return next(iter(same + suggested), None), bool(same)


def _awaits_answer(run: Run) -> bool:
    return run.external and not (run.file or run.free)


def within_bounds(params: Params, space: Space) -> Params:
    """The point, with any value that float32 has rounded past its bound put back."""
    mended = dict(params)
    for name, parameter in space.parameters.items():
        if isinstance(parameter, Parameter) and not parameter.integer:
            nearest = min(max(params[name], parameter.low), parameter.high)
            if abs(nearest - params[name]) <= FLOAT32_ROUNDING * abs(nearest):
                mended[name] = nearest
    return mended
