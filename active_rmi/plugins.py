"""Loads built-in and users' own code alike: a registered name, `module:name` or `file.py:name`."""

import hashlib
import importlib
import importlib.util
import re
import sys
import sysconfig
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

from active_rmi.errors import InputError

Kind = Literal[
    "simulators",
    "adapters",
    "readers",
    "executors",
    "surrogates",
    "indicators",
    "strategies",
    "quantities",
    "constraints",
]
SYSTEM_FOLDERS = ("/bin", "/usr/bin", "/usr/sbin", "/usr/lib", "/usr/lib64", "/usr/share", "/proc", "/sys")
LAUNCHERS = re.compile(r"python[\d.]*|mpirun|mpiexec(\.\w+)?|orterun|prterun|srun|jsrun|lrun|aprun|flux")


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


def is_installed(path: Path) -> bool:
    """Whether it belongs to the system or to a Python environment, and so changes by upgrades."""
    real = path.resolve()
    homes = (*SYSTEM_FOLDERS, *(sysconfig.get_path(kind) for kind in ("stdlib", "scripts")))
    return bool(
        {"site-packages", "dist-packages"} & set(real.parts)
        or LAUNCHERS.fullmatch(path.name)
        or any(real.is_relative_to(Path(home).resolve()) for home in homes)
    )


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


@cache
def load_code(source: str, name: str) -> Any:
    """A function from a config's own `simulator.code`."""
    module = ModuleType("_active_rmi_cell")
    try:
        exec(compile(source, "simulator.code", "exec"), vars(module))
        return getattr(module, name)
    except Exception as error:
        raise InputError(f"Defining {name} failed with {type(error).__name__}: {error}") from error


def _import_file(file: Path) -> ModuleType:
    # Two users' files may share a name, with each other or with an installed package.
    name = f"_active_rmi_plugin_{hashlib.sha256(bytes(file) + file.read_bytes()).hexdigest()[:16]}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, file)
        assert spec is not None
        _offer_neighbours(file.parent)
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            # Compiled here, since cached bytecode misses an edit made within the same second.
            exec(compile(file.read_bytes(), file, "exec"), module.__dict__)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _offer_neighbours(folder: Path) -> None:
    """They come after installed packages, but before the modules of any project that was loaded earlier."""
    libraries = [index for index, entry in enumerate(sys.path) if is_installed(Path(entry))]
    place = max(libraries, default=-1) + 1
    if str(folder) not in sys.path[: place + 1]:
        sys.path.insert(place, str(folder))
