"""Where a campaign stands. This reads only small files, and loads no model."""

from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

from active_rmi.data.assessment import Assessment
from active_rmi.data.run import Run, State, spent
from active_rmi.store import Store, running_loop

if TYPE_CHECKING:
    import pandas


@dataclass(frozen=True)
class Status:
    budget: int
    spent: int
    completed: int
    failed: int
    pending: int
    assessment: Assessment | None
    runs: list[Run] = field(repr=False)
    driver: str | None = None  # of the loop that is running now

    def to_dataframe(self) -> "pandas.DataFrame":
        """A row for each run, by its id: the parameters, and then its state, origin, failure and file."""
        import pandas

        index = pandas.Index([run.id for run in self.runs], name="run")
        rows = [(run.state.value, run.origin, run.reason, run.file and str(run.file)) for run in self.runs]
        points = pandas.DataFrame([run.params for run in self.runs], index)
        return points.join(
            pandas.DataFrame(rows, index, ["state", "origin", "failure", "file"]), suffixes=("", "_of_run")
        )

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
