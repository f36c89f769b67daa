"""The tables of a config file."""

import os
import re
import shlex
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, ValidationInfo, model_validator

from active_rmi import plugins
from active_rmi.data.output import Output
from active_rmi.data.section import Section
from active_rmi.data.space import Parameter, Space

MAX_PARAMETERS = 64
DEFAULT_JOBS = 8
SECONDS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


def _plugin(spec: str, info: ValidationInfo) -> str:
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


def _config_folder(given: str, info: ValidationInfo) -> str:
    return str(((info.context or {}).get("folder", Path()) / Path(given).expanduser()).resolve())


Text = Annotated[str, Field(pattern=r"^[^\x00]*$"), BeforeValidator(_text)]
Words = Annotated[list[Text], BeforeValidator(_words)]
Lines = Annotated[list[Text], BeforeValidator(_listed)]
Plugin = Annotated[str, AfterValidator(_plugin)]
Duration = Annotated[float, Field(gt=0), BeforeValidator(_seconds)]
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

    def initial_runs(self, dimension: int) -> int:
        """The size of the space-filling design that comes before any strategy."""
        return self.initial or 2 * dimension + 2


class Execution(Section):
    """Where work runs. `cores` and `gpus` are for each simulation."""

    executor: Plugin = "ray"
    workers: int | None = Field(default=None, ge=1, le=1024)
    cores: int = Field(default=1, ge=1)
    gpus: int = Field(default=0, ge=0)
    learner: Literal["ray", "local"] | None = None
    submit_options: Words = Field(default_factory=list)
    setup: Lines = Field(default_factory=list)
    poll: Duration = 10.0

    @property
    def slots(self) -> int:
        if self.executor == "slurm":
            return self.workers or DEFAULT_JOBS
        return self.workers or max(1, available_cores() // self.cores)


class Config(Section):
    name: str = Field(default="campaign", pattern=r"^[^/\\.][^/\\]*$")
    parameters: dict[str, Parameter] = Field(min_length=1, max_length=MAX_PARAMETERS)
    simulator: SimulatorSettings | None = None
    output: Output = Field(default_factory=Output)
    physics: Physics = Field(default_factory=Physics)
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


def available_cores() -> int:
    """The cores that this process may use, which under Slurm or taskset is fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
