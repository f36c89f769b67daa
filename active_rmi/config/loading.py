"""Reads a preset, a TOML file or a dict into a Config, with errors that name the key."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from active_rmi.config.decks import with_deck_formats
from active_rmi.config.schema import Config
from active_rmi.data.parameter import Parameter
from active_rmi.errors import InputError
from active_rmi.io.table import read_text

ConfigSource = Config | Mapping[str, Any] | Path | str
DEFAULT_PRESET = "impact"
PRESET_FOLDER = Path(__file__).parents[1] / "configs"
PLAIN_WORDS = {
    "extra_forbidden": "unknown key",
    "unexpected_keyword_argument": "unknown key",
    "missing_argument": "this key is required",
    "missing": "this key is required",
}


def presets() -> list[str]:
    return sorted(file.stem for file in PRESET_FOLDER.glob("*.toml"))


def load_config(source: ConfigSource) -> Config:
    """Checked settings, from a `source` that is a preset's name, a TOML file or a dict."""
    if isinstance(source, Config):
        return source
    if isinstance(source, Mapping):
        return _completed(_extended(source), Path(), "the config")
    file = _preset_file(source) if source in presets() else Path(source).expanduser()
    if not file.is_file():
        raise InputError(f"{source} is neither a file nor one of the presets: {', '.join(presets())}.")
    return _completed({"name": file.stem} | _read(file), file.parent, str(source))


def override(config: Config, **sections: Mapping[str, Any]) -> Config:
    """The config with some keys replaced. A value of None leaves its key alone."""
    given = {name: {k: v for k, v in keys.items() if v is not None} for name, keys in sections.items()}
    return _validated(_merged(config.model_dump(), given), Path(), "the options")


def explain(error: ValidationError, prefix: str = "") -> str:
    """One line for each wrong key."""
    lines = []
    for detail in error.errors():
        key = ".".join(str(part) for part in (prefix, *detail["loc"]) if part != "")
        message = PLAIN_WORDS.get(detail["type"], detail["msg"].removeprefix("Value error, "))
        if detail["type"] not in PLAIN_WORDS and isinstance(detail["input"], str | int | float):
            message += f" (got {detail['input']!r})"
        lines.append(f"  {key}: {message}" if key else f"  {message}")
    return "\n".join(lines)


def _preset_file(name: object) -> Path:
    return PRESET_FOLDER / f"{name}.toml"


def _read(file: Path) -> dict[str, Any]:
    try:
        return _extended(tomllib.loads(read_text(file)))
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{file} is not valid TOML: {error}. Text goes in straight quotes, numbers have a decimal "
            "point, and a title or comment starts with #."
        ) from error


def _extended(table: Mapping[str, Any]) -> dict[str, Any]:
    own = {key.lower(): value for key, value in table.items()}
    if len(own) < len(table):
        raise InputError("A table of the config is given twice, in different letter case.")
    base = own.pop("extends", None)
    if base is None:
        return own
    if base not in presets():
        raise InputError(f"extends: {base!r} is not one of the presets: {', '.join(presets())}.")
    preset = _read(_preset_file(base))
    for name, given in own["parameters"].items() if isinstance(own.get("parameters"), Mapping) else ():
        if name in preset["parameters"] and isinstance(given, Mapping) and "value" in map(str.lower, given):
            preset["parameters"][name] = {"units": preset["parameters"][name].get("units", "")}
    return _merged(preset, own)


def _merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for given, value in changes.items():
        key = given.lower() if given not in base and given.lower() in base else given
        nested = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        merged[key] = _merged(base[key], value) if nested else value
    return merged


def _completed(table: Mapping[str, Any], folder: Path, where: str) -> Config:
    """With the checks that are too slow for each time that a stored config is opened."""
    config = with_deck_formats(_validated(table, folder, where))
    for name, parameter in config.parameters.items():
        try:
            if isinstance(parameter, Parameter) and parameter.distribution:
                parameter.distribution.check(*parameter.limits, integer=parameter.integer)
        except ValueError as error:
            raise InputError(f"Please mend {where}:\n  parameters.{name}.distribution: {error}") from error
    config.space.check_constraints()
    return config


def _validated(table: Mapping[str, Any], folder: Path, where: str) -> Config:
    try:
        return Config.model_validate(table, context={"folder": folder})
    except ValidationError as error:
        raise InputError(f"Please mend {where}:\n{explain(error)}") from error
