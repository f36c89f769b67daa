import html
import json
import math
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import toys
from helpers import toy_config
from pages.kit import SCRIPT, TEX, contents, figures, new_campaign, odd_campaign, tell, waves, words
from scipy.stats import spearmanr

from active_rmi import Campaign
from active_rmi.data.assessment import Assessment
from active_rmi.store import Store
from active_rmi.viz.pictures.style import percent
from active_rmi.viz.report import validation, write_report
from active_rmi.viz.report.error_map import error_map
from active_rmi.viz.report.findings import find
from active_rmi.viz.report.forecast import forecast
from active_rmi.workflows.evaluation.held_out import random_points

MEASURED = json.loads(
    Path(__file__).parents[2].joinpath("results/benchmarks/surrogates-impact.json").read_text()
)
SECTIONS = ["verdict", "learning-curve", "points", "fields", "error-map", "indicators", "failures", "config"]


def reported(campaign, folder, **options):
    write_report(campaign, folder / "report.html", **options)
    return (folder / "report.html").read_text()


def found(campaign, held_out=None, refit=False):
    return find(Store(campaign.folder), campaign.model(), held_out, refit, lambda *_: None)


def curve(errors):
    return [Assessment(int(runs), "", 0.0, float(np.mean(error)), None, {}) for runs, error in errors.items()]


def test_the_report_opens_with_the_verdict_and_only_reads_the_campaign(cli, told):
    before, result = contents(told.folder), cli("report", "--dir", told.folder, "-o", "out.html")
    page, assessment = Path("out.html").read_text(), told.status().assessment
    assert result.code == 0 and contents(told.folder) == before
    hedge = "about" if assessment.error_bound < 2 * assessment.space_error else "very roughly"
    assert f"mean error is {hedge} {percent(assessment.space_error)}" in result.out
    places = [page.index(f'id="{name}"') for name in SECTIONS]
    assert places == sorted(places)
    for part in (
        f"below {percent(assessment.error_bound)}",
        "16 left-out runs",
        "That is not known",
        "--refit",
        "has no simulator",
    ):
        assert part in words(page)
    drawn = words("".join(figures(page)))
    assert all(part in drawn for part in ("a (cm)", "x (mm)", "height (m)", "Predicted − simulated"))


def forecasts(errors):
    """From each point after the first two, each with the true errors by the number of runs."""
    measured = curve(errors)
    truth = {assessment.runs: assessment.space_error for assessment in measured}
    for known in range(3, len(measured)):
        yield forecast(measured[:known], measured[known - 1].space_error, 0.1, 513), truth


def test_the_forecast_follows_a_real_learning_curve():
    impact = {8: 3.459, 16: 2.295, 32: 1.529, 64: 1.045, 128: 0.7403, 256: 0.5326, 512: 0.3808}  # of 0.1.0
    for ahead, truth in forecasts(impact):
        assert ahead.outlooks[0].error == pytest.approx(truth[ahead.outlooks[0].runs], rel=0.05)


def test_the_forecasts_ranges_hold_the_measured_learning_curve():
    for ahead, truth in forecasts(MEASURED["auto"]):
        print(ahead.outlooks[0].error / truth[ahead.outlooks[0].runs])
        assert all(o.low < truth[o.runs] < o.high < 2.1 * o.low for o in ahead.outlooks)


def test_no_forecast_is_made_of_a_short_or_flat_curve():
    assert forecast(curve({32: 0.1}), 0.1, 0.1, math.inf) is None
    assert forecast(curve({30: 0.12, 31: 0.11, 32: 0.1}), 0.1, 0.1, math.inf) is None
    assert forecast(curve(MEASURED["pod-gp"])[:3], 0.0095, 0.1, math.inf).stalled


def test_fresh_runs_give_the_errors_that_evaluate_does(told, tmp_path, monkeypatch):
    others = tell(new_campaign(tmp_path / "others"), 8, seed=1).folder
    findings, evaluation = found(told, others), told.evaluate(others)
    assert findings.accuracy.measured and findings.accuracy.error == pytest.approx(
        evaluation.mean_error, 1e-3
    )
    assert findings.tested.worst.error == pytest.approx(evaluation.worst_error, 1e-3)
    monkeypatch.setattr(validation, "MOST_VALUES", 300)
    assert found(told, others).fresh.frames == 2


def test_a_left_out_run_is_shown_as_predicted_without_it(told):
    model = told.model()
    worst = validation.left_out(model).worst
    simulated, predicted = validation.exhibit(model, worst)
    misses = np.abs(predicted.values - simulated.values).mean(axis=(0, 2, 3))
    assert (misses / model.data.ranges).mean() == pytest.approx(worst.error, rel=1e-3)


def test_the_map_follows_the_estimated_error(told):
    model = told.model()
    (plane,) = error_map(model)
    cells = [(i, j) for i in range(0, 32, 6) for j in range(1, 32, 6)]
    exact = [model.estimated_error(np.array([plane.steps[0][i], plane.steps[1][j]])) for i, j in cells]
    mapped = [plane.errors[cell] for cell in cells]
    assert spearmanr(mapped, exact).statistic > 0.95
    assert np.mean(mapped) == pytest.approx(np.mean(exact), rel=0.25)


def test_secrets_are_withheld_from_a_report_of_no_completed_run(tmp_path):
    simulator = {
        "command": ["run", "--key=s3cr'et"],
        "environment": {"KEY": "s3cr'et", "SERVER": "27000@vault/{{ a }}", "THREADS": "1"},
        "reader_options": {"api_key": "hunter2"},
    }
    campaign = new_campaign(
        tmp_path / "c", simulator=simulator, execution={"setup": ["export PASS=opensesame"]}
    )
    campaign.tell({"a": 1, "k": 2}, failure="1 refusal of s3cr'et and opensesame by 27000@vault/1.0")
    text = words(reported(campaign, tmp_path))
    assert "There is no model yet" in text and "simulator.environment.KEY = (withheld)" in text
    assert "1 refusal of (withheld)" in text
    assert not any(secret in text for secret in ("s3cr", "vault", "hunter2", "opensesame"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--dir nowhere", "There is no campaign"),
        ("--dir {dir} -o {dir}/campaign.json", "end its name in .html"),
        ("--dir {dir} -o no/r.html", "not a folder"),
        ("--dir {dir} --held-out 16", "evaluate --held-out 16"),
        ("--dir {dir} --held-out {dir}", "has learned from them all"),
    ],
)
def test_bad_input_writes_nothing(cli, told, tmp_path, options, message):
    result = cli("report", *options.format(dir=told.folder).split())
    assert result.code == 2 and message in result.err
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_stored_fresh_runs_are_used_while_they_suit_the_campaign(told, tmp_path):
    campaign = Campaign.open(shutil.copytree(told.folder, tmp_path / "c"))
    kept = Campaign(campaign.folder / "held-out", campaign.config.model_dump(exclude={"learner"}))
    for point in random_points(campaign.config, 8):
        kept.tell(point, waves(campaign.config.space.to_unit([point])[0]))
    tell(kept, 3, seed=1)  # as if drawn under an earlier distribution
    assert "measured on 8 fresh runs" in words(reported(campaign, tmp_path))
    manifest = campaign.store.manifest
    manifest.config.parameters["a"] = manifest.config.parameters["a"].model_copy(update={"high": 3.0})
    campaign.store.save_manifest(manifest)
    findings = found(campaign)
    assert findings.passed_over and not findings.fresh


@pytest.mark.slow
def test_the_commands_that_it_suggests_run_as_written(cli, tmp_path):
    campaign = Campaign(tmp_path / "my runs", toy_config() | {"learner": {"surrogate": "pod-gp"}})
    for point in np.random.default_rng(0).random((12, 2)):
        params = campaign.config.space.from_unit(point)
        campaign.tell(params, toys.wave(params))
    commands = re.findall(r"<code>active-rmi (.*?)</code>", reported(campaign, tmp_path))
    assert [command.split()[0] for command in commands] == ["evaluate", "report"]
    assert [cli(*shlex.split(html.unescape(command))).code for command in commands] == [0, 0]
    assert "measured on 16 fresh runs" in words(Path("report.html").read_text())


@pytest.mark.slow
@pytest.mark.parametrize("stretch", [0.5, 1.1, 2])
def test_text_in_figures_is_readable_at_any_width(tab, tmp_path, stretch):
    campaign = new_campaign(tmp_path / "c")
    for point in np.random.default_rng(0).random((5, 2)):
        run = waves(point, ["height"])
        campaign.tell(campaign.config.space.from_unit(point), run | {"x": stretch * run["x"]})
    svgs = figures(reported(campaign, tmp_path))
    letters = [min(map(float, re.findall(r"font(?:-size)?: ([\d.]+)px", svg))) for svg in svgs]
    shares = np.array(letters) / [float(re.search(r'viewBox="0 0 ([\d.]+)', svg)[1]) for svg in svgs]
    tab.goto((tmp_path / "report.html").as_uri())
    for width in (500, 1280):
        tab.set_viewport_size({"width": width, "height": 800})
        assert min(shares * tab.evaluate("[...document.images].map(image => image.width)")) > 10
        assert tab.evaluate("document.documentElement.scrollWidth") <= width
    assert tab.evaluate("[...document.images].every(image => image.width <= image.parentNode.clientWidth)")


@pytest.mark.slow
def test_refitting_gives_an_import_a_forecast(told, tmp_path):
    text = words(reported(told, tmp_path, refit=True))
    assert "32 runs in all: about" in text and "random subset" in text


@pytest.mark.slow
@pytest.mark.parametrize(
    ("parameters", "runs", "shape", "verdict"),
    [
        (2, 2, {}, "needs 3 completed runs, and there are 2"),
        (1, 3, {"rows": 0, "names": ["u"]}, "very roughly"),
        (10, 12, {"names": [f"f{index}" for index in range(8)]}, "is very roughly"),
    ],
)
def test_any_shape_of_campaign_is_reported(tmp_path, parameters, runs, shape, verdict):
    space = {f"p{index}": {"low": 0, "high": 1} for index in range(parameters)}
    page = reported(tell(new_campaign(tmp_path / "c", space), runs, **shape), tmp_path)
    assert verdict in words(page) and "nan" not in words(page).split()
    assert all(name in words("".join(figures(page))).split() for name in [*space, *shape.get("names", [])])


@pytest.mark.slow
def test_constant_fields_get_no_verdict_of_accuracy(tmp_path):
    campaign = new_campaign(tmp_path / "c")
    output = waves([0.5]) | {"height": np.ones((4, 6, 12)), "slope": np.zeros((4, 6, 12))}
    for a in (1.0, 1.3, 1.6, 2.0):
        campaign.tell({"a": a, "k": a}, output)
    assert "nothing to learn" in words(reported(campaign, tmp_path))


@pytest.mark.slow
@pytest.mark.parametrize("rows", [0, 6])
def test_in_a_browser_it_fetches_nothing_and_names_stay_text(tab, tmp_path, rows):
    page = reported(odd_campaign(tmp_path / "c", rows), tmp_path)
    tab.goto((tmp_path / "report.html").as_uri())
    assert [url for url in tab.requests_made if not url.startswith("data:")] == [tab.url]
    assert tab.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 6
    assert tab.evaluate("[window.pwned, document.scripts.length]") == [None, 0]
    assert tab.inner_text("h1") == "<b>'$$x$$'"
    assert f"{SCRIPT} {TEX}" in tab.inner_text("#failures")
    assert f"{TEX} ({SCRIPT})" in words("".join(figures(page)))
