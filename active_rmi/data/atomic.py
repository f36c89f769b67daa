"""Files that appear whole or not at all, with no use of file locks."""

import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


@contextmanager
def publishing(target: Path, *, exclusive: bool = False) -> Iterator[Path]:
    """Yield a path to write, and then give it the target's name.

    With `exclusive` the first writer wins, and any other gets FileExistsError.
    """
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}.part")
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        (os.link if exclusive else os.replace)(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def write_json(target: Path, record: Any, *, exclusive: bool = False) -> None:
    with publishing(target, exclusive=exclusive) as draft:
        draft.write_text(json.dumps(record, indent=1) + "\n", encoding="utf-8")


def read_json(source: Path) -> Any:
    """The file's record, or None if there is no such file."""
    try:
        return json.loads(source.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None
