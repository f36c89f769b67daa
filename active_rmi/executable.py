"""A simulator that is a program: it runs with no shell, in a fresh folder that holds its inputs."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Protocol

import numpy as np

from active_rmi import plugins
from active_rmi.config import Config
from active_rmi.config.decks import check_widths, place_of, placeholders, templates
from active_rmi.data.space import Params
from active_rmi.errors import ActiveRmiError, InputError
from active_rmi.io.deck import Deck

SCRIPT_SUFFIXES = (".py", ".sh", ".bash", ".lua", ".pl", ".jl", ".r", ".m", ".jar")
PROGRAM_MARKS = (b"#!", b"\x7fELF", b"\xcf\xfa\xed\xfe")  # a script, Linux, macOS


class Adapter(Protocol):
    """What is particular to one outside code. It is built from the config's `Output` and `options`."""

    reader: str  # the default one

    def inputs(self, params: Params) -> dict[str, str]:
        """Files to write beside the deck, by name. They carry every parameter and option."""

    def initial_state(self, params: Params) -> dict[str, np.ndarray] | None:
        """None if the adapter does not know the problem that these parameters describe."""


def load_adapter(config: Config) -> Adapter | None:
    settings = config.simulator
    if settings is None or settings.adapter is None:
        return None
    return plugins.load(settings.adapter, "adapters")(config.output, settings.options)


class Executable:
    def __init__(self, config: Config) -> None:
        assert config.simulator and config.simulator.command
        self._config, self._settings, self._words = config, config.simulator, config.simulator.command
        self._templates = templates(self._settings)
        self._adapter = load_adapter(config)
        self._places = [place_of(path) for path in (*self._settings.templates, *self._settings.files)]

    def inputs(self, params: Params, workdir: Path) -> dict[str, str]:
        """The text of each file that is written for a run, by its place in the run's folder."""
        values = self._values(params, workdir)
        written = {deck.name: deck.rendered(values) for deck in self._templates}
        if self._adapter and self._templates:
            beside = Path(self._templates[0].name).with_name
            written |= {str(beside(name)): text for name, text in self._adapter.inputs(params).items()}
        return written

    def command(self, params: Params, workdir: Path) -> list[str]:
        values = self._values(params, workdir)
        words = [str(self._program(word) or Deck("", word).rendered(values)) for word in self._words]
        return [f"./{words[0]}" if words[0] in self._places else words[0], *words[1:]]

    def programs(self) -> list[Path]:
        """The user's own programs and scripts that the command names."""
        return list(filter(None, map(self._program, self._words)))

    def programs_on_path(self) -> dict[str, Path]:
        """Those that the command gives by name alone. After a launcher, that may be any word."""
        path = self._settings.environment.get("PATH")
        words = [word for word in self._words if not ("/" in word or self._is_placed(word))]
        found = {word: shutil.which(word, path=path) for word in words if not self._program(word)}
        return {word: Path(file) for word, file in found.items() if file}

    def run(self, params: Params, workdir: Path) -> None:
        """Its output goes where this process's does."""
        check_widths(self._config, self._values(params, workdir))  # a user's point may be out of bounds
        for path in self._settings.files:
            source, target = self._settings.source(path), workdir / place_of(path)
            target.parent.mkdir(parents=True, exist_ok=True)
            (shutil.copytree if source.is_dir() else shutil.copy)(source, target)
        for place, text in self.inputs(params, workdir).items():
            (workdir / place).parent.mkdir(parents=True, exist_ok=True)
            (workdir / place).write_bytes(text.encode(errors="surrogateescape"))
        for path in self._settings.templates:
            shutil.copymode(self._settings.source(path), workdir / place_of(path))
        values, command = self._values(params, workdir), self.command(params, workdir)
        added = {name: Deck("", text).rendered(values) for name, text in self._settings.environment.items()}
        try:
            code = subprocess.call(command, cwd=workdir, env=os.environ | {"PWD": str(workdir)} | added)
        except OSError as error:
            raise ActiveRmiError(f"cannot start {command[0]}: {error.strerror}") from error
        if code:
            raise ActiveRmiError(f"{Path(command[0]).name} {describe_exit(code)}")

    def check(self) -> None:
        centre, settings = self._config.space.centre, self._settings
        for path in settings.files:
            if not settings.source(path).exists():
                raise InputError(f"simulator.files: there is no {settings.source(path)}.")
        generated = self._adapter.inputs(centre) if self._adapter else {}
        places = [*self._places, *generated]
        if twice := [place for place in places if places.count(place) > 1 or place == "."]:
            raise InputError(f"simulator: {twice[0]} would be written twice in a run's folder.")
        used = {placeholder.name for placeholder in placeholders(self._config)}
        unused = [name for name in self._config.parameters if name not in used]
        if unused and not any(name in deck.text for name in generated for deck in self._templates):
            loaded = "".join(f", or have the deck load {name}" for name in generated)
            raise InputError(
                f"The parameter {unused[0]} never reaches the simulator. Write {{{{ {unused[0]} }}}} "
                f"in the command or in one of simulator.templates{loaded}."
            )
        self.inputs(centre, Path())
        self._check_program(self.command(centre, Path())[0])

    def left_behind(self) -> list[str]:
        """Words of the command that name files beside the config, which a run's folder will not have."""
        return [
            word
            for word in self._words[1:]
            if not (Path(word).is_absolute() or self._program(word) or self._is_placed(word))
            and os.path.isfile(self._settings.source(word))  # noqa: PTH113  (False for a word too long)
        ]

    def _check_program(self, program: str) -> None:
        copied = {f"./{place_of(path)}": path for path in (*self._settings.templates, *self._settings.files)}
        sought = str(self._settings.source(copied[program])) if program in copied else program
        # A job's set-up lines, and the nodes that it runs on, may have programs that are not here.
        if self._config.execution.setup or (self._is_placed(program) and program not in copied):
            return
        if not shutil.which(sought, path=self._settings.environment.get("PATH")):
            found = "is not executable (chmod +x)" if os.path.isfile(sought) else "was not found"  # noqa: PTH113
            raise InputError(
                f"simulator.command: {sought} {found}. Give each word of the command separately, "
                "and the program by its path or by a name on PATH."
            )

    def _is_placed(self, word: str) -> bool:
        return any(Path(os.path.normpath(word)).is_relative_to(place) for place in self._places)

    def _program(self, word: str) -> Path | None:
        """Only programs and scripts are found beside the config: any other file there may be old output."""
        file = self._settings.source(word)
        if self._is_placed(word) or not os.path.isfile(file):  # noqa: PTH113
            return None
        if word == self._words[0] or file.suffix.lower() in SCRIPT_SUFFIXES:
            return file
        with file.open("rb") as content:
            return file if content.read(4).startswith(PROGRAM_MARKS) else None

    def _values(self, params: Params, workdir: Path) -> dict[str, object]:
        needs = self._config.execution
        built_in = {
            "workdir": str(workdir),
            "cores": needs.cores,
            "gpus": needs.gpus,
            "python": sys.executable,
        }
        return {**built_in, **self._settings.options, **params}


def describe_exit(code: int) -> str:
    if code >= 0:
        return f"exited with status {code}"
    # A scheduler signals every process of a job. If ours is on its way, the run is not to blame.
    time.sleep(0.5 if -code in (signal.SIGTERM, signal.SIGKILL) else 0)
    name = signal.Signals(-code).name if -code in set(signal.Signals) else f"signal {-code}"
    return f"killed by {name} ({signal.strsignal(-code)})"
