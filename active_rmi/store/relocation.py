"""Follows a campaign's paths after a move or a copy.

A file that lies where it did relative to the campaign has come along. Any other has stayed behind.
"""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from active_rmi import plugins
from active_rmi.store.attempt import Attempt

Record = dict[str, Any]  # as JSON holds it
VERBATIM = ("options", "reader_options", "command", "environment", "setup", "choices")  # text, not plug-ins


def saved_location(manifest: Record, now: Path) -> Path:
    """Where the campaign was when it was saved. If that was not recorded, its project is sought around it."""
    if "location" in manifest:
        return Path(manifest["location"])
    config = manifest["config"]
    roots = [Path(config["simulator"]["folder"])] if config.get("simulator") else []
    for root in [*roots, *(file.parent for file in _plugin_files(config))]:
        for new in (now, *now.parents):
            for old in (root, *root.parents):
                if _holds_project(new / root.relative_to(old), root, config):
                    return old / now.relative_to(new)
    return now


def relocated_config(config: Record, was: Path, now: Path) -> Record:
    if was == now:
        return config
    moved = _with_plugins_followed(config, was, now)
    if simulator := moved.get("simulator"):
        folder = Path(simulator["folder"])
        if _holds_project(shifted := _shifted(folder, was, now), folder, config):
            simulator["folder"] = str(shifted)
    return moved


def relocate_imports(was: Path, now: Path) -> None:
    """Point imported runs at their raw output."""
    for folder in now.glob("runs/*/attempt-*") if was != now else ():
        attempt = Attempt(folder)
        if (raw := attempt.raw_output) and raw.folder != attempt.workdir:
            attempt.keep_raw_output(replace(raw, folder=_followed(raw.folder, was, now)))


def _shifted(path: Path, was: Path, now: Path) -> Path:
    return (now / os.path.relpath(path, was)).resolve()


def _followed(path: Path, was: Path, now: Path) -> Path:
    shifted = _shifted(path, was, now)
    return shifted if os.path.lexists(shifted) else path


def _holds_project(folder: Path, original: Path, config: Record) -> bool:
    """Whether it has some of the files that the config names, and no fewer than the original has."""
    simulator = config.get("simulator") or {}
    names = [f"{config['name']}.toml"]
    names += [name for key in ("templates", "files", "command") for name in simulator.get(key) or ()]
    names += [str(f.relative_to(original)) for f in _plugin_files(config) if f.is_relative_to(original)]
    names = [name for name in names if Path(name).name and not Path(name).is_absolute()]
    here, there = (sum(os.path.lexists(root / name) for name in names) for root in (folder, original))
    return here >= max(there, 1)


def _plugin_files(value: Any) -> Iterator[Path]:
    if isinstance(value, dict):
        value = [member for key, member in value.items() if key not in VERBATIM]
    if isinstance(value, list):
        for member in value:
            yield from _plugin_files(member)
    elif isinstance(value, str) and (file := plugins.source_file(value)):
        yield file


def _with_plugins_followed(value: Any, was: Path, now: Path) -> Any:
    if isinstance(value, dict):
        return {k: v if k in VERBATIM else _with_plugins_followed(v, was, now) for k, v in value.items()}
    if isinstance(value, list):
        return [_with_plugins_followed(member, was, now) for member in value]
    if isinstance(value, str) and (file := plugins.source_file(value)):
        return f"{_followed(file, was, now)}:{value.rpartition(':')[2]}"
    return value
