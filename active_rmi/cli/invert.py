import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from active_rmi.cli.interruption import interruptible
from active_rmi.cli.options import (
    ExecutorName,
    Json,
    NewFolder,
    Workers,
    check_output_file,
    parse_assignments,
    printable,
)
from active_rmi.cli.questions import QuantityConfig, numbers_by_name, point, table, with_range
from active_rmi.errors import InputError

if TYPE_CHECKING:
    from active_rmi.analysis.invert.summary import Explanation, Inversion

SHOWN = 4


def invert(
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="FILE... NAME=VALUE...", help="Frames and traces, and any parameters that are known."
        ),
    ] = None,
    folder: NewFolder = None,
    config: QuantityConfig = None,
    quantities: Annotated[
        list[str] | None,
        typer.Option(
            "--quantity", "-q", metavar="NAME=VALUE", help="A measured quantity. It may be repeated."
        ),
    ] = None,
    fields: Annotated[
        list[str] | None,
        typer.Option("--field", metavar="NAME", help="A field to use. Repeat it for more. [default: all]"),
    ] = None,
    frames: Annotated[
        list[int] | None,
        typer.Option(
            "--frame", help="Use one of a file's frames, from 0; -1 is the last. Or one for each file."
        ),
    ] = None,
    mask: Annotated[
        Path | None, typer.Option(help="A file that is 1 or true where a cell is hidden.")
    ] = None,
    times: Annotated[
        list[str] | None,
        typer.Option(
            "--time", metavar="T", help="The frame's time, if it is known. Or one for each file, or -."
        ),
    ] = None,
    noise: Annotated[
        list[str] | None,
        typer.Option(metavar="[NAME=]STD", help="The noise's standard deviation. [default: estimated]"),
    ] = None,
    discrepancy: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[NAME=]STD",
            help="How far the simulator may lie from the experiment. [default: estimated]",
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="NAME.nc", help="Write the samples, NAME-corner.png and NAME-fit.png."
        ),
    ] = None,
    budget: Annotated[
        int | None,
        typer.Option(help="Simulate where the posterior is, until the campaign has this many runs."),
    ] = None,
    workers: Workers = None,
    executor: ExecutorName = None,
    as_json: Json = False,
) -> None:
    """Calibrate: find the parameters that explain measured frames, traces and quantities."""
    from active_rmi.analysis.invert import invert
    from active_rmi.cli.progress import counter_and_loop_display
    from active_rmi.viz.studies.calibration import check_name, write_posterior
    from active_rmi.workflows.campaign import Campaign

    files = [word for word in words or [] if "=" not in word or Path(word).is_file()]
    if output:
        check_output_file(output)
        check_name(output)
        if any(output.exists() and Path(file).exists() and output.samefile(file) for file in files):
            raise InputError(f"{output} is a measurement. Give -o another name.")
    campaign = Campaign(folder, config)
    with interruptible(), counter_and_loop_display() as (report, progress):
        result = invert(
            campaign,
            files,
            quantities=dict(numbers_by_name(quantities, "--quantity").items()),
            fields=fields or (),
            frame=frames[0] if frames and len(frames) == 1 else frames or None,
            mask=mask,
            known=parse_assignments([word for word in words or [] if word not in files]),
            time=_times(times) if times else None,
            noise=_levels(noise or [], "--noise"),
            discrepancy=_levels(discrepancy or [], "--discrepancy"),
            budget=budget,
            workers=workers,
            executor=executor,
            report=report,
            progress=progress,
        )
    written = write_posterior(output, result, units=campaign.config.units) if output else []
    print(json.dumps(asdict(result), indent=1) if as_json else _describe(result, campaign.config.units))
    if written and not as_json:
        print(f"\nWrote {', '.join(map(str, written))}.")


def _times(words: list[str]) -> list[float | None]:
    try:
        return [None if word == "-" else float(word) for word in words]
    except ValueError as error:
        raise InputError(f"--time takes a number, or - for none, not {' '.join(words)!r}.") from error


def _levels(words: list[str], option: str) -> float | dict[str, float]:
    if len(words) == 1 and "=" not in words[0]:
        return numbers_by_name([f"all={words[0]}"], option)["all"]
    return numbers_by_name(words, option)


def _describe(result: "Inversion", units: dict[str, str]) -> str:
    best, *rivals = result.answers
    sizes = result.noise, result.model_error, result.discrepancy, best.residual, best.allowed
    misfits = table(
        [["", "Noise", "Model's error", "Discrepancy", "Residual", "Most that is explained"]]
        + [[name, *(f"{size[name]:.3g}" for size in sizes)] for name in result.noise]
    )
    verdict = f"{len(result.answers)} answers explain" if rivals else "One answer explains"
    verdict += f" the {result.cells:,} observed values."
    if not result.explained:
        verdict = (
            "Nothing in this campaign explains the observation within its noise and the model's error. The "
            f"closest is {point(best.params)}.\nCheck its units, orientation and noise, and the campaign's "
            "bounds. If they are right, the simulator\nlacks some physics, and the ranges below allow for "
            "that discrepancy as far as the residual shows it."
        )
    titles = ["Best", *(f"Rival {number}" for number in range(1, SHOWN))]
    tables = [
        _answer(title + f" ({answer.probability:.0%})" * bool(rivals), answer, result, units)
        for title, answer in zip(titles, result.answers, strict=False)
    ]
    notes = [
        f"{name}: {', '.join(f'{choice} {chance:.0%}' for choice, chance in own.items())}"
        for name, own in result.chances.items()
    ]
    notes += [f"The data do not constrain {', '.join(result.unconstrained)}."] * bool(result.unconstrained)
    notes += [f"--json has the other {len(result.answers) - SHOWN} answers."] * (len(result.answers) > SHOWN)
    notes += [f"The sampler has converged: R-hat is {result.r_hat:.2f}."] * result.converged
    return "\n\n".join([verdict, *tables, misfits, "\n".join(map(printable, [*notes, *result.warnings]))])


def _answer(title: str, answer: "Explanation", result: "Inversion", units: dict[str, str]) -> str:
    def cells(value: Any, ends: tuple) -> tuple[str, str]:
        return (value, "") if isinstance(value, str) else with_range(value, *ends)

    rows = [[title, "Value", "90% range", ""]]
    rows += [[name, *cells(v, answer.ranges[name]), units.get(name, "")] for name, v in answer.params.items()]
    for index in result.posterior.problem.untimed:
        name = "time" if len(answer.times) == 1 else f"time {index + 1}"
        rows.append([name, *cells(answer.times[index], answer.time_ranges[index]), units.get("t", "")])
    return "\n".join([table(rows), *map(printable, answer.warnings)])
