"""Ways in which a model could say something false, each held to the right value."""

import json

import numpy as np
import pytest
import toys
from helpers import FRONT, WAVE, Bench, told, toy_config

from active_rmi import ActiveRmiError, Campaign, InputError, OutputError, load_model
from active_rmi.io.runfile import read_fields
from active_rmi.learner.scoring import evaluate
from active_rmi.learner.surrogates.local import tuning
from active_rmi.testing.problems import design

TIMES, X = np.linspace(0, 1, 6), (np.arange(32) + 0.5) / 32
T, POINT = TIMES[:, None], {"a": 1.43, "k": 2.17}
BUBBLE = {
    "speed": {"low": 0.3, "high": 0.6},
    "ratio": {"low": 0.3, "high": 3},
    "y": {"low": 0.3, "high": 0.7},
}


def line(**fields):
    return {"t": TIMES, "x": X} | {name: values + 0 * T for name, values in fields.items()}


def wave(p):
    return p["a"] * np.sin(p["k"] * X - T)


def bubble(p):
    """A shock that pushes a small disc. Most rows of a run are alike."""
    t, y = T[..., None], X[:, None]
    behind = 1 / (1 + np.exp(60 * (X - 0.15 - p["speed"] * t)))
    disc = 1 / (1 + np.exp(60 * (np.hypot(X - 0.4 - 0.3 * p["speed"] * t**2, y - p["y"]) - 0.12)))
    density = (1 + 3 * p["speed"] * behind) * (1 + (p["ratio"] - 1) * disc)
    return {
        "t": TIMES,
        "x": X,
        "y": X,
        "density": density,
        "pressure": 0.01 + 9 * p["speed"] * behind + 0 * y,
    }


def bubble_start(p):
    return {name: bubble(p)[name][0] for name in ("density", "pressure")}


@pytest.fixture(scope="module")
def shocked():
    bench = Bench(bubble, BUBBLE, bubble_start, surrogate="local-gp")
    points = bench.tell(bench.design(32)).design(12, seed=1)
    predictions = [bench.learner.predict(point) for point in points]
    return predictions, np.array([bench.truth(point).values for point in points])


def test_std_is_of_the_size_of_the_error(shocked):
    predictions, truths = shocked
    std, miss = np.array([p.std for p in predictions]), np.abs([p.values for p in predictions] - truths)
    assert 0.5 < std.mean() / miss.mean() < 3 and std.max() < 3 * miss.max()


def test_a_known_initial_state_is_reproduced_and_no_row_of_the_disc_is_lost(shocked):
    for prediction, truth in zip(*shocked, strict=True):
        np.testing.assert_allclose(prediction.values[0], truth[0], rtol=1e-6)
        contrast = np.abs(truth[1, 0, :, 13] - 1)
        assert np.abs(prediction.values - truth)[1, 0, :, 13].max() < 0.3 * contrast.max() + 0.05


def test_a_field_that_is_positive_in_every_run_stays_so(shocked):
    assert min(prediction["pressure"].min() for prediction in shocked[0]) > 0


@pytest.mark.slow
def test_a_wrong_axis_that_was_chosen_on_few_runs_is_not_kept(monkeypatch):
    looped, fresh = (Bench(toys.front, FRONT, toys.front_start, surrogate="local-gp") for _ in range(2))
    points, choose = looped.design(20), tuning.choose_structure
    with monkeypatch.context() as misled:
        misled.setattr(tuning, "choose_structure", lambda views, rng: choose(views[1:], rng))
        looped.tell(points[:14]).learner.model()
    assert looped.learner.state["surrogate"]["metric"]["axis"] == "x"
    unseen = looped.design(8, seed=1)
    assert looped.tell(points[14:]).errors(unseen).mean() < 1.1 * fresh.tell(points).errors(unseen).mean()


def test_a_field_that_spans_decades_is_learned_to_a_relative_error(tmp_path):
    def decades(p):
        return line(u=10 ** (8 * (p["a"] - 1) * T - p["k"] * X))

    prediction = told(tmp_path, decades).predict(POINT)
    np.testing.assert_allclose(prediction["u"], decades(POINT)["u"], rtol=0.01)
    assert (prediction.std < 0.1 * prediction.values).all()


def test_a_front_that_runs_into_next_to_nothing_is_not_learned_as_a_logarithm(tmp_path):
    campaign = told(
        tmp_path, lambda p: line(u=1e-30 + np.clip(5 * (0.2 * p["k"] * T + 0.1 * p["a"] - X), 0, 1))
    )
    assert not campaign.model().data.encoding.logarithmic.any() and campaign.predict(POINT)["u"].min() > 0


@pytest.mark.parametrize(
    ("first", "fields", "point"),
    [
        (1.9, lambda p: {"density": (p["a"] - 1.5) * (1 + X)}, {"a": 1.1, "k": 2}),
        (
            1.0,
            lambda p: dict.fromkeys(("density", "velocity_x"), (p["a"] - 1) * np.sin(6 * X)),
            {"a": 1.8, "k": 2},
        ),
        (
            1.0,
            lambda p: {
                "density": np.select([X < 0.3, X < 0.8], [8, 0.01 / p["a"] ** 6]),
                "velocity_x": 1.0 * (X < 0.8),
            },
            {"a": 1.8, "k": 2},
        ),
    ],
    ids=["negative density", "nothing at first", "thin gas"],
)
def test_the_first_run_does_not_decide_what_is_physical(tmp_path, first, fields, point):
    Campaign(tmp_path, {"parameters": WAVE}).tell({"a": first, "k": 2}, line(**fields({"a": first})))
    prediction = told(tmp_path, lambda p: line(**fields(p))).predict(point)
    for name, values in fields(point).items():
        np.testing.assert_allclose(prediction[name], values + 0 * T, rtol=0.05, atol=1e-5)


@pytest.mark.parametrize(("fill", "moves"), [(1e30, False), (-9999, False), (-777, False), (1e30, True)])
def test_a_fill_value_sets_no_range(tmp_path, fill, moves):
    def filled(p, value=fill):
        solid = np.abs(X - 0.5) < (0.1 * p["a"] if moves else 0.1)
        return line(u=np.where(solid, value, p["a"] * np.sin(3 * p["k"] * X - T)))

    told(tmp_path / "tests", filled, 8, seed=1)
    campaign, points = told(tmp_path / "c", filled, 8), design(8, seed=1)
    truths = np.array([filled(point, np.nan)["u"] for point in points])
    found = np.array([campaign.predict(point)["u"] for point in points])
    error = np.nanmean(np.where(np.abs(found) < 100, np.abs(found - truths), np.nan)) / (
        np.nanmax(truths) - np.nanmin(truths)
    )
    campaign.fit()
    assert campaign.evaluate(tmp_path / "tests").mean_error == pytest.approx(error, rel=0.25)
    assert error / 3 < campaign.status().assessment.space_error and found[0, 0, 16] == pytest.approx(fill)


def test_a_fill_value_is_not_blended_into_a_run_that_is_resampled(tmp_path):
    def coarse_or_fine(p):
        x = X if p["a"] > 1.5 else X.reshape(-1, 2).mean(axis=1)
        return {"x": x, "u": np.where(x > 0.5, -9999, p["a"] + x)}

    for file in told(tmp_path / "c", coarse_or_fine, 4).export(tmp_path / "out"):
        values = read_fields(file)["u"]
        assert values.size == len(X) and ((values == -9999) | (values > 1)).all() and values.max() < 2.5


@pytest.mark.parametrize(("offset", "scale"), [(101325, 0.02), (1e7, 1), (3e-40, 1e-40), (0, 1e60)])
def test_units_and_offsets_change_nothing(tmp_path, offset, scale):
    def converted(p):
        return line(density=offset + scale * (3 + wave(p)), velocity_x=scale * wave(p))

    plain = told(tmp_path / "plain", lambda p: line(density=3 + wave(p), velocity_x=wave(p)), 8).predict(
        POINT
    )
    other = told(tmp_path / "other", converted, 8).predict(POINT)
    np.testing.assert_allclose((other["density"] - offset) / scale, plain["density"], atol=1e-3)
    assert other.std[:, 0].mean() / scale == pytest.approx(plain.std[:, 0].mean(), rel=0.1)


def test_tolerances_in_time_follow_the_local_spacing(tmp_path):
    def growing(p, t=np.logspace(-3, 6, 10)):  # noqa: B008
        return {"t": t, "u": p["a"] * t}

    campaign = told(tmp_path, growing, 8)
    np.testing.assert_allclose(
        campaign.predict(POINT, [0.05, 0.5, 1.9])["u"] / 1.43, [0.05, 0.5, 1.9], rtol=0.01
    )
    with pytest.raises(InputError, match="never extrapolated"):
        campaign.predict(POINT, [-0.9])
    with pytest.raises(OutputError, match="t covers 1 to"):
        campaign.tell(POINT, growing(POINT, np.logspace(0, 6, 7)))


def test_a_point_that_failed_warns_and_so_do_its_neighbours(tmp_path):
    campaign = told(tmp_path, toys.wave, 24)
    campaign.tell(POINT, failure="tangled")
    for point in (POINT, POINT | {"a": 1.44}):
        assert "have failed" in campaign.predict(point).warnings[0]
    assert not campaign.predict({"a": 1.9, "k": 1.2}).warnings


def test_saved_errors_belong_to_their_runs_whatever_order_they_arrived_in():
    first, second = Bench(toys.ridge), Bench(toys.ridge)
    points = first.design(12)
    first.tell(points[6:]).learner.assess()
    first.tell(points[:6]).learner.assess()
    second.tell(points).learner.restore(first.learner.state)
    model = second.learner.model()
    for run, error in zip(model.validated_runs, model.validation.errors, strict=True):
        predicted = model.fields(model.data.samples[run].params, without=run).flat
        assert model.data.error(predicted, model.data.truth(run)) == pytest.approx(error)


@pytest.mark.slow
def test_a_model_along_columns_is_exported_by_the_process_that_fitted_it(tmp_path):
    simulator = {"initial_state": f"{toys.__file__}:front_start", "options": {"along": "x"}}
    campaign, bench = (
        Campaign(tmp_path / "c", {"parameters": FRONT, "simulator": simulator}),
        Bench(None, FRONT),
    )
    for point in bench.design(8):
        campaign.tell(point, toys.front(point, along="x"))
    campaign.fit()
    assert (
        campaign.export_model(tmp_path / "model").deviation < 0.5 * campaign.status().assessment.space_error
    )
    assert load_model(tmp_path / "model").predict(bench.space.centre)["density"].shape == (7, 32, 48)


def test_an_edited_plug_in_is_fitted_afresh_and_namesakes_are_both_kept(tmp_path):
    def weights(expression):
        for name, body in (("a", expression), ("b", "1.0")):
            (tmp_path / f"{name}.py").write_text(
                f"from toys import ridge\ndef score(e):\n    return {body}\n"
            )
        indicators = [f"{tmp_path}/{name}.py:score" for name in "ab"]
        campaign = Campaign(tmp_path / "c", {"parameters": WAVE, "physics": {"indicators": indicators}})
        campaign.fit()
        return campaign.status().assessment.weights

    told(tmp_path / "c", toys.ridge, 24)
    assert weights("1.0").keys() >= {"a.py:score", "b.py:score"}
    assert weights("abs(e.fields['slope'] - ridge(e.params)['slope']).mean()")["a.py:score"] > 0.3


def test_a_bug_in_a_fit_halts_the_loop_with_the_budget_kept(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from active_rmi.learner.surrogates.pod_gp import PodGP\n"
        "class Full(PodGP):\n"
        "    def fit(self, data):\n"
        "        raise RuntimeError('CUDA out of memory')\n"
    )
    campaign = Campaign(tmp_path / "c", toy_config(), surrogate=f"{tmp_path}/mine.py:Full")
    with pytest.raises(ActiveRmiError, match=r"mine\.py:Full failed: .*out of memory.*line 4"):
        campaign.run(20)
    assert campaign.status().spent == 6


def test_a_surrogate_that_is_named_for_one_call_is_the_one_that_predicts(tmp_path):
    told(tmp_path, toys.wave, 4).fit()
    with pytest.raises(InputError, match="local-gp surrogate needs"):
        Campaign(tmp_path, surrogate="local-gp").predict(POINT)
    assert json.loads((tmp_path / "campaign.json").read_text())["config"]["learner"]["surrogate"] == "auto"


def test_a_field_that_never_changes_or_only_rounds_is_left_out_of_the_error():
    def simulate(p):
        return line(u=wave(p), wall=1e9 * X, total=1 + 1e-14 * wave(p))

    bench = Bench(simulate)
    model = bench.tell(bench.design(8)).learner.model()
    scores = evaluate(model, Bench(simulate).tell(bench.design(4, seed=1)).samples).fields
    assert [score.mean_error is None for score in scores.values()] == [False, True, True]
