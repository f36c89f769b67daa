"""The decks that a config names, and the rounding that their formats impose on its parameters."""

import math
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from active_rmi.config.schema import Config, SimulatorSettings
from active_rmi.data.parameter import Categorical, Parameter
from active_rmi.errors import InputError
from active_rmi.io.deck import Deck, Placeholder
from active_rmi.io.table import read_bytes

BUILT_IN_NAMES = ("workdir", "cores", "gpus", "python")
STEPS = np.arange(98) / 97


def place_of(path: str) -> str:
    """Where a template or file goes in a run's folder: as beside the config, or else at the top."""
    plain = Path(os.path.normpath(path))
    return plain.name if plain.is_absolute() or plain.parts[:1] in (("..",), ("~",)) else str(plain)


def templates(settings: SimulatorSettings) -> list[Deck]:
    # Bytes that are not UTF-8, and Windows line ends, reach the code as they were.
    return [
        Deck(place_of(path), read_bytes(settings.source(path)).decode(errors="surrogateescape"))
        for path in settings.templates
    ]


def placeholders(config: Config) -> list[Placeholder]:
    """Every placeholder in the templates, the command and its environment. An unknown one is refused."""
    settings = config.simulator
    if settings is None or settings.command is None:
        return []
    known = dict.fromkeys([*config.parameters, *settings.options, *BUILT_IN_NAMES])
    decks = [
        *templates(settings),
        *(Deck("simulator.command", word) for word in settings.command),
        *(Deck("simulator.environment", text) for text in settings.environment.values()),
    ]
    return [placeholder for deck in decks for placeholder in deck.placeholders(known)]


def with_deck_formats(config: Config) -> Config:
    """The config with each parameter rounded as its deck rounds it, so that what is learned is what ran."""
    uses = defaultdict(list)
    for placeholder in placeholders(config):
        if placeholder.format:
            uses[placeholder.name].append(placeholder)
    parameters = {
        name: _formatted(name, p, uses[name]) if isinstance(p, Parameter) else p
        for name, p in config.parameters.items()
    }
    for name, parameter in parameters.items():
        for value in _longest_values(parameter) if uses[name] else ():
            for use in uses[name]:
                use.check_fits(value)
    fixed = {"cores": config.execution.cores, "gpus": config.execution.gpus}
    check_widths(config, fixed | (config.simulator.options if config.simulator else {}))
    return config if parameters == config.parameters else config.model_copy(update={"parameters": parameters})


def check_widths(config: Config, values: Mapping[str, object]) -> None:
    for placeholder in placeholders(config):
        if placeholder.name in values:
            placeholder.check_fits(values[placeholder.name])


def check_room(config: Config, runs: int) -> None:
    """Refuse a campaign that would use up the few points which coarse formats leave."""
    if not any(isinstance(p, Parameter) and p.format for p in config.parameters.values()):
        return
    points = math.prod(parameter.levels for parameter in config.parameters.values())
    ahead = max(config.initial_runs, config.learner.round_size or 0, config.execution.slots)
    if runs + ahead > points:
        raise InputError(
            f"The parameters' formats leave {points:g} distinct points, too few for {runs} runs. "
            "Write them with more digits."
        )


def _longest_values(parameter: Parameter | Categorical) -> Sequence[float | str]:
    """The bounds and, since the format g is longest between them, a value with every digit in each decade."""
    if isinstance(parameter, Categorical):
        return parameter.choices
    first, *between, last = parameter.values(STEPS).tolist()
    if parameter.integer:
        return [first, last]
    decades = [value / 10**power for value in (between[0], between[-1]) for power in range(1, 17)]
    return [
        first,
        last,
        *between,
        *(parameter.rounded(v) for v in decades if parameter.low <= v <= parameter.high),
    ]


def _formatted(name: str, parameter: Parameter, uses: list[Placeholder]) -> Parameter:
    """The parameter under the one format whose values all the others write exactly."""
    for candidate in [parameter.format, *(use.format for use in uses if not parameter.integer)]:
        try:
            rounding = Parameter.model_validate(parameter.model_dump() | {"format": candidate})
            values = rounding.values(STEPS).tolist()
            if all(float(format(value, use.format)) == value for value in values for use in uses):
                return rounding
        except (ValidationError, ValueError):
            continue
    listed = " and ".join(f"{use.format} ({use.where})" for use in uses)
    raise InputError(
        f"{name} cannot be written faithfully between {parameter.low:g} and {parameter.high:g} as {listed}. "
        "Use one format with enough digits, or none. The format d needs integer = true."
    )
