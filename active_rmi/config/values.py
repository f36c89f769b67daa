"""The kinds of value that several tables take."""

import re
import shlex
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo

from active_rmi import plugins

SECONDS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


def plugin_spec(spec: str, info: ValidationInfo) -> str:
    return plugins.anchored(spec, (info.context or {}).get("folder", Path())) if ":" in spec else spec.lower()


def _seconds(given: Any) -> Any:
    if not isinstance(given, str):
        return given
    part = r"\s*(\d+(?:\.\d+)?)\s*(min|[smhd]|$)\s*"
    if not re.fullmatch(f"(?:{part})+", given.lower()):
        raise ValueError('give seconds, or a duration such as "90s", "50m" or "1h30m"')
    return sum(float(number) * SECONDS[unit] for number, unit in re.findall(part, given.lower()))


def _words(given: Any) -> Any:
    return shlex.split(given) if isinstance(given, str) else given


def _text(given: Any) -> Any:
    return str(given) if type(given) in (int, float) or isinstance(given, Path) else given


def _listed(given: Any) -> Any:
    return [given] if isinstance(given, str) else given


Text = Annotated[str, Field(pattern=r"^[^\x00]*$"), BeforeValidator(_text)]
Words = Annotated[list[Text], BeforeValidator(_words)]
Lines = Annotated[list[Text], BeforeValidator(_listed)]
Plugin = Annotated[str, AfterValidator(plugin_spec)]
Duration = Annotated[float, Field(gt=0), BeforeValidator(_seconds)]
