"""Finds the campaign and the quantities that a question names."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from active_rmi import plugins
from active_rmi.config import Config
from active_rmi.data.fields import Fields, Layout
from active_rmi.data.quantity import Quantity
from active_rmi.data.space import Space
from active_rmi.errors import InputError
from active_rmi.workflows.campaign import Campaign

CampaignSource = Campaign | Path | str
QuantitySource = str | Callable[[Fields], float]  # a name, `file.py:name`, `module:name` or the function


def opened(source: CampaignSource) -> Campaign:
    return source if isinstance(source, Campaign) else Campaign.open(source)


def layout_of(campaign: Campaign) -> Layout:
    if campaign.store.manifest and (layout := campaign.store.layout):
        return layout
    raise InputError(f"No run in {campaign.folder} has completed yet. Run `loop` or `import` first.")


def space_of(campaign: Campaign) -> Space:
    """Where a question is asked. A config may give it other bounds, distributions and constraints."""
    stored, given = campaign.store.config.space, campaign.config.space
    if (given.names, given.choices.keys()) != (stored.names, stored.choices.keys()):
        raise InputError(f"The config's parameters must be the campaign's: {', '.join(stored.names)}.")
    for name, choices in given.choices.items():
        for choice in choices:
            stored.parameters[name].parse(name, choice)
    return given


def find_quantities(config: Config, which: QuantitySource | Iterable[QuantitySource]) -> list[Quantity]:
    """With none named, the config's."""
    sources = [which] if isinstance(which, str) or callable(which) else list(which)
    wanted = [find_quantity(config, source) for source in sources or config.quantities]
    names = [quantity.name for quantity in wanted]
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"Two quantities are named {twice[0]}. Rename one, or ask for them one at a time.")
    return wanted


def find_quantity(config: Config, source: QuantitySource | None) -> Quantity:
    """With no `source`, the first in the config."""
    quantity = _found(config, source)
    try:
        inspect.signature(getattr(quantity.function, "function", quantity.function)).bind("fields")
    except TypeError as error:
        raise InputError(f"The quantity {quantity.name} must take the fields alone: {error}.") from error
    return quantity


def _found(config: Config, source: QuantitySource | None) -> Quantity:
    if callable(source):
        return Quantity(getattr(source, "__name__", "quantity"), source)
    if source is None and not config.quantities:
        raise InputError(
            "No quantity is named. Write a function of the fields, and give it as --quantity file.py:name "
            "or in the config's [quantities] table."
        )
    wanted = next(iter(config.quantities)) if source is None else source
    listed = [name for name in config.quantities if name.casefold() == wanted.casefold()]
    if listed:
        name = wanted if wanted in listed else listed[0]
        return Quantity(name, _Loaded.of(config.quantities[name].function), config.quantities[name].units)
    if ":" not in wanted and wanted.lower() not in plugins.registered("quantities"):
        known = ", ".join(dict.fromkeys([*config.quantities, *plugins.registered("quantities")]))
        raise InputError(f"{wanted!r} is not one of the quantities: {known}. Give your own as file.py:name.")
    return Quantity(wanted.rpartition(":")[2], _Loaded.of(plugins.anchored(wanted, Path())))


@dataclass(frozen=True)
class _Loaded:
    """A plug-in that travels to the learner's process by name, since a user's file is no module there."""

    spec: str
    function: Callable[[Fields], float]

    @classmethod
    def of(cls, spec: str) -> "_Loaded":
        return cls(spec, plugins.load(spec, "quantities"))

    @property
    def frames(self) -> list[int] | None:
        return getattr(self.function, "frames", None)

    def __call__(self, fields: Fields) -> float:
        return self.function(fields)

    def __reduce__(self) -> tuple[Callable[[str], "_Loaded"], tuple[str]]:
        return _Loaded.of, (self.spec,)
