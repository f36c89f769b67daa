"""The command line: a thin layer over the workflows. Each command imports what it needs when it runs."""

import atexit
import gc
import io
import signal
import sys
from collections.abc import Callable
from functools import partial
from itertools import chain
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from active_rmi.cli import (
    compare,
    evaluate,
    exchange,
    invert,
    loop,
    optimize,
    pages,
    predict,
    propagate,
    quantities,
    sensitivity,
    setup,
    simulate,
    status,
    upkeep,
)
from active_rmi.errors import ActiveRmiError, InputError

COMMANDS: dict[str, tuple[Callable[..., None], ...]] = {
    "Set up a simulator": (setup.init, setup.check, simulate.simulate),
    "Learn it": (loop.loop, status.status, upkeep.stop),
    "Bring runs that you make yourself": (exchange.import_, exchange.suggest),
    "Predict, and judge the model": (predict.predict, evaluate.evaluate, pages.report, pages.view),
    "Answer questions": (
        quantities.quantities,
        sensitivity.sensitivity,
        optimize.optimize,
        propagate.propagate,
        invert.invert,
    ),
    "Take the results away": (exchange.export, exchange.export_model),
    "Tune and maintain": (compare.compare, upkeep.reread, upkeep.cancel, upkeep.node),
}
# Collecting garbage is much of importing torch. Only commands that fit at most once can put it off.
GARBAGE_THRESHOLD, OF_ONE_FIT = 200_000, ("predict", "quantities", "sensitivity", "export-model")


def _name(command: Callable[..., None]) -> str:
    return command.__name__.removesuffix("_").replace("_", "-")


class _Grouped(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for heading, commands in COMMANDS.items():
            with formatter.section(heading):
                formatter.write_dl(
                    [(n.ljust(width), self.commands[n].get_short_help_str(100)) for n in map(_name, commands)]
                )


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print("active-rmi", version("active-rmi"))
        raise typer.Exit


app = typer.Typer(
    cls=_Grouped,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in chain(*COMMANDS.values()):
    app.command(_name(command))(command)


@app.callback()
def _options(
    context: typer.Context,
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Learn a full-field surrogate of an expensive simulation from few runs."""
    if context.invoked_subcommand in OF_ONE_FIT:
        context.call_on_close(partial(gc.set_threshold, *gc.get_threshold()))
        gc.set_threshold(GARBAGE_THRESHOLD)


def main() -> None:
    atexit.register(gc.freeze)  # or the interpreter takes torch apart object by object as it ends
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))  # so that clean-up runs
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for names that the locale cannot spell
    try:
        app(prog_name="active-rmi")
    except (ActiveRmiError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except UnicodeEncodeError as error:
        print(
            f"Error: {error.object!r} cannot be written under this locale. Set PYTHONUTF8=1.", file=sys.stderr
        )
        sys.exit(2)
