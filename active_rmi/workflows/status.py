"""Where a campaign stands. This reads only small files, and loads no model."""

from dataclasses import asdict, dataclass
from typing import Any

from active_rmi.data.assessment import Assessment
from active_rmi.data.run import Run, State, spent
from active_rmi.store import Store, running_loop


@dataclass(frozen=True)
class Status:
    budget: int
    spent: int
    completed: int
    failed: int
    pending: int
    assessment: Assessment | None
    runs: list[Run]
    driver: str | None = None  # of the loop that is running now

    def to_json(self) -> dict[str, Any]:
        runs = [vars(run) | {"file": run.file and str(run.file)} for run in self.runs]  # asdict is slow
        return vars(self) | {"assessment": self.assessment and asdict(self.assessment), "runs": runs}


def read_status(store: Store) -> Status:
    budget, runs = store.manifest.budget, store.runs()
    counts = {state.value: sum(run.state is state for run in runs) for state in State}
    loop = running_loop(store.folder)
    return Status(
        budget,
        spent(runs),
        **counts,
        assessment=saved_assessment(store),
        runs=runs,
        driver=loop.driver if loop else None,
    )


def saved_assessment(store: Store) -> Assessment | None:
    record = (store.load_model() or {}).get("assessment")
    return record and Assessment(**record)
