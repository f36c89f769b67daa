"""Turns functions that were defined in a notebook or a script into source, which a campaign can keep."""

import ast
import dis
import inspect
import pathlib
import sys
import textwrap
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from active_rmi.plugins import is_installed

CELL = "<cell>"  # stands for the module in a plug-in's name
FUNCTION_KEYS = ("function", "reader", "initial_state")
MOST_CHARACTERS = 5_000_000
CURE = "Define it inside the function, or put the function in a file and give it as file.py:name"


def with_source(table: Mapping[str, Any]) -> dict[str, Any]:
    """A `[simulator]` table with its functions named, and `code` that defines them and all that they use."""
    named, statements, seen = dict(table), list[str](), dict[str, Any]()

    def define(name: str, value: Any) -> None:
        if name in seen:
            if seen[name] is not value:
                raise ValueError(f"two different things are both called {name}. {CURE}")
            return
        seen[name] = value
        if isinstance(value, ModuleType):
            statements.extend([*_finding(value.__name__), f"import {value.__name__} as {name}"])
            statements.extend(f"import {part}" for part in _submodules(value, seen))
        elif home := _home(value):
            statements.extend([*_finding(home), f"from {home} import {value.__name__} as {name}"])
        elif isinstance(value, FunctionType) and value.__name__ != "<lambda>":
            source = _source(value)
            for used, found in _uses(value, source):
                define(used, found)
            statements.append(source + f"{name} = {value.__name__}\n" * (name != value.__name__))
        else:
            statements.append(f"{name} = {_literal(name, value)}")

    for key, function in table.items():
        if str(key).lower() in FUNCTION_KEYS and callable(function):
            name = getattr(function, "__name__", repr(function))
            home = _home(function)
            if home and "." not in home and _finding(home):
                home = sys.modules[home].__file__  # as file.py:name, whose edits are noticed
            elif not home or _finding(home):
                home = None
                define(name, function)
            named[key] = f"{home or CELL}:{name}"
    code = "\n".join(["from __future__ import annotations", "import numpy, pathlib, sys", *statements])
    return named | ({"code": code} if statements else {})


def _home(value: Any) -> str | None:
    """The module from which another process can import it."""
    module = sys.modules.get(getattr(value, "__module__", None) or "")
    if (
        module
        and module.__name__ != "__main__"
        and getattr(module, getattr(value, "__name__", ""), None) is value
    ):
        return module.__name__
    return None


def _finding(module: str) -> list[str]:
    """What lets another process import one of the user's own modules."""
    file = getattr(sys.modules[module], "__file__", None)
    if (
        not file
        or is_installed(path := pathlib.Path(file).absolute())
        or module.partition(".")[0] == "active_rmi"
    ):
        return []
    return [f"sys.path.append({str(path.parents[module.count('.') + (path.stem == '__init__')])!r})"]


def _source(function: FunctionType) -> str:
    try:
        return textwrap.dedent(inspect.getsource(function))
    except OSError as error:
        raise ValueError(f"Python has kept no source of {function.__name__}. {CURE}") from error


def _uses(function: FunctionType, source: str) -> Iterator[tuple[str, Any]]:
    """What it takes from outside itself: in its body, its defaults and its decorators."""
    definition: Any = ast.parse(source).body[0]
    outer = [
        *definition.decorator_list,
        *definition.args.defaults,
        *filter(None, definition.args.kw_defaults),
    ]
    names = {node.id for part in outer for node in ast.walk(part) if isinstance(node, ast.Name)}
    names |= {*_globals(function.__code__), *function.__code__.co_freevars}
    scope = {**function.__globals__, **inspect.getclosurevars(function).nonlocals}
    return ((name, scope[name]) for name in sorted(names) if name in scope)


def _globals(code: CodeType) -> Iterator[str]:
    yield from (
        step.argval for step in dis.get_instructions(code) if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")
    )
    for inner in code.co_consts:
        yield from _globals(inner) if isinstance(inner, CodeType) else ()


def _submodules(package: ModuleType, seen: Mapping[str, Any]) -> list[str]:
    """Those that the functions so far name, since `import a.b` binds only `a`."""
    functions = (value for value in seen.values() if isinstance(value, FunctionType) and not _home(value))
    names = {f"{package.__name__}.{name}" for function in functions for name in function.__code__.co_names}
    return sorted(names & sys.modules.keys())


def _literal(name: str, value: Any) -> str:
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufcU" and not np.ma.isMA(value):
        text = (
            f"numpy.array({_literal(name, value.tolist())}, {value.dtype.str!r}).reshape({value.shape})[()]"
        )
    elif type(value) in (list, tuple, set):
        text = f"{type(value).__name__}([{', '.join(_literal(name, item) for item in value)}])"
    elif type(value) is dict:
        text = f"dict({_literal(name, list(value.items()))})"
    elif isinstance(value, pathlib.PurePath):
        text = f"pathlib.Path({str(pathlib.Path(value).absolute())!r})"
    elif type(value) in (float, complex):
        text = repr(value) if np.isfinite(value) else f"{type(value).__name__}({str(value)!r})"
    elif value is None or type(value) in (bool, int, str, bytes, range):
        text = repr(value)
    else:
        raise ValueError(f"{name} is a {type(value).__name__}, which cannot be written as source. {CURE}")
    if len(text) > MOST_CHARACTERS:
        raise ValueError(
            f"{name} is too large to keep as source. Save it in a file, and read that in the function"
        )
    return text
