"""Mends a campaign whose times were settled by a run that had stopped early.

Such a run is likely to be the first to finish. Later runs are kept whole, so nothing is lost meanwhile.
"""

from collections.abc import Iterable

from active_rmi.data.fields import Layout
from active_rmi.data.run import Run
from active_rmi.errors import OutputError
from active_rmi.io.runfile import read_fields, read_layout, write_run
from active_rmi.store import Store


def longer_layout(store: Store, runs: Iterable[Run]) -> Layout | None:
    """The layout to move to, if most completed runs agree on a later end than the campaign's."""
    settled, completed = store.layout, [run for run in runs if run.file]
    layouts = [read_layout(file) for run in completed if (file := store.uncropped(run.id)).exists()]
    longer = [layout for layout in layouts if settled and layout.outlasts(settled)]
    for layout in sorted(longer, key=lambda layout: layout.t[-1]):
        agreeing = [other for other in longer if other.t[-1] >= layout.t[-1] and not other.outlasts(layout)]
        if len(agreeing) > max(1, len(completed) / 2):
            return store.config.output.layout_from(layout)
    return None


def resettle(store: Store, layout: Layout) -> None:
    """Nothing may be running. The layout is replaced last, so that an interrupted move is made again."""
    completed = [(run, run.file) for run in store.runs() if run.file]
    for run, file in completed:
        whole = store.uncropped(run.id)
        try:
            fields = read_fields(whole if whole.exists() else file).resampled(layout)
            write_run(file, run.params, fields, store.config.units)
        except OutputError as error:
            store.reject(run, str(error))
    store.replace_layout(layout)
    for run, _ in completed:
        if (whole := store.uncropped(run.id)).exists() and not read_layout(whole).outlasts(layout):
            whole.unlink()
