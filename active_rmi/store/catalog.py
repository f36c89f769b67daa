"""What a campaign's results hold, and the layout on which they can be learned together."""

import os
from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import Path

from active_rmi.data.common_layout import common_layout
from active_rmi.data.fields import Layout
from active_rmi.data.output import Output
from active_rmi.io.atomic import DamagedFile

Stamp = tuple[str, int, int, int] | None


class DamagedResult(DamagedFile):
    def __init__(self, file: Path) -> None:
        super().__init__(file)
        self.file = file

    def __str__(self) -> str:
        return f"{self.file} is damaged. `loop` makes it again, and `import` brings in an imported one again."


def checked[T](read: Callable[..., T], result: Path, *arguments: object) -> T:
    """Read a result, and tell damage from a fault of the machine, which is no reason to give up a run."""
    try:
        return read(result, *arguments)
    except (OSError, KeyError) as error:
        if getattr(error, "errno", None):
            raise
        raise DamagedResult(result) from error


def stamp(file: Path | str) -> Stamp:
    """Changes whenever the file does. None if there is none."""
    try:
        status = os.stat(file)  # noqa: PTH116  (a Path costs more than the call)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return str(file), status.st_ino, status.st_size, status.st_mtime_ns


class Catalog:
    """Each result's header is read once, for as long as the file stays the same."""

    def __init__(self) -> None:
        self._headers: dict[Stamp, tuple[Layout, str]] = {}
        self._layouts: dict[Layout, Layout] = {}  # so that runs which are alike share one

    def header(self, result: Path | str) -> tuple[Layout, str]:
        """A run's own layout, and the checksum of its content."""
        from active_rmi.io.runfile import read_header  # `status` need not wait for h5py

        if (key := stamp(result)) not in self._headers:
            layout, content = checked(read_header, Path(result))
            self._headers[key] = self._layouts.setdefault(layout, layout), content
        return self._headers[key]


def arrange(layouts: Mapping[int, Layout], output: Output) -> tuple[Layout | None, dict[int, str]]:
    """The campaign's layout, and why each run that does not fit it cannot be used. Runs go by their ids."""
    layout, unfit = _common(tuple(layouts.values()), output.model_dump_json())
    return layout, {run: unfit[own] for run, own in layouts.items() if own in unfit} if unfit else {}


@lru_cache(maxsize=2)
def _common(layouts: tuple[Layout, ...], output: str) -> tuple[Layout | None, dict[Layout, str]]:
    return common_layout(layouts, Output.model_validate_json(output))
