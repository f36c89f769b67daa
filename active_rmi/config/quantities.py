"""The `[quantities]` table."""

from typing import Annotated, Any

from pydantic import BeforeValidator

from active_rmi.config.values import Plugin
from active_rmi.data.section import Section


class QuantitySettings(Section):
    function: Plugin
    units: str = ""


def _table(given: Any) -> Any:
    return {"function": given} if isinstance(given, str) else given


Quantities = dict[str, Annotated[QuantitySettings, BeforeValidator(_table)]]
