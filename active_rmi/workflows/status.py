"""Where a campaign stands. This reads only small files, and loads no model."""

from dataclasses import asdict, dataclass
from typing import Any

from active_rmi.data.assessment import Assessment
from active_rmi.data.run import Run, State, spent
from active_rmi.store import Store


@dataclass(frozen=True)
class Status:
    budget: int
    spent: int
    completed: int
    failed: int
    pending: int
    assessment: Assessment | None
    runs: list[Run]

    def to_json(self) -> dict[str, Any]:
        record = asdict(self)
        record["runs"] = [run | {"file": run["file"] and str(run["file"])} for run in record["runs"]]
        return record


def read_status(store: Store) -> Status:
    budget, runs = store.manifest.budget, store.runs()
    counts = {state.value: sum(run.state is state for run in runs) for state in State}
    assessment = (store.load_model() or {}).get("assessment")
    return Status(
        budget, spent(runs), **counts, assessment=assessment and Assessment(**assessment), runs=runs
    )
