"""Checks that every node of a cluster sees the campaign, the user's files and this same program."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from active_rmi import plugins
from active_rmi.config import Config, SimulatorSettings
from active_rmi.errors import ActiveRmiError, InputError
from active_rmi.executable import Executable
from active_rmi.executors.ray.executor import RayExecutor
from active_rmi.io.sources import digest, essence
from active_rmi.simulation import load_initial_state, load_simulator

PACKAGE = Path(__file__).parents[2]


def check_shared(executor: RayExecutor, config: Config, campaign: Path) -> None:
    nearest = next(folder for folder in (campaign, *campaign.parents) if folder.is_dir())
    if not os.access(nearest, os.W_OK):
        raise InputError(f"Cannot write in {nearest}. Choose another --dir.")
    digests = {file: digest(essence(file)) for file in _users_files(config)}
    with tempfile.TemporaryDirectory(prefix=".probe-", dir=nearest) as probe:
        found = executor.on_every_node(_inspect, config, Path(probe), digests, _own_code())
    if faults := [f"  {node}: {fault}" for node, fault in found.items() if fault]:
        raise InputError(
            "Every node must see the campaign's folder, your files and the Python environment at the same "
            "paths as this machine. Put them on a shared file system.\n" + "\n".join(faults[:10])
        )


def _inspect(config: Config, probe: Path, digests: Mapping[Path, str], own_code: str) -> str | None:
    """What is amiss on the node where this runs."""
    if _own_code() != own_code:
        return f"its active-rmi, in {PACKAGE}, is another version"
    try:
        tempfile.TemporaryFile(dir=probe).close()
    except OSError as error:
        return f"it cannot write in this machine's {probe.parent} ({error.strerror})"
    try:
        if unlike := [file for file, expected in digests.items() if digest(essence(file)) != expected]:
            return f"its {unlike[0]} is not the same file"
        load_simulator(config)  # importing them finds what they need of their neighbours
        load_initial_state(config)
        for spec, kind in _learner_plugins(config):
            plugins.check(spec, kind)
    except (ActiveRmiError, OSError) as error:
        return str(error)
    return None


def _learner_plugins(config: Config) -> Iterator[tuple[str, plugins.Kind]]:
    yield config.learner.strategy, "strategies"
    yield config.learner.surrogate, "surrogates"
    for indicator in config.physics.indicators:
        yield indicator, "indicators"
    for constraint in config.constraints.values():
        if constraint.function and not constraint.code:
            yield constraint.function, "constraints"


def _users_files(config: Config) -> list[Path]:
    settings = config.simulator or SimulatorSettings()
    specs = [settings.function, settings.initial_state, settings.reader, settings.adapter]
    specs += [spec for spec, _ in _learner_plugins(config)]
    code = [file for spec in specs if spec and (file := plugins.source_file(spec))]
    programs = Executable(config).programs() if settings.command else []
    return [*code, *programs, *map(settings.source, (*settings.templates, *settings.files))]


def _own_code() -> str:
    return digest([file.read_text(encoding="utf-8") for file in sorted(PACKAGE.glob("[a-z]*/*.py"))])
