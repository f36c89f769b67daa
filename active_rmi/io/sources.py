"""What is kept of a user's file, in order to tell later whether it has changed, and how."""

import ast
import hashlib
import json
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from importlib.machinery import PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import Any

from active_rmi import plugins
from active_rmi.errors import InputError

MAX_TEXT_BYTES = 500_000

Checksums = dict[str, str]  # by each file's `stamp`, so that an untouched file is hashed once


def essence(file: Path, without: Collection[str] = (), checksums: Checksums | None = None) -> str:
    """Python less its comments, layout and the named functions; other text as it is; or else a checksum."""
    known = {} if checksums is None else checksums
    if file.is_dir():
        members = sorted(member for member in file.rglob("*") if member.is_file())
        kept = [member for member in members if "__pycache__" not in member.parts]
        return "\n".join(f"{member.relative_to(file)}: {_checksum(member, known)}" for member in kept)
    if not file.is_file():
        raise InputError(f"There is no file {file}.")
    if file.stat().st_size > MAX_TEXT_BYTES or b"\0" in (content := file.read_bytes()):
        return _checksum(file, known)
    if file.suffix == ".py" and (tree := _parsed(file, without)):
        return ast.unparse(tree)
    return content.decode(errors="backslashreplace")


def digest(record: Any) -> str:
    return hashlib.sha256(json.dumps(record, sort_keys=True).encode()).hexdigest()[:16]


def stamp(file: Path) -> str:
    """Changes whenever the file is written, and costs no read."""
    status = file.stat()
    return f"{file} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def plugin_version(spec: str) -> str:
    """A digest of a plug-in's source and the local modules that it imports, wherever they are kept."""
    file = plugins.source_file(spec)
    modules = {name: essence(module) for name, module in plugin_modules(spec).items()}
    return digest([plugins.short_name(spec), file and essence(file), modules])


def plugin_modules(spec: str) -> dict[str, Path]:
    """The local modules that loading a plug-in may import. A registered name has none."""
    if file := plugins.source_file(spec):
        return local_modules(imports(file), [file.parent])
    return local_modules([spec.rpartition(":")[0]], [])


def local_modules(
    names: Iterable[str], folders: Sequence[Path], without: Collection[str] = ()
) -> dict[str, Path]:
    """The user's own among these modules and all that they import, sought in `folders` first. None is run."""
    found: dict[str, Path] = {}
    pending, seen = set(names), set[str]()
    while pending := pending - seen:
        seen.add(name := pending.pop())
        for module, file in _located(name, [*map(str, folders), *sys.path]):
            if module not in found:
                found[module] = file
                package = module if file.stem == "__init__" else module.rpartition(".")[0]
                pending.update(imports(file, without, package))
    return found


def imports(file: Path, without: Collection[str] = (), package: str = "") -> Iterator[str]:
    """Whatever a file's import statements name that could be a module. None, unless it is Python."""
    tree = _parsed(file, without)
    for node in ast.walk(tree) if tree else ():
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):  # a relative import from outside any package
                parent = resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{parent}.{alias.name}" for alias in node.names)


def _located(name: str, path: list[str]) -> Iterator[tuple[str, Path]]:
    """The files that importing `a.b.c` would run, if they are the user's: those of a, a.b and a.b.c."""
    parts = name.split(".")
    if parts[0] in ("", "__main__", "active_rmi"):
        return
    for depth, part in enumerate(parts, 1):
        spec = PathFinder.find_spec(part, path)
        if spec is None and depth == 1:
            with suppress(ValueError):  # a module that was made in memory
                spec = find_spec(part)  # an editable install need not be on the path
        if spec is None:
            return
        if spec.has_location and spec.origin:
            if plugins.is_installed(file := Path(spec.origin)) or not file.is_file():
                return
            yield ".".join(parts[:depth]), file
        path = list(spec.submodule_search_locations or ())


def _parsed(file: Path, without: Collection[str]) -> ast.Module | None:
    if not file.is_file() or file.stat().st_size > MAX_TEXT_BYTES:
        return None
    try:
        tree = ast.parse(file.read_bytes())
    except (SyntaxError, ValueError):  # a template, another language, or a mistake that loading will report
        return None
    tree.body = [node for node in tree.body if getattr(node, "name", None) not in without]
    return tree


def _checksum(file: Path, known: Checksums) -> str:
    if (key := stamp(file)) not in known:
        with file.open("rb") as stream:
            known[key] = f"SHA-256 {hashlib.file_digest(stream, 'sha256').hexdigest()}"
    return known[key]
