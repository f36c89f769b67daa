"""Writes a campaign's completed runs as a data set in Professor's layout."""

import filecmp
import shutil
from pathlib import Path

from active_rmi.errors import InputError
from active_rmi.io.atomic import publishing
from active_rmi.io.professor import FILE_LIST, run_files
from active_rmi.store import Store


def export(store: Store, folder: Path) -> list[Path]:
    """Files bear their runs' ids, so a later export to the same folder only adds to it."""
    wanted = {folder / f"simulation_{run.id:04d}.h5": run.file for run in store.runs() if run.file}
    layout = store.layout
    if not (wanted and layout):
        raise InputError(f"No run in {store.folder} has completed yet, so there is nothing to export.")
    if folder.resolve().is_relative_to(store.folder / "runs"):
        raise InputError(f"{folder} belongs to the campaign's runs. Give -o another folder.")
    for file in run_files(folder) if folder.exists() else []:
        if file not in wanted or (file.exists() and not filecmp.cmp(file, wanted[file], shallow=False)):
            raise InputError(f"{file} belongs to another data set. Give -o another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    for file, result in wanted.items():
        if not file.exists():
            with publishing(file) as draft:
                shutil.copyfile(result, draft)
    with publishing(folder / FILE_LIST) as draft:
        lines = (f"{file.name} {frame}\n" for file in wanted for frame in range(len(layout.t)))
        draft.write_text("".join(lines), encoding="utf-8")
    return list(wanted)
