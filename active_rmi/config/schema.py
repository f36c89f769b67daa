"""The tables of a config file."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, ConfigDict, Field, JsonValue, ValidationInfo, model_validator

from active_rmi.config.constraints import ConstraintSettings
from active_rmi.config.execution import Execution
from active_rmi.config.notebook import with_source
from active_rmi.config.quantities import Quantities
from active_rmi.config.values import Duration, Lines, Plugin, Text, Words, plugin_spec
from active_rmi.data.expression import Condition
from active_rmi.data.laws import Law
from active_rmi.data.output import Output
from active_rmi.data.parameter import AnyParameter
from active_rmi.data.section import Section
from active_rmi.data.space import Space

MAX_PARAMETERS, MAX_CONSTRAINTS, MAX_LAWS = 64, 256, 64


def _config_folder(given: str, info: ValidationInfo) -> str:
    return str(((info.context or {}).get("folder", Path()) / Path(given).expanduser()).resolve())


Role = Literal["density", "velocity_x", "velocity_y", "velocity_z"]
Total = Literal["mass", "momentum_x", "momentum_y", "momentum_z"]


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
    code: str | None = None  # defines the functions that were given as themselves

    @model_validator(mode="before")
    @classmethod
    def _name_functions(cls, table: Any) -> Any:
        return with_source(table) if isinstance(table, dict) else table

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
    conserved: list[Total] = Field(default=list(get_args(Total)))
    laws: dict[str, Law] = Field(default_factory=dict, max_length=MAX_LAWS)
    indicators: list[Plugin] = Field(default_factory=list)


def table_name(surrogate: str) -> str:
    """A surrogate's options are in `[learner.<this>]`: its registered name, or its class's in lower case."""
    return surrogate.rpartition(":")[2].lower()


class LearnerSettings(Section):
    """Besides these keys, it holds a table of options for any surrogate."""

    model_config = ConfigDict(extra="allow")

    strategy: Plugin = "hybrid"
    surrogate: Plugin = "auto"
    seed: int = Field(default=0, ge=0, lt=2**32)
    initial: int | None = Field(default=None, ge=2, le=100_000)
    round_size: int | None = Field(default=None, ge=1, le=1024)

    @model_validator(mode="after")
    def _check_tables(self, info: ValidationInfo) -> Self:
        for name, table in self.options.items():
            if not isinstance(table, dict):
                raise ValueError(f"{name}: unknown key")
        for key, members in self.options.get("auto", {}).items():
            if key.lower() == "members" and isinstance(members, list):
                members = [plugin_spec(str(member), info) for member in members]
                self.options["auto"] = self.options["auto"] | {key: members}
        return self

    @property
    def options(self) -> dict[str, dict[str, Any]]:
        """Each surrogate's, by `table_name`."""
        assert self.model_extra is not None
        return self.model_extra

    @property
    def members(self) -> list[str]:
        """The surrogates that the user has listed for `auto`, if that is in use."""
        table = self.options.get("auto", {}) if self.surrogate == "auto" else {}
        return next((members for key, members in table.items() if key.lower() == "members"), [])

    @property
    def surrogates(self) -> list[str]:
        """All that the user has named."""
        return [self.surrogate, *self.members]

    def initial_runs(self, dimension: int) -> int:
        """The size of the space-filling design that comes before any strategy."""
        return self.initial or 2 * dimension + 2


class Config(Section):
    name: str = Field(default="campaign", pattern=r"^[^/\\.][^/\\]*$")
    parameters: dict[str, AnyParameter] = Field(min_length=1, max_length=MAX_PARAMETERS)
    constraints: dict[str, ConstraintSettings] = Field(default_factory=dict, max_length=MAX_CONSTRAINTS)
    simulator: SimulatorSettings | None = None
    output: Output = Field(default_factory=Output)
    physics: Physics = Field(default_factory=Physics)
    quantities: Quantities = Field(default_factory=dict)
    learner: LearnerSettings = Field(default_factory=LearnerSettings)
    execution: Execution = Field(default_factory=Execution)

    @model_validator(mode="after")
    def _check_names_in_constraints(self) -> Self:
        choices = self.space.choices
        for name, constraint in self.constraints.items():
            try:
                if constraint.expression:
                    numbers = [name for name in self.parameters if name not in choices]
                    Condition(constraint.expression).check_against(numbers, choices)
            except ValueError as error:
                raise ValueError(f"constraints.{name}: {error}") from error
        return self

    @property
    def space(self) -> Space:
        return Space(self.parameters, self.constraints)

    @property
    def initial_runs(self) -> int:
        return self.learner.initial_runs(len(self.space.free))

    @property
    def units(self) -> dict[str, str]:
        return self.output.units | {name: p.units for name, p in self.parameters.items() if p.units}
