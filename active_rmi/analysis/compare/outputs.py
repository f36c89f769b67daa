"""A comparison as a table, JSON, CSV and learning curves."""

import csv
from dataclasses import asdict
from pathlib import Path

from active_rmi.analysis.compare.statistics import MEASURES, Comparison, Curve, Interval
from active_rmi.io.atomic import publishing, write_json
from active_rmi.io.text import columns

FILES = {
    "table": "comparison.txt",
    "json": "comparison.json",
    "csv": "comparison.csv",
    "plot": "learning-curves.png",
}


def write_outputs(comparison: Comparison, folder: Path) -> None:
    (folder / FILES["table"]).write_text(table(comparison) + "\n", encoding="utf-8")
    write_json(folder / FILES["json"], asdict(comparison))
    with publishing(folder / FILES["csv"]) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(_rows(comparison))
    plot(comparison, folder / FILES["plot"])


def table(comparison: Comparison) -> str:
    how = "replayed over a pool" if comparison.replayed else "simulated"
    lines = [
        f"{comparison.seeds} paired seeds, {how}, scored on {comparison.held_out} held-out runs. "
        "Brackets are 95% intervals."
    ]
    for measure in MEASURES:
        rows = [
            [
                "",
                f"{measure.capitalize()} error at {comparison.budgets[-1]}",
                "Ratio",
                f"Against {comparison.baseline}",
            ]
        ]
        for name, curves in comparison.entries.items():
            curve = curves[measure]
            against = (
                ["", "(baseline)"]
                if name == comparison.baseline
                else [_shown(curve.ratio[-1], ".2f"), _verdict(curve)]
            )
            rows.append([name, _shown(curve.error[-1], ".3g"), *against])
        lines.append(columns(rows))
    return "\n\n".join(lines)


def plot(comparison: Comparison, target: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 7), layout="constrained")
    grid = figure.subplots(2, len(MEASURES), sharex=True, height_ratios=[3, 2])
    for measure, (errors, ratios) in zip(MEASURES, grid.T, strict=True):
        for index, (name, curves) in enumerate(comparison.entries.items()):
            colour = "black" if name == comparison.baseline else f"C{index}"
            for axes, values in ((errors, curves[measure].error), (ratios, curves[measure].ratio)):
                axes.plot(
                    comparison.budgets,
                    [v.value for v in values],
                    ".-",
                    color=colour,
                    label=name.replace("$", r"\$"),
                )
                if comparison.seeds > 1:
                    ends = zip(*((v.low, v.high) for v in values), strict=True)
                    axes.fill_between(comparison.budgets, *ends, color=colour, alpha=0.1, linewidth=0)
        errors.set(yscale="log", ylabel=f"{measure} error, as a share of the range")
        ratios.set(xscale="log", xlabel="simulations", ylabel="ratio to the baseline")
        ratios.set_xticks(comparison.budgets, comparison.budgets)
        ratios.set_xticks([], minor=True)
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
    figure.suptitle(f"Geometric means over {comparison.seeds} seeds, with 95% confidence bands")
    figure.savefig(target, dpi=90)


def _rows(comparison: Comparison) -> list[list[object]]:
    rows: list[list[object]] = [["name", "seed", "runs", "mean_error", "worst_error"]]
    for name, curves in comparison.entries.items():
        text = f"'{name}" if name[0] in "=+-@" else name  # or a spreadsheet would run it
        for seed, errors in enumerate(zip(*(curves[measure].by_seed for measure in MEASURES), strict=True)):
            rows += [[text, seed, *values] for values in zip(comparison.budgets, *errors, strict=True)]
    return rows


def _shown(interval: Interval, style: str) -> str:
    ends = "" if interval.low is None else f" [{interval.low:{style}}, {interval.high:{style}}]"
    return f"{interval.value:{style}}{ends}"


def _verdict(curve: Curve) -> str:
    if curve.verdict == "no difference":
        return curve.verdict
    return f"{curve.verdict}: {_shown(curve.runs_saved, '.1f')} runs saved"
