"""A study with a choice, a fixed value, a distribution and a constraint, through every command."""

import json
import shutil

import h5py
import numpy as np
import pytest
from answers import exact
from helpers import QUICK

from active_rmi import (
    Campaign,
    InputError,
    check,
    invert,
    load_config,
    load_model,
    optimize,
    plugins,
    sensitivity,
)
from active_rmi.data.arrays import read_arrays
from active_rmi.data.sample import Sample
from active_rmi.workflows.learners import new_learner

CONFIG = exact.config("study", exact.STUDY) | {"constraints": {"thin": "a + b <= 1.1"}, "learner": QUICK}
CONFIG |= {"quantities": {"first": f"{exact.FILE}:first_cell"}}
SPACE = load_config(CONFIG).space
POINT = {"eos": "stiff", "gamma": 1.4, "a": 0.3, "b": 0.45}


def taught(points, config=CONFIG, **settings):
    learner = new_learner(
        load_config(config | {"learner": QUICK | settings}), initial_state=exact.study_start
    )
    runs = [Sample.of(point, read_arrays(exact.study(point))) for point in points]
    learner.tell(runs[0].layout, runs)
    return learner


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    campaign = Campaign(tmp_path_factory.mktemp("study"), CONFIG)
    for count in (16, 14):
        for run in campaign.ask(count):
            campaign.tell(run, exact.study(run.params))
    campaign.fit()
    return campaign


@pytest.fixture(scope="module")
def twelve():
    return taught(SPACE.points(SPACE.sobol(12, 0)), surrogate="pod-gp")


@pytest.mark.parametrize("strategy", sorted(plugins.registered("strategies")))
def test_every_strategy_keeps_to_the_space(twelve, strategy):
    points = [p.params for p in twelve.ask(12, budget=24, strategy=plugins.load(strategy, "strategies"))]
    assert not any(map(SPACE.outside, points)) and all(map(exact.thin, points))
    assert (
        len({point["eos"] for point in points}) > 1 and 0.1 < np.mean([point["b"] for point in points]) < 0.6
    )


@pytest.mark.parametrize(
    "surrogate",
    ["pod-gp", "local-gp", *(pytest.param(s, marks=pytest.mark.slow) for s in ("neural-field", "generator"))],
)
def test_every_surrogate_learns_what_a_choice_does(surrogate):
    learner = taught(SPACE.points(SPACE.sobol(36, 0)), surrogate=surrogate, generator={"steps": 600})
    for name in exact.GAINS:
        truth = exact.study(POINT | {"eos": name})["u"]
        assert np.abs(learner.predict(POINT | {"eos": name})["u"] - truth).mean() < 0.15


def test_the_error_estimate_is_over_the_distribution_and_the_feasible_part():
    points, uniform = SPACE.points(SPACE.sobol(24, 0)), exact.STUDY | {"b": {"low": 0, "high": 1}}
    near, far = (
        taught(points, CONFIG | {"parameters": own}, surrogate="pod-gp").assess()
        for own in (exact.STUDY, uniform)
    )
    assert (
        near.cross_validated_error == far.cross_validated_error and near.space_error < 0.7 * far.space_error
    )


def test_commands_take_a_choice_by_name_and_files_keep_it(cli, study, tmp_path):
    assert (
        "constraint thin"
        in cli("predict", "eos=soft", "a=0.9", "b=0.5", "--dir", study.folder, "-o", "p.png").err
    )
    assert not cli(
        "predict", "EOS=Stiff", "a=0.3", "b=0.45", "--dir", study.folder, "-o", "p.h5", "-o", "p.nc"
    ).code
    with h5py.File("p.h5") as file:
        assert np.abs(file["fields"][:, 0] - exact.study(POINT)["u"]).mean() < 0.02
    assert (
        "must be one of soft, stiff, mixed"
        in cli("predict", "eos=x", "a=0", "b=0", "--dir", study.folder, "-o", "p.h5").err
    )
    study.export("runs")
    with h5py.File("runs/simulation_0000.h5", "a") as file:  # as another program would write it
        del file.attrs["parameter_choices"]
    imported = Campaign("again", CONFIG).import_runs("runs").added
    assert [run.params for run in imported] == [run.params for run in study.status().runs]
    np.testing.assert_allclose(
        study.export_model("model").predict(POINT)["u"], study.predict(POINT)["u"], atol=1e-5
    )
    assert "thin" in load_model("model").predict(POINT | {"a": 0.9}).warnings[0]


def test_the_report_shows_the_space_and_the_quantities(cli, study, tmp_path):
    assert not cli("report", "--dir", study.folder).code
    page = (tmp_path / "report.html").read_text()
    for words in (
        "one of soft, stiff, mixed",
        "norm(loc = 0.4, scale = 0.1)",
        "a + b &lt;= 1.1",
        "Quantities of interest",
    ):
        assert words in page


def test_a_deck_gets_the_name(tmp_path):
    (tmp_path / "deck").write_text("{{ eos:>6 }}|{{ gamma }}|{{ a:.2f }}|{{ b }}")
    simulator = {"command": ["true"], "templates": [str(tmp_path / "deck")], "reader": "npz"}
    assert (
        check({"parameters": exact.STUDY, "simulator": simulator})
        .shown["deck"]
        .startswith(" stiff|1.4|0.50|0.4")
    )


def test_indices_are_weighted_by_the_distributions_and_keep_to_the_constraints(study):
    def total(fields):
        return fields["u"][0, :2].sum()

    free = sensitivity(
        Campaign(
            study.folder,
            CONFIG | {"constraints": {}, "parameters": exact.STUDY | {"a": {"low": 0, "high": 0.5}}},
        ),
        total,
    )
    assert list(free.total) == ["eos", "a", "b"] and not free.dependent
    assert free.total["b"].value == pytest.approx(0.01 / (0.01 + 0.25 / 12), abs=0.04)
    # On a triangle, a + b has the variance 1/18, of which a alone explains a quarter.
    unit = {"low": 0, "high": 1}
    triangle = CONFIG | {"constraints": {"in": "a + b <= 1"}, "parameters": exact.STUDY | {"b": unit}}
    tied = sensitivity(Campaign(study.folder, triangle), total, samples=1024)
    assert (tied.first_order["a"].value, tied.total["a"].value) == pytest.approx((0.25, 0.75), abs=0.08)
    assert tied.std == pytest.approx(18**-0.5, rel=0.05)


def test_an_optimum_lies_on_the_constraint_and_an_observation_tells_the_choice(study):
    best = (
        optimize(study, lambda fields: fields["u"][0, :2] @ [2, 1], maximize=True, confirm=0)
        .unconfirmed[0]
        .params
    )
    assert exact.thin(best) and (best["a"], best["b"]) == pytest.approx((1, 0.1), abs=0.02)
    seen = exact.study(POINT)
    found = invert(study, seen | {"u": np.random.default_rng(0).normal(seen["u"], 0.02)})
    assert found.chances["eos"]["stiff"] == 1 and found.answers[0].params == pytest.approx(POINT, abs=0.02)
    blind = invert(study, {"u": seen["u"][0, :2], "x": seen["x"][:2]}, time=0, noise=0.05)
    assert blind.unconstrained == ["eos"] and len(blind.answers) == 3


@pytest.mark.slow
@pytest.mark.parametrize("executor", ["local", "ray"])
def test_a_loop_spends_no_run_outside_a_constraint_that_is_a_function(cli, tmp_path, executor):
    config = CONFIG | {"constraints": {"thin": f"{exact.FILE}:thin"}}
    config["simulator"] = config["simulator"] | {"initial_state": f"{exact.FILE}:study_start"}
    campaign = Campaign("c", config)
    status = campaign.run(14, executor=executor, workers=2, sync=True).status
    assert (status.completed, status.failed) == (14, 0)
    assert all(exact.thin(run["params"]) for run in campaign.evaluate(6, executor="local").runs)
    assert campaign.export_model("model").predict(POINT).params == POINT
    assert json.loads(cli("status", "--dir", "c", "--json").out)["runs"][0]["params"]["gamma"] == 1.4


def test_a_freed_parameter_keeps_its_runs_and_is_explored_before_any_bound_is_given(study, tmp_path):
    folder, point = shutil.copytree(study.folder, tmp_path / "c"), POINT | {"gamma": 1.8}
    freed = Campaign(folder, CONFIG | {"parameters": exact.STUDY | {"gamma": {"low": 1, "high": 2}}})
    freed.fit()
    assert freed.status().assessment.error_bound is None and "gamma = 1.8" in freed.predict(point).warnings[0]
    for count in (3, 9):
        for run in freed.ask(count):
            freed.tell(run, exact.study(run.params))
    freed.fit()
    assert freed.status().assessment.runs == 42 and freed.status().assessment.error_bound
    assert np.abs(freed.predict(point)["u"] - exact.study(point)["u"]).mean() < 0.1
    for change in ({"gamma": {"low": 1.5, "high": 2}}, {"gamma": {"value": "ideal"}}):
        with pytest.raises(InputError, match="made with other settings"):
            Campaign(study.folder, CONFIG | {"parameters": exact.STUDY | change}).ask()
