"""Gathers a campaign's findings and figures, and fills in the page."""

import base64
import io
import shlex
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from matplotlib.figure import Figure

from active_rmi.data.progress import Report, silent
from active_rmi.data.run import Run, point_key
from active_rmi.errors import InputError
from active_rmi.io.atomic import publishing
from active_rmi.store import Store
from active_rmi.viz.forms import extents
from active_rmi.viz.pictures.panels import drawing
from active_rmi.viz.pictures.style import describe_point, label, parameter_digits, percent, with_components
from active_rmi.viz.report import charts, quantities
from active_rmi.viz.report.comparison import MOST_FIELDS, comparison
from active_rmi.viz.report.curve import FEWEST_TO_REFIT
from active_rmi.viz.report.disclosure import Disclosure, versions
from active_rmi.viz.report.error_map import error_map
from active_rmi.viz.report.findings import EARNED, ROUGH, Findings, find
from active_rmi.viz.report.validation import ScoredRun, exhibit
from active_rmi.workflows.campaign import Campaign

IMAGE_DPI = 130
CSS_PIXELS_PER_INCH = 100


@dataclass(frozen=True)
class Image:
    address: str
    width: int


def write_report(
    campaign: Campaign | Path | str,
    target: Path | str = "report.html",
    *,
    held_out: Path | str | None = None,
    refit: bool = False,
    progress: Report = silent,
) -> str:
    """Write the report, and return the first sentence of its verdict. The campaign is only read.

    Args:
        campaign: A campaign, or its folder.
        target: The .html file to write.
        held_out: A folder of runs to test the model on. By default those that `evaluate` has stored, or
            else the campaign's own, left out.
        refit: Measure the learning curve afresh, on subsets of the runs.
        progress: Is called with the name of each slow step, how much of it is done, and how much there is.
    """
    campaign = campaign if isinstance(campaign, Campaign) else Campaign.open(campaign)
    file, store = Path(target).expanduser(), Store(campaign.folder)
    folder = None if held_out is None else Path(held_out).expanduser()
    _check(file, folder)
    config, disclosure = store.config, Disclosure(store.config)
    findings, trouble = None, ""
    try:
        model = campaign.model()
    except InputError as error:
        from active_rmi.learner.learner import NoModelError  # torch must first be loaded by the learner

        if not isinstance(error, NoModelError):
            raise
        trouble = disclosure.scrubbed(str(error))
    else:
        findings = find(store, model, folder, refit, progress)
    status = campaign.status()  # after the model, so that it lists every run that the model has
    failures = defaultdict(list)
    for run in status.runs:
        if run.reason:
            failures[disclosure.scrubbed(run.reason)].append(run)
    with drawing():
        figures = _figures(findings, status.runs, store) if findings else {}
        if findings:
            measured, unmeasured = quantities.find_all(campaign.config, findings.model, progress)
            figures |= {
                "quantities": measured,
                "quantity_chart": _embedded(quantities.chart(measured)),
                "unmeasured": {name: disclosure.scrubbed(reason) for name, reason in unmeasured.items()},
            }
        if status.runs:
            figures |= {
                "points": _embedded(charts.points(status.runs, config)),
                "scores": _embedded(charts.scores(status.runs)),
            }
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    units = with_components(config.units, findings.model.data.layout) if findings else config.units
    templates.filters |= {
        "percent": percent,
        "commas": "{:,}".format,
        "point": partial(describe_point, units=config.units, space=config.space),
        "label": partial(label, units=units),
    }
    headline = _headline(findings, trouble)
    page = templates.get_template("report.html").render(
        **figures,
        headline=headline,
        percent=percent,
        earned=EARNED,
        refittable=FEWEST_TO_REFIT,
        most_fields=MOST_FIELDS,
        config=config,
        folder=shlex.quote(str(store.folder)),
        formats=dict.fromkeys(config.parameters, "%s")
        | {name: f"%.{count + 2}g" for name, count in parameter_digits(config.space).items()},
        status=status,
        findings=findings,
        origins=Counter(run.origin for run in status.runs),
        failures=sorted(failures.items(), key=lambda item: -len(item[1])),
        settings=disclosure.settings,
        versions=versions(),
        written=datetime.now().astimezone().strftime("%Y-%m-%d %H:%M %Z"),
    )
    with publishing(file) as draft:
        draft.write_text(page, encoding="utf-8", errors="replace")
    return headline


def _check(file: Path, held_out: Path | None) -> None:
    if file.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"A report is a web page, so end its name in .html, unlike {file}.")
    if not file.parent.is_dir():
        raise InputError(f"Cannot write {file}: make the folder {file.parent} first.")
    if held_out and not held_out.is_dir():
        raise InputError(
            f"There is no folder {held_out} of held-out runs. A report simulates nothing: "
            "for fresh runs, use `evaluate --held-out 16` first, and the report will find them."
        )


def _headline(findings: Findings | None, trouble: str) -> str:
    if findings is None:
        return f"There is no model yet. {trouble}"
    if not findings.model.data.ranges.any():
        return "Every field is constant in every run, so there is nothing to learn."
    if not findings.assessment.varied:
        return findings.assessment.caveat()[0]
    accuracy = findings.accuracy
    about = "is" if accuracy.measured else "is about" if accuracy.log_margin < ROUGH else "is very roughly"
    return (
        f"After {findings.assessment.runs:,} runs, the model's mean error {about} "
        f"{percent(accuracy.error)} of each field's range."
    )


def _figures(findings: Findings, runs: list[Run], store: Store) -> dict[str, Any]:
    model, config, tested = findings.model, store.config, findings.tested
    if not model.data.ranges.any():
        return {}
    units = with_components(config.units, model.data.layout)
    ids = {point_key(run.params): run.id for run in runs if run.file}

    def shown(run: ScoredRun) -> dict[str, Any]:
        simulated, predicted = exhibit(model, run)
        figure = comparison(simulated, predicted, model.data.ranges, units)
        miss = np.fmax.reduce(np.abs(predicted.flat - simulated.flat), axis=(0, 2), initial=0)
        return {
            "run": run,
            "id": ids.get(point_key(run.sample.params)),
            "image": _embedded(figure),
            "peak": (miss / np.where(model.data.ranges > 0, model.data.ranges, np.inf)).max(),
        }

    return {
        "curve": _embedded(charts.learning_curve(findings)),
        "typical": shown(tested.typical),
        "images": len(extents(model.data.layout.domain)) > 1,
        "worst": shown(tested.worst),
        "error_map": _embedded(charts.error_map(error_map(model), runs, config)),
        "calibration": _embedded(charts.calibration(findings)),
    }


def _embedded(figure: Figure | None) -> Image | None:
    """In an <img>, an SVG can neither run a script nor fetch anything."""
    if figure is None:
        return None
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", dpi=IMAGE_DPI, metadata=dict.fromkeys(["Creator", "Date"]))
    address = "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
    return Image(address, round(CSS_PIXELS_PER_INCH * figure.get_figwidth()))
