"""Loads built-in and users' own code alike: a registered name, `module:name` or `file.py:name`."""

import hashlib
import importlib
import importlib.util
import sys
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

from active_rmi.errors import InputError

Kind = Literal[
    "simulators", "adapters", "readers", "executors", "surrogates", "indicators", "strategies", "quantities"
]


@cache
def registered(kind: Kind) -> dict[str, str]:
    return {point.name: point.value for point in entry_points(group=f"active_rmi.{kind}")}


def source_file(spec: str) -> Path | None:
    """The file in a `file.py:name` spec."""
    where = spec.rpartition(":")[0]
    return Path(where) if where.endswith(".py") else None


def anchored(spec: str, folder: Path) -> str:
    """The spec with its file, if it has one, made absolute."""
    file = source_file(spec)
    return f"{(folder / file.expanduser()).resolve()}:{spec.rpartition(':')[2]}" if file else spec


def short_name(spec: str) -> str:
    """The spec without its folders."""
    file = source_file(spec)
    return f"{file.name}:{spec.rpartition(':')[2]}" if file else spec


def check(spec: str, kind: Kind) -> None:
    """Refuse a spec that leads nowhere. Registered code is trusted, which spares importing it."""
    if spec.lower() not in registered(kind):
        load(spec, kind)


def load(spec: str, kind: Kind) -> Any:
    where, _, name = registered(kind).get(spec.lower(), spec).rpartition(":")
    if not where:
        raise InputError(
            f"{spec!r} is not one of the {kind}: {', '.join(sorted(registered(kind)))}. "
            "Give your own as file.py:name or module:name."
        )
    file = source_file(spec)
    if file and not file.is_file():
        raise InputError(f"Cannot load {name}: there is no file {file}.")
    try:
        module = _import_file(file.resolve()) if file else importlib.import_module(where)
    except (Exception, SystemExit) as error:
        raise InputError(f"Importing {where} failed with {type(error).__name__}: {error}") from error
    if not callable(getattr(module, name, None)):
        raise InputError(f"{where} has no function or class named {name!r}.")
    return getattr(module, name)


def _import_file(file: Path) -> ModuleType:
    # Two users' files may share a name, with each other or with an installed package.
    name = f"_active_rmi_plugin_{hashlib.sha256(bytes(file) + file.read_bytes()).hexdigest()[:16]}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, file)
        assert spec is not None
        if str(file.parent) not in sys.path:
            sys.path.append(str(file.parent))  # for the file's own neighbours
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            # Compiled here, since cached bytecode misses an edit made within the same second.
            exec(compile(file.read_bytes(), file, "exec"), module.__dict__)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
