"""The `[quantities]` table."""

from active_rmi.config.values import Plugin
from active_rmi.data.section import Section


class QuantitySettings(Section):
    function: Plugin
    units: str = ""


Quantities = dict[str, QuantitySettings]
