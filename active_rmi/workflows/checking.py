"""Finds what is wrong with a config and its plug-ins before any budget is spent."""

import difflib
import math
import shlex
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from active_rmi import plugins
from active_rmi.config import Config, ConfigSource, load_config, override
from active_rmi.config.schema import table_name
from active_rmi.data.arrays import read_initial_state
from active_rmi.data.fields import Fields
from active_rmi.data.parameter import Parameter
from active_rmi.data.space import Params
from active_rmi.errors import InputError, OutputError
from active_rmi.executable import Executable
from active_rmi.executors.batch import BatchExecutor
from active_rmi.executors.slot import Slot
from active_rmi.simulation import (
    check_initial_state,
    check_simulator,
    has_reader,
    load_initial_state,
    load_reader,
)
from active_rmi.store import Attempt
from active_rmi.workflows.placement import open_executor
from active_rmi.workflows.simulate import kept_fields, trial

INITIAL_MISMATCH = 0.05  # of the field's range, on average: more than a difference in smoothing


@dataclass(frozen=True)
class CheckedRun:
    fields: Fields
    seconds: float  # with no time in a queue
    result_bytes: int
    raw_bytes: int  # of what the simulator left in its folder

    def campaign_seconds(self, budget: int, slots: int) -> float:
        return math.ceil(budget / slots) * self.seconds

    def campaign_bytes(self, budget: int) -> int:
        return budget * (self.result_bytes + self.raw_bytes)


@dataclass
class Checked:
    config: Config
    point: Params  # the centre of the space
    shown: dict[str, str] = field(default_factory=dict)  # the decks, command and job script there, by name
    warnings: list[str] = field(default_factory=list)
    trial: CheckedRun | None = None


def check(config: ConfigSource, *, run: bool = False, executor: str | None = None) -> Checked:
    """Raise InputError for a mistake in the set-up.

    Args:
        config: A preset's name, a TOML file or a dict.
        run: Try one simulation too, which must succeed.
        executor: Where that runs.
    """
    settings = override(load_config(config), execution={"executor": executor})
    checked = Checked(settings, settings.space.centre)
    check_learner(settings)
    plugins.check(settings.execution.executor, "executors")
    if not (run or (settings.simulator and settings.simulator.can_run)):
        check_initial_state(settings)
        if has_reader(settings):
            load_reader(settings)
        checked.warnings.append("There is no simulator, so this config serves `import` and `suggest` alone.")
        return checked
    check_simulator(settings)
    first = Attempt(Path("results", settings.name, "runs/0000/attempt-1").resolve())
    _show_inputs(checked, first)
    with ExitStack() as stack:
        # Ray and the local executor run a simulation alike, so only others are worth starting.
        local = settings.execution.executor in ("ray", "local")
        remote = None if local else stack.enter_context(open_executor(settings.execution))
        if isinstance(remote, BatchExecutor):
            _show_job(checked, remote, first)
        if run and remote:  # in the current folder, since other machines do not see this one's /tmp
            tried = trial(settings, checked.point, lambda a: remote.submit(a).result(), Path.cwd())
        elif run:
            tried = trial(
                settings, checked.point, stack.enter_context(closing(Slot(settings.execution.cores))).run
            )
        if run:
            checked.trial = _measured(settings, *stack.enter_context(tried))
            _review(checked, checked.trial.fields)
    return checked


def check_learner(config: Config) -> None:
    plugins.check(config.learner.strategy, "strategies")
    _check_surrogate(config)
    for indicator in config.physics.indicators:
        plugins.check(indicator, "indicators")


def _check_surrogate(config: Config) -> None:
    learner, installed = config.learner, plugins.registered("surrogates")
    known = [*installed, *map(table_name, learner.surrogates)]
    for table in learner.options.keys() - set(known):  # one of the user's own may only be out of use
        if meant := difflib.get_close_matches(table, known, cutoff=0.7):
            raise InputError(f"learner.{table}: unknown table. Is it meant for {meant[0]}?")
    if learner.surrogate in installed and not learner.options:
        return  # which spares importing torch
    from active_rmi.learner.context import TrainingContext
    from active_rmi.learner.surrogates import build

    context = TrainingContext(learner.options)
    for table in learner.options.keys() & installed.keys():
        build(table, context)
    workers, execution = build(learner.surrogate, context).workers, config.execution
    if workers > 1 and (execution.learner or execution.executor) != "ray":
        raise InputError('The surrogate\'s workers are Ray actors, so set execution.learner = "ray".')


def _show_inputs(checked: Checked, attempt: Attempt) -> None:
    config = checked.config
    checked.warnings += [
        f"{name} is rounded to the format {parameter.format}, and the rounded values are what is learned."
        for name, parameter in config.parameters.items()
        if isinstance(parameter, Parameter) and parameter.format
    ]
    if not (config.simulator and config.simulator.command):
        return
    executable = Executable(config)
    checked.shown |= executable.inputs(checked.point, attempt.workdir)
    checked.shown["the command"] = shlex.join(executable.command(checked.point, attempt.workdir))
    checked.warnings += [
        f"The command names {word}, which a run's folder will not have. If it is input, list it in "
        "simulator.files or simulator.templates."
        for word in executable.left_behind()
    ]
    if config.simulator.timeout is None:
        checked.warnings.append("With no simulator.timeout, a run that hangs keeps its slot.")


def _show_job(checked: Checked, executor: BatchExecutor, attempt: Attempt) -> None:
    assert checked.config.simulator is not None
    script = executor.script(attempt, checked.config.simulator.timeout)
    checked.shown |= {
        "job.sh": script,
        "the submission": shlex.join(executor.scheduler.submission("NAME", attempt)),
    }
    if doubt := executor.try_out(script):
        checked.warnings.append(f"The queue takes no job just now: {doubt}")


def _measured(config: Config, attempt: Attempt, result: Path) -> CheckedRun:
    assert attempt.started is not None
    raw = sum(file.lstat().st_size for file in attempt.folder.rglob("*") if not file.is_dir())
    return CheckedRun(
        kept_fields(config, result), result.stat().st_mtime - attempt.started, result.stat().st_size, raw
    )


def _review(checked: Checked, fields: Fields) -> None:
    names = fields.layout.names
    if absent := [name for name in checked.config.physics.roles.values() if name not in names]:
        raise InputError(f"physics.roles names {absent[0]}, but the fields are {', '.join(names)}.")
    ranges = dict(
        zip(names, np.fmax.reduce(fields.flat, (0, 2)) - np.fmin.reduce(fields.flat, (0, 2)), strict=True)
    )
    if fields.flat[:, 0].size > 1:
        checked.warnings += [
            f"{name} is the same everywhere, at all times." for name in names if not ranges[name]
        ]
    if not (initial_state := load_initial_state(checked.config)):
        return
    try:
        state = read_initial_state(initial_state(checked.point), [fields.layout.domain])
        state = state.resampled(replace(state.layout, domain=fields.layout.domain))
    except OutputError as error:
        raise InputError(f"simulator.initial_state does not fit the campaign's grid: {error}.") from error
    for name, values in zip(state.layout.names, state.flat[0], strict=True):
        first = fields.flat[0, names.index(name)] if name in names else values
        if np.nanmean(np.abs(values - first)) > INITIAL_MISMATCH * ranges.get(name, 0):
            checked.warnings.append(
                f"The initial state's {name} is unlike the first frame. Check units and axes."
            )
