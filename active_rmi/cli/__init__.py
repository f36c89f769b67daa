"""The command line: a thin layer over the workflows. Each command imports what it needs when it runs."""

import io
import signal
import sys

import typer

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

app = typer.Typer(
    help="Learn a full-field surrogate of an expensive simulation from few runs.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    loop.loop,
    status.status,
    simulate.simulate,
    predict.predict,
    evaluate.evaluate,
    pages.report,
    pages.view,
    quantities.quantities,
    optimize.optimize,
    propagate.propagate,
    invert.invert,
    sensitivity.sensitivity,
    compare.compare,
    setup.init,
    setup.check,
    exchange.import_,
    exchange.export,
    exchange.export_model,
    exchange.suggest,
    upkeep.stop,
    upkeep.reread,
    upkeep.cancel,
    upkeep.node,
):
    app.command(command.__name__.removesuffix("_").replace("_", "-"))(command)


def main() -> None:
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
