"""What is kept of a user's file, in order to tell later whether it has changed, and how."""

import ast
import hashlib
import json
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from active_rmi.errors import InputError

MAX_TEXT_BYTES = 500_000


def essence(file: Path, without: Collection[str] = ()) -> str:
    """Python less its comments, layout and the named functions; other text as it is; or else a checksum."""
    if file.is_dir():
        members = sorted(member for member in file.rglob("*") if member.is_file())
        kept = [member for member in members if "__pycache__" not in member.parts]
        return "\n".join(f"{member.relative_to(file)}: {_checksum(member)}" for member in kept)
    if not file.is_file():
        raise InputError(f"There is no file {file}.")
    if file.stat().st_size > MAX_TEXT_BYTES or b"\0" in (content := file.read_bytes()):
        return _checksum(file)
    if file.suffix == ".py":
        with suppress(SyntaxError):  # a template, or a mistake that loading the file will report
            tree = ast.parse(content)
            tree.body = [node for node in tree.body if getattr(node, "name", None) not in without]
            return ast.unparse(tree)
    return content.decode(errors="backslashreplace")


def digest(record: Any) -> str:
    return hashlib.sha256(json.dumps(record, sort_keys=True).encode()).hexdigest()[:16]


def _checksum(file: Path) -> str:
    with file.open("rb") as stream:
        return f"SHA-256 {hashlib.file_digest(stream, 'sha256').hexdigest()}"
