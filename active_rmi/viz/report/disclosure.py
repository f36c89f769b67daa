"""The config and versions as a report shows them. It is sent to others, so secrets are withheld."""

import json
import platform
import re
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from active_rmi.config import Config

WITHHELD = "(withheld)"
# Licence servers, accounts and `export KEY=...` lines live in the first three.
PRIVATE = re.compile(
    r"^simulator\.environment\.|^execution\.(setup|submit_options)$"
    r"|^simulator\..*(?i:passw|secret|token|credential|api_?key|licen[cs]e)"
)
SHORTEST_SECRET = 4  # "1" and "yes" are no secrets, and turn up everywhere
PACKAGES = ("active-rmi", "numpy", "scipy", "torch", "botorch", "gpytorch", "kornia", "numba", "ray", "h5py")


class Disclosure:
    def __init__(self, config: Config) -> None:
        self._settings = dict(_settings(config.model_dump(mode="json")))
        self._left_out: tuple[str, ...] = (
            "parameters.",
            "constraints.",
            "simulator.folder",
            "simulator.code",
        )
        if config.learner.surrogate != "generator":
            self._left_out += ("learner.generator.",)
        private = [value for key, value in self._settings.items() if PRIVATE.search(key)]
        texts = [str(text) for value in private for text in (value if isinstance(value, list) else [value])]
        parts = {part for text in texts for part in _pieces(text) if len(part) >= SHORTEST_SECRET}
        spellings = parts | {repr(part)[1:-1] for part in parts} | {_toml(part)[1:-1] for part in parts}
        self._secrets = sorted(spellings, key=len, reverse=True)

    def scrubbed(self, text: str) -> str:
        """A simulator's complaint may well quote its environment."""
        for secret in self._secrets:
            text = text.replace(secret, WITHHELD)
        return text

    @property
    def settings(self) -> dict[str, str]:
        return {
            key: WITHHELD if PRIVATE.search(key) else self.scrubbed(_toml(value))
            for key, value in self._settings.items()
            if not key.startswith(self._left_out)
        }


def versions() -> dict[str, str]:
    found = {"Python": platform.python_version()}
    for package in PACKAGES:
        with suppress(PackageNotFoundError):
            found[package] = version(package)
    return found


def _pieces(text: str) -> list[str]:
    """The text between its placeholders, and any value that it assigns."""
    return re.split(r"\{\{.*?\}\}", text) + re.findall(r"=[\"']?([^\s\"']+)", text)


def _toml(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _settings(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _settings(value, f"{prefix}{key}.")
        elif value not in (None, [], ""):
            yield prefix + key, value
