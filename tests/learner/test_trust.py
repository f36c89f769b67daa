"""What the model says of its own error, on problems that are built to mislead it."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
import toys
from helpers import Bench, toy_config, toy_file

from active_rmi import Campaign, write_report
from active_rmi.data.assessment import CHECKS
from active_rmi.learner.checks import Checks
from active_rmi.learner.scoring import evaluate
from active_rmi.learner.uncertainty.assess import hidden_share
from active_rmi.learner.uncertainty.error_model import ErrorModel
from benchmarks.trust import analytic

SQUARE = {name: {"low": 0, "high": 1} for name in "ab"}


def scored(function, runs, seed=0, tests=64):
    bench = Bench(lambda p: function(**p), SQUARE, seed=seed)
    bench.run(runs, batch=6)
    held_out = Bench(bench.simulate, SQUARE).tell(bench.design(tests, seed=9)).samples
    return bench.learner.assess(), evaluate(bench.learner.model(), held_out)


@pytest.mark.slow
def test_the_bound_and_the_intervals_hold_where_the_response_is_not_smooth():
    sizes = []
    for function in (analytic.kink, analytic.jump, analytic.noisy):
        pairs = [scored(function, 24, seed) for seed in range(6)]
        sizes += [said.error_bound / found.mean_error for said, found in pairs]
        assert 0.83 < np.mean([found.coverage for _, found in pairs]) < 0.97
    assert sorted(sizes)[1] > 1 and np.median(sizes) < 3


def test_a_burst_between_the_frames_that_fitting_keeps_is_found_named_and_covered():
    said, found = scored(analytic.flash, 18, tests=16)
    assert found.mean_error < said.error_bound < 4 * found.mean_error
    assert said.worst_time == found.worst_time == pytest.approx(0.2)
    assert found.frame_coverage[8] > 0.7


def test_nothing_is_claimed_while_no_run_differs():
    bench = Bench(lambda p: analytic.wave(0.5, 0.5), SQUARE)
    bench.run(12)
    said = bench.learner.assess()
    assert said.error_bound is None and said.explained is None and not said.meets(1)
    assert "No run has differed" in said.caveat()[0]
    assert "check" not in {proposal.origin for proposal in bench.learner.ask(4, tolerance=1)}


def test_the_share_that_could_hide_a_feature_is_that_of_random_runs_or_of_the_widest_gaps():
    runs, spread = np.split(np.random.default_rng(0).random((1054, 2)), [30])
    even = np.reshape(np.meshgrid(*[(np.arange(6) + 0.5) / 6] * 2), (2, -1)).T
    assert (1 - hidden_share(even, spread)) ** 36 == pytest.approx(0.05)
    assert hidden_share(runs * [0.5, 1], spread) > 0.3


def test_a_model_of_pure_chance_is_called_no_good_and_a_sound_one_is_not():
    def chaos(a, b):
        return {"x": analytic.X, "u": np.sin(6 * analytic.X + 1e4 * (a + b**2))}

    for headline in scored(chaos, 18):
        assert headline.explained < 0.2 and "than taking the nearest run" in headline.sentences()[-1]
    for headline in scored(analytic.wave, 18):
        assert headline.explained > 0.99 and "nearest" not in " ".join(headline.sentences())


def test_signs_that_only_tell_an_earlier_model_from_a_later_get_no_weight():
    rng, cohorts = np.random.default_rng(0), np.repeat([8, 16], 8)
    uncertainty = np.exp(rng.normal(size=16) / 2) / cohorts
    errors = uncertainty * np.exp(rng.normal(size=16) / 10) * (1 + (cohorts == 8))
    signs = [{"uncertainty": u, "age": 1 / c} for u, c in zip(uncertainty, cohorts, strict=True)]
    assert ErrorModel.fit(signs, errors).weights["age"] > 0.2
    weights = ErrorModel.fit(signs, errors, cohorts=cohorts.tolist()).weights
    assert weights == pytest.approx({"uncertainty": 1, "age": 0}, abs=1e-3)


def test_a_check_that_the_model_fails_forbids_the_stop_and_one_that_crashes_is_replaced():
    def surprising(p):
        if p == checks[0].params:
            raise ArithmeticError
        return analytic.wave(**p)

    bench = Bench(lambda p: analytic.wave(**p), SQUARE)
    bench.run(18, batch=6)
    assert bench.learner.assess().error_bound < 0.01 and not bench.learner.assess().meets(0.01)
    *checks, other = bench.learner.ask(CHECKS + 1, tolerance=0.01)
    assert {proposal.origin for proposal in checks} == {"check"} and other.origin == "hybrid"
    bench.simulate = surprising
    assert not bench.tell(proposal.params for proposal in checks).learner.assess().meets(0.01)
    again = bench.learner.ask(2, tolerance=0.01)
    assert [proposal.origin for proposal in again] == ["check", "hybrid"]
    said = bench.tell([again[0].params]).learner.assess()
    assert said.meets(0.01) and not type(said)(**vars(said) | {"checked_error": 0.02}).meets(0.01)


def test_checks_that_the_model_cannot_leave_out_still_expire():
    bench, memory = Bench(lambda p: analytic.wave(**p), SQUARE), {}
    points = bench.design(CHECKS)
    data = bench.tell(points).learner.model().data
    for point in points:
        Checks(memory, CHECKS, []).add(point, CHECKS)
    outrun = Checks(memory, 10 * CHECKS, [])
    assert len(outrun.runs(data)) == CHECKS
    assert outrun.error(data, SimpleNamespace(runs=[], errors=np.empty(0))) is None
    assert not Checks(memory, 10 * CHECKS, []).runs(data)


@pytest.mark.parametrize("sync", [True, False])
def test_a_loop_stops_only_after_fresh_random_runs_and_then_starts_no_more(tmp_path, sync):
    campaign = Campaign(tmp_path, toy_config())
    outcome = campaign.run(200, tolerance=2e-3, sync=sync)
    assert outcome.ending == "tolerance" and outcome.status.spent < 200
    # Without rounds, it depends on how far the runs outpace the refits.
    assert not sync or outcome.status.spent < 40
    assert sum(run.origin == "check" for run in outcome.status.runs) >= CHECKS
    assert campaign.run(200, tolerance=2e-3).status.spent == outcome.status.spent
    point = {"a": 1.37, "k": 3.11}
    assert np.abs(campaign.predict(point)["height"] - toys.wave(point)["height"]).mean() < 4 * 2e-3


def test_status_evaluate_and_the_report_give_the_same_kind_of_headline(cli, tmp_path):
    options = "--dir", tmp_path / "c"
    assert not cli(
        "loop", "--budget", 10, "--executor", "local", "--config", toy_file(tmp_path), *options
    ).code
    said = json.loads(cli("status", "--json", *options).out)["assessment"]
    assert 0.5 < said["explained"] < 1 and said["worst_field"] in ("height", "slope")
    texts = [
        cli("status", *options).out,
        cli("evaluate", "--held-out", 8, "--executor", "local", *options).out,
    ]
    write_report(tmp_path / "c", page := tmp_path / "report.html")
    for text in (*texts, page.read_text()):
        assert "% of the difference between runs" in text and "It is worst in " in text
    assert all("could still hide in up to" in text for text in (texts[0], page.read_text()))
