"""The tables of a config file."""

import os
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, JsonValue, ValidationInfo, model_validator

from active_rmi.config.execution import Execution
from active_rmi.config.generator import GeneratorSettings
from active_rmi.config.quantities import Quantities
from active_rmi.config.values import Duration, Lines, Plugin, Text, Words
from active_rmi.data.output import Output
from active_rmi.data.section import Section
from active_rmi.data.space import Parameter, Space

MAX_PARAMETERS = 64


def _config_folder(given: str, info: ValidationInfo) -> str:
    return str(((info.context or {}).get("folder", Path()) / Path(given).expanduser()).resolve())


Role = Literal["density", "velocity_x", "velocity_y"]
Total = Literal["mass", "momentum_x", "momentum_y"]


class SimulatorSettings(Section):
    """A `function` or a `command`; or neither, where runs are only imported."""

    function: Plugin | None = None
    command: Annotated[Words, Field(min_length=1)] | None = None
    templates: Lines = Field(default_factory=list)
    files: Lines = Field(default_factory=list)
    environment: dict[str, Text] = Field(default_factory=dict)
    folder: Annotated[str, AfterValidator(_config_folder)] = Field(default=".", validate_default=True)
    adapter: Plugin | None = None
    reader: Plugin | None = None
    reader_options: dict[str, JsonValue] = Field(default_factory=dict)
    initial_state: Plugin | None = None
    options: dict[str, JsonValue] = Field(default_factory=dict)
    timeout: Duration | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.function and (self.command or self.adapter):
            raise ValueError("give either a function or a command, not both")
        if not self.command and (self.templates or self.files or self.environment):
            raise ValueError("templates, files and environment need a command")
        return self

    @property
    def can_run(self) -> bool:
        return bool(self.function or self.command)

    def source(self, path: str) -> Path:
        """A path of the user's, which starts from the config's folder."""
        return Path(self.folder, os.path.expanduser(path))  # noqa: PTH111  (leaves ~nobody as it is)


class Physics(Section):
    """What the problem declares about itself."""

    roles: dict[Role, str] = Field(default_factory=dict)
    conserved: list[Total] = Field(default=["mass", "momentum_x", "momentum_y"])
    indicators: list[Plugin] = Field(default_factory=list)


class LearnerSettings(Section):
    strategy: Plugin = "hybrid"
    surrogate: Plugin = "auto"
    seed: int = Field(default=0, ge=0, lt=2**32)
    initial: int | None = Field(default=None, ge=2, le=100_000)
    round_size: int | None = Field(default=None, ge=1, le=1024)
    generator: GeneratorSettings = Field(default_factory=GeneratorSettings)

    def initial_runs(self, dimension: int) -> int:
        """The size of the space-filling design that comes before any strategy."""
        return self.initial or 2 * dimension + 2


class Config(Section):
    name: str = Field(default="campaign", pattern=r"^[^/\\.][^/\\]*$")
    parameters: dict[str, Parameter] = Field(min_length=1, max_length=MAX_PARAMETERS)
    simulator: SimulatorSettings | None = None
    output: Output = Field(default_factory=Output)
    physics: Physics = Field(default_factory=Physics)
    quantities: Quantities = Field(default_factory=dict)
    learner: LearnerSettings = Field(default_factory=LearnerSettings)
    execution: Execution = Field(default_factory=Execution)

    @property
    def space(self) -> Space:
        return Space(self.parameters)

    @property
    def initial_runs(self) -> int:
        return self.learner.initial_runs(len(self.parameters))

    @property
    def units(self) -> dict[str, str]:
        return self.output.units | {name: p.units for name, p in self.parameters.items() if p.units}
