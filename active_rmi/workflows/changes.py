"""Tells which changes to a campaign's settings would mix unlike runs."""

import difflib
from collections.abc import Iterator
from typing import Any

import numpy as np

from active_rmi import plugins
from active_rmi.config import Config
from active_rmi.data.space import Space
from active_rmi.errors import InputError
from active_rmi.simulation import dependency_essences, named_files, simulator_code, simulator_sources
from active_rmi.store import Manifest

# The stored runs stay readable, but the user must mean it.
GUARDED = ("parameters.", "simulator.", "learner.strategy", "learner.seed")
FREE = ("simulator.timeout", "simulator.initial_state", "simulator.reader", "simulator.folder")
MAX_DIFF_LINES = 30


def in_order_of(stored: Config, given: Config) -> Config:
    """The same parameters in another order are no change."""
    if stored.parameters.keys() != given.parameters.keys():
        return given
    return given.model_copy(
        update={"parameters": {name: given.parameters[name] for name in stored.parameters}}
    )


def next_manifest(old: Manifest, config: Config, *, accepted: bool, proven: bool, cure: str = "") -> Manifest:
    """The manifest for carrying on with this config and with the files as they are now, if that may be."""
    new = Manifest(config=config, budget=old.budget, checksums=old.checksums)
    new.sources = simulator_sources(config, new.checksums)
    files = named_files(config) | simulator_code(config)
    # A job's set-up lines may lead to other programs and modules than these, so that is left to its worker.
    seen = [name for name in old.dependencies if name.startswith("file ") or not config.execution.setup]
    now = dependency_essences(config, {name: files[name] for name in seen if name in files}, new.checksums)
    new.dependencies = old.dependencies | now if proven and not accepted else now
    check_changes(old, new, accepted=accepted, proven=proven, cure=cure)
    return new


def check_changes(old: Manifest, new: Manifest, *, accepted: bool, proven: bool, cure: str = "") -> None:
    """Until a completed run has `proven` the set-up, the user is still mending it, and may change it."""
    before, after = (dict(_flattened(manifest.config.model_dump(mode="json"))) for manifest in (old, new))
    changed = {
        key: f"  {key}: "
        + ("edited" if key == "simulator.code" else f"{before.get(key)} -> {after.get(key)}")
        for key in before | after
        if before.get(key) != after.get(key)
    }
    was_space, space = old.config.space, new.config.space
    if (was_space.names, was_space.choices.keys()) != (space.names, space.choices.keys()):
        renamed = f"  parameters: {_kinds(was_space)} -> {_kinds(space)}"
        raise InputError(_refusal([renamed], cure or "Start a new campaign with another --dir."))
    had = old.config.simulator
    free: tuple[str, ...] = FREE if had and had.can_run else ("simulator.",)  # imported runs may gain one
    # Neither a freed parameter nor another distribution makes an earlier run unlike the next.
    for name, parameter in was_space.parameters.items():
        value = parameter.values(np.array([0.5])).item()
        freed = parameter.is_fixed and not space.parameters[name].outside(name, value)
        free += (
            (f"parameters.{name}.",)
            if freed
            else (f"parameters.{name}.distribution", f"parameters.{name}.weights")
        )
    guarded = [
        line
        for key, line in changed.items()
        if key.startswith(GUARDED) and not key.startswith(free) and not key.endswith(".units")
    ]
    recorded = old.sources | old.dependencies
    for name, text in (new.sources | new.dependencies).items():
        was = recorded.get(name, text)
        guarded += list(
            difflib.unified_diff(was.splitlines(), text.splitlines(), name, name, n=1, lineterm="")
        )
    if guarded and proven and not accepted:
        cure = (
            cure or "Start a new campaign with another --dir, or carry on in this one with --accept-changes."
        )
        raise InputError(_refusal(guarded[:MAX_DIFF_LINES], cure))


def _kinds(space: Space) -> list[str]:
    return [name + " (a choice)" * (name in space.choices) for name in space.names]


def _refusal(differences: list[str], cure: str) -> str:
    return "\n".join(["The stored runs were made with other settings:", *differences, cure])


def _flattened(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            # A plug-in that has only moved to another folder is the same plug-in.
            yield prefix + key, plugins.short_name(value) if isinstance(value, str) else value
