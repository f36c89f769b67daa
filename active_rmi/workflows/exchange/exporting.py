"""Writes a campaign's completed runs as a data set in Professor's layout."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from active_rmi.data.fields import Fields, Layout
from active_rmi.data.precision import narrowed
from active_rmi.data.sample import Sample
from active_rmi.errors import InputError, OutputError
from active_rmi.io.atomic import publishing
from active_rmi.io.professor import FILE_LIST, opened, run_files
from active_rmi.io.runfile import write_run
from active_rmi.store import Store


def export(store: Store, folder: Path) -> list[Path]:
    """All are on the campaign's layout. Files bear their runs' ids, so a later export adds to a folder."""
    wanted = {folder / f"simulation_{run.id:04d}.h5": store.sample(run) for run in store.runs() if run.file}
    layout = store.layout
    if not (wanted and layout):
        raise InputError(f"No run in {store.folder} has completed yet, so there is nothing to export.")
    if folder.resolve().is_relative_to(store.folder / "runs"):
        raise InputError(f"{folder} belongs to the campaign's runs. Give -o another folder.")
    marks = {file: _mark(file, wanted.get(file)) for file in (run_files(folder) if folder.exists() else [])}
    folder.mkdir(parents=True, exist_ok=True)
    for file, sample in wanted.items():
        if marks.get(file) != (mark := f"{sample.key} {layout.digest}"):
            fields, config = _on(layout, sample), store.config
            write_run(file, sample.params, fields, config.units, config.space, exported_from=mark)
    with publishing(folder / FILE_LIST) as draft:
        lines = (f"{file.name} {frame}\n" for file in wanted for frame in range(len(layout.t)))
        draft.write_text("".join(lines), encoding="utf-8")
    return list(wanted)


def _on(layout: Layout, sample: Sample) -> Fields:
    fields = sample.fields(layout)
    return replace(fields, values=narrowed(fields.flat))


def _mark(file: Path, sample: Sample | None) -> str | None:
    """What an earlier export of this run wrote into the file. Any other file is not to be replaced."""
    if sample and not file.exists():
        return None
    with suppress(OutputError), opened(file) as source:
        mark = source.attrs.get("exported_from")
        if sample and mark and mark.startswith(sample.key):
            return mark
        # Format 1 exported a copy of the result.
        if (
            sample
            and not mark
            and np.array_equal(source["fields"][:].ravel(), sample.on(sample.layout).ravel())
        ):
            return None
    raise InputError(f"{file} belongs to another data set. Give -o another folder.")
