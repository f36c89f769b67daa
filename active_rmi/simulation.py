"""The simulator and reader protocols, and those that a config describes."""

import inspect
import os
import re
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, Protocol, cast

import numpy as np
from pydantic import ValidationError

from active_rmi import plugins
from active_rmi.config import Config, SimulatorSettings
from active_rmi.config.decks import placeholders, templates
from active_rmi.config.loading import explain
from active_rmi.config.notebook import CELL
from active_rmi.data.arrays import finite_array
from active_rmi.data.fields import InitialState
from active_rmi.data.space import Params
from active_rmi.errors import InputError, OutputError
from active_rmi.executable import Executable, load_adapter
from active_rmi.io.sources import Checksums, digest, essence, imports, local_modules, plugin_modules

ABSOLUTE_PATH = re.compile(r"""(?<=")/[^"\n]+|(?<=')/[^'\n]+|(?<![\w./}])/[^\s"',;()]+""")


class Simulator(Protocol):
    def __call__(self, params: Params, workdir: Path) -> Mapping[str, np.ndarray]:
        """Run once in the empty folder `workdir`. See docs/simulators.md for the arrays to return."""


class Reader(Protocol):
    def __call__(self, workdir: Path) -> Mapping[str, np.ndarray]:
        """Return what a simulator would, from the files that a program left. Change none of them."""


def load_simulator(config: Config) -> Simulator:
    settings = _settings(config)
    if settings.function:
        return _bound(settings, "function", settings.function, settings.options, "params", "workdir")
    executable, reader = Executable(config), load_reader(config)

    def simulate(params: Params, workdir: Path) -> Mapping[str, np.ndarray]:
        executable.run(params, workdir)
        return reader(workdir)

    return simulate


def has_reader(config: Config) -> bool:
    return bool(config.simulator and (config.simulator.reader or config.simulator.adapter))


def load_reader(config: Config) -> Reader:
    """A reader is also given `output`, and any of the simulator's options, that it has a keyword for."""
    settings, spec = config.simulator or SimulatorSettings(), _reader_spec(config)
    offered = _wanted(settings, "reader", spec, {"output": config.output, **settings.options})
    return _bound(settings, "reader", spec, offered | settings.reader_options, "workdir")


def load_initial_state(config: Config) -> InitialState | None:
    settings = config.simulator
    if settings and (spec := settings.initial_state):
        options = (
            _wanted(settings, "initial_state", spec, settings.options)
            if settings.command
            else settings.options
        )
        return _bound(settings, "initial_state", spec, options, "params")
    adapter = load_adapter(config)
    if adapter and adapter.initial_state(config.space.centre) is not None:
        return cast(InitialState, adapter.initial_state)
    return None


def check_simulator(config: Config) -> None:
    """Find what can be found wrong without spending a simulation."""
    settings = _settings(config)
    load_simulator(config)
    if settings.command:
        Executable(config).check()
        _check_options_are_used(config, settings)
    check_initial_state(config)


def check_initial_state(config: Config) -> None:
    initial_state, centre = load_initial_state(config), config.space.centre
    if initial_state is None:
        return
    try:
        state = initial_state(centre)
        if not isinstance(state, Mapping) or not state:
            raise OutputError("it must return a dict of arrays")
        for name, values in state.items():
            finite_array(name, np.ma.filled(values, 0))
    except ValidationError as error:
        raise InputError(f"Please mend the config:\n{explain(error, 'simulator.options')}") from error
    except Exception as error:
        raise InputError(f"simulator.initial_state failed at {centre}: {error!r}") from error


def simulator_sources(config: Config, checksums: Checksums | None = None) -> dict[str, str]:
    """The user's files that decide a run's result, by name. Readers are not among them."""
    settings = config.simulator or SimulatorSettings()
    if not settings.command:
        file = plugins.source_file(settings.function or "")
        return {file.name: essence(file)} if file else {}
    ours = [spec.rpartition(":")[2] for spec in (settings.reader, settings.initial_state) if spec]
    programs = [file for file in Executable(config).programs() if not plugins.is_installed(file)]
    return {file.name: essence(file, ours, checksums) for file in programs} | {
        path: essence(settings.source(path), (), checksums) for path in (*settings.templates, *settings.files)
    }


def sources_read_at_start(config: Config) -> list[str]:
    """Those of `simulator_sources` of which a run has its own copy, so that a later edit cannot reach it."""
    settings = config.simulator or SimulatorSettings()
    file = plugins.source_file(settings.function or "")
    return [file.name] if file else [*settings.templates, *settings.files]


def simulator_code(config: Config) -> dict[str, Path]:
    """The user's code that a run reaches beyond `simulator_sources`: local modules, and programs on PATH."""
    settings = config.simulator or SimulatorSettings()
    if not settings.command:
        return {f"module {name}": file for name, file in plugin_modules(settings.function or "").items()}
    executable, reader = Executable(config), [(settings.reader or "").rpartition(":")[2]]
    on_path = {n: file for n, file in executable.programs_on_path().items() if not plugins.is_installed(file)}
    scripts = [file for file in (*executable.programs(), *on_path.values()) if not plugins.is_installed(file)]
    names = [name for file in scripts for name in imports(file, reader)]
    names += [f"{word}.__main__" for flag, word in pairwise(settings.command) if flag == "-m"]
    folders = [file.resolve().parent for file in scripts]
    folders += [Path(entry) for entry in settings.environment.get("PYTHONPATH", "").split(":") if entry]
    modules = {f"module {name}": file for name, file in local_modules(names, folders, reader).items()}
    return modules | {f"program {name}": file for name, file in on_path.items()}


def named_files(config: Config) -> dict[str, Path]:
    """Files whose full paths stand in the options, command, environment or decks: inputs, or else logs."""
    settings = config.simulator or SimulatorSettings()
    words = list(_strings([settings.options, settings.command, settings.environment]))
    texts = [*words, *(deck.text for deck in templates(settings))]
    paths = {*words, *(path for text in texts for path in ABSOLUTE_PATH.findall(text))}
    files = {path: settings.source(path) for path in paths if path.startswith(("/", "~"))}
    programs = Executable(config).programs() if settings.command else []
    return {
        f"file {path}": file
        for path, file in files.items()
        if os.path.isfile(file)  # noqa: PTH113  (False for a word too long)
        and os.access(file, os.R_OK)
        and not (file in programs or plugins.is_installed(file))
    }


def dependency_essences(config: Config, files: Mapping[str, Path], checksums: Checksums) -> dict[str, str]:
    """A reader is left out of any module that it shares with the simulator."""
    where, _, reader = ((config.simulator and config.simulator.reader) or "").rpartition(":")
    module = re.split(r"[./]", where.removesuffix(".py"))[-1]
    texts = {name: essence(file, [reader] * (file.stem == module), checksums) for name, file in files.items()}
    # A path in the settings may lead to a licence key, which is not to be copied into the campaign.
    private = [
        name for name, file in files.items() if name.startswith("file ") and not file.stat().st_mode & 0o044
    ]
    return texts | {name: digest(texts[name]) for name in private}


def simulator_version(config: Config, sources: Mapping[str, str]) -> str:
    """Changes whenever a program would write other output at the same point."""
    deciding = {"command", "options", "environment", "adapter"}
    return digest([config.simulator and config.simulator.model_dump(include=deciding), sources])


def run_version(config: Config, sources: Mapping[str, str], dependencies: Mapping[str, str]) -> str:
    """What each run records of the simulator that made it."""
    return digest([simulator_version(config, sources), dependencies])


def reader_version(config: Config) -> str:
    """Changes whenever the same output could be read differently."""
    settings, spec = config.simulator or SimulatorSettings(), _reader_spec(config)
    file = plugins.source_file(spec)
    unused = {"z", "layers"} if config.output.z is None else set()  # so that a plane run's version stands
    grid = config.output.model_dump(exclude={"units", *unused})
    return digest([plugins.short_name(spec), file and essence(file), settings.reader_options, grid])


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _strings(member)


def _settings(config: Config) -> SimulatorSettings:
    if config.simulator is None or not config.simulator.can_run:
        raise InputError(
            'The config has no simulator. Give [simulator] a function = "model.py:simulate" or a command, '
            "or run the points yourself with `suggest` and `import`."
        )
    return config.simulator


def _reader_spec(config: Config) -> str:
    if config.simulator and config.simulator.reader:
        return config.simulator.reader
    if adapter := load_adapter(config):
        return adapter.reader
    raise InputError(
        'The config has no reader for the output. Give [simulator] a reader = "model.py:read", '
        f"or one of {', '.join(sorted(plugins.registered('readers')))}."
    )


def _check_options_are_used(config: Config, settings: SimulatorSettings) -> None:
    used = {placeholder.name for placeholder in placeholders(config)}
    for key, spec in (("reader", settings.reader), ("initial_state", settings.initial_state)):
        used |= _wanted(settings, key, spec, settings.options).keys() if spec else set()
    if not settings.adapter and (unused := [name for name in settings.options if name not in used]):
        raise InputError(f"simulator.options.{unused[0]} is used by no placeholder, reader or initial_state.")


def _loaded(settings: SimulatorSettings, key: str, spec: str) -> Any:
    try:
        if spec.startswith(f"{CELL}:"):
            return plugins.load_code(settings.code or "", spec.rpartition(":")[2])
        return plugins.load(spec, "readers" if key == "reader" else "simulators")
    except InputError as error:
        raise InputError(f"simulator.{key}: {error}") from error


def _wanted(settings: SimulatorSettings, key: str, spec: str, options: Mapping[str, Any]) -> dict[str, Any]:
    keywords = list(inspect.signature(_loaded(settings, key, spec)).parameters.values())[1:]
    takes_any = key != "reader" and any(keyword.kind is keyword.VAR_KEYWORD for keyword in keywords)
    return {name: v for name, v in options.items() if takes_any or name in [k.name for k in keywords]}


def _bound(
    settings: SimulatorSettings, key: str, spec: str, options: Mapping[str, Any], *arguments: str
) -> Any:
    function = _loaded(settings, key, spec)
    try:
        inspect.signature(function).bind(*arguments, **options)
    except TypeError as error:
        call = ", ".join([*arguments, *(f"{option}=..." for option in options)])
        raise InputError(
            f"simulator.{key}: {plugins.short_name(spec)} cannot be called with ({call}): {error}."
        ) from error
    return partial(function, **options)
