"""Tells which changes to a campaign's settings would mix unlike runs."""

import difflib
from collections.abc import Iterator
from typing import Any

from active_rmi import plugins
from active_rmi.errors import InputError
from active_rmi.store import Manifest

# The stored runs cannot be read under other values of these.
FIXED = (
    "output.fields",
    "output.t",
    "output.x",
    "output.y",
    "output.frames",
    "output.rows",
    "output.columns",
)
# The stored runs stay readable, but the user must mean it.
GUARDED = ("parameters.", "simulator.", "learner.strategy", "learner.seed")
FREE = ("simulator.timeout", "simulator.initial_state", "simulator.reader", "simulator.folder")
MAX_DIFF_LINES = 30


def check_changes(old: Manifest, new: Manifest, *, accepted: bool, proven: bool, cure: str = "") -> None:
    """Until a completed run has `proven` the set-up, the user is still mending it, and may change it."""
    before, after = (dict(_flattened(manifest.config.model_dump(mode="json"))) for manifest in (old, new))
    changed = {
        key: f"  {key}: {before.get(key)} -> {after.get(key)}"
        for key in before | after
        if before.get(key) != after.get(key)
    }
    fixed = [line for key, line in changed.items() if key in FIXED and proven]
    if old.config.space.names != new.config.space.names:
        fixed.append(f"  parameters: {old.config.space.names} -> {new.config.space.names}")
    if fixed:
        raise InputError(_refusal(fixed, cure or "Start a new campaign with another --dir."))
    had = old.config.simulator
    free = FREE if had and had.can_run else ("simulator.",)  # imported runs may gain one
    guarded = [
        line
        for key, line in changed.items()
        if key.startswith(GUARDED) and not key.startswith(free) and not key.endswith(".units")
    ]
    for name, text in new.sources.items():
        was = old.sources.get(name, text)
        guarded += list(
            difflib.unified_diff(was.splitlines(), text.splitlines(), name, name, n=1, lineterm="")
        )
    if guarded and proven and not accepted:
        cure = (
            cure or "Start a new campaign with another --dir, or carry on in this one with --accept-changes."
        )
        raise InputError(_refusal(guarded[:MAX_DIFF_LINES], cure))


def _refusal(differences: list[str], cure: str) -> str:
    return "\n".join(["The stored runs were made with other settings:", *differences, cure])


def _flattened(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            # A plug-in that has only moved to another folder is the same plug-in.
            yield prefix + key, plugins.short_name(value) if isinstance(value, str) else value
