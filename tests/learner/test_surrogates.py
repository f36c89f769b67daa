from functools import partial

import numpy as np
import pytest
import toys
from helpers import FRONT, WAVE, Bench
from scipy.ndimage import gaussian_filter1d

from active_rmi import InputError
from active_rmi.data import sizes
from active_rmi.learner import dataset, selection
from active_rmi.learner.scoring import evaluate
from active_rmi.learner.surrogates.local import lines


def front_bench(runs, simulate=toys.front, parameters=FRONT, start=toys.front_start, **settings):
    bench = Bench(simulate, parameters, start, **settings)
    return bench.tell(bench.design(runs))


def metric(bench):
    bench.learner.model()
    return bench.learner.state["surrogate"]["members"]["local-gp"]["metric"]


@pytest.fixture(scope="module")
def front():
    return front_bench(16)


@pytest.fixture(scope="module")
def unseen(front):
    return front.design(24, seed=1)


def test_the_local_model_is_chosen_and_beats_pod_with_four_times_the_runs(front, unseen):
    assert front.learner.model().surrogate.name == "local-gp"
    assert front.errors(unseen).mean() < front_bench(64, surrogate="pod-gp").errors(unseen).mean() / 2


def test_the_axis_and_the_mirror_are_found_from_the_runs(front, unseen):
    turned = front_bench(16, partial(toys.front, along="x"), start=partial(toys.front_start, along="x"))
    assert (metric(front)["axis"], metric(front)["parity"]) == ("y", [1, 1, -1, 1])
    assert (metric(turned)["axis"], metric(turned)["parity"]) == ("x", [1, -1, 1, 1])
    assert turned.errors(unseen).mean() == pytest.approx(front.errors(unseen).mean(), rel=0.2)


def test_mirror_images_are_not_used_where_a_wind_breaks_them():
    def windy(params):
        output = toys.front(params)
        for frame, values in enumerate(output["density"]):
            values[:] = values[np.clip(np.arange(48) - frame // 2, 0, None)]
        return output

    assert metric(front_bench(12, windy))["parity"] is None


def test_a_parameter_that_the_initial_state_does_not_show_is_learned():
    bench = front_bench(24, parameters=FRONT | {"speed": {"low": 0.1, "high": 0.4}})
    assert metric(bench)["axis"] == "y" and np.argmax(metric(bench)["log_extras"]) == 3
    slow, fast = ({"depth": 0.06, "k": 22, "phase": 1, "speed": speed} for speed in (0.15, 0.35))
    gap = np.abs(bench.truth(slow).values - bench.truth(fast).values).mean()
    for point in (slow, fast):
        assert np.abs(bench.learner.predict(point).values - bench.truth(point).values).mean() < 0.1 * gap


def test_auto_is_no_worse_than_pod_when_the_initial_state_tells_nothing():
    def start(params):
        return {"height": np.ones((8, 16))}

    auto, pod = (front_bench(20, toys.wave, WAVE, start, surrogate=name) for name in ("auto", "pod-gp"))
    points = auto.design(10, seed=1)
    assert auto.errors(points).mean() <= 1.1 * pod.errors(points).mean() < 1e-3


def test_the_local_model_says_what_it_needs():
    with pytest.raises(InputError, match=r"needs simulator\.initial_state"):
        front_bench(4, start=None, surrogate="local-gp").learner.model()


def test_an_initial_state_on_another_grid_is_named():
    with pytest.raises(InputError, match=r"\(32, 48\), but \(y, x\) is \(48, 32\)"):
        front_bench(4, start=lambda params: {"density": np.ones((32, 48))}).learner.model()


@pytest.mark.parametrize("surrogate", ["local-gp", "pod-gp"])
def test_predictions_are_physical_and_a_run_left_out_is_not_seen(surrogate, unseen):
    bench = front_bench(8, surrogate=surrogate)
    for point in unseen[:5]:
        prediction = bench.learner.predict(point)
        empty = prediction["density"] == 0
        assert (
            prediction["density"].min() == 0
            and np.isfinite(prediction.std).all()
            and prediction.std.min() > 0
        )
        assert not prediction["velocity_x"][empty].any() and not prediction["velocity_y"][empty].any()
    model = bench.learner.model()
    data, point = model.data, model.data.points[3]
    before = model.surrogate.estimate(point, data.subsample, without=3).mean
    held = data.table(data.subsample) if surrogate == "pod-gp" else model.surrogate._lines.subsample
    held[3] += 100
    assert (model.surrogate.estimate(point, data.subsample, without=3).mean == before).all()
    assert (model.surrogate.estimate(point, data.subsample).mean > before + 5).any()


def test_the_error_estimate_and_the_intervals_are_calibrated(front, unseen):
    held_out = Bench(toys.front, FRONT).tell(unseen).samples
    result = evaluate(front.learner.model(), held_out)
    assert result.mean_error == pytest.approx(front.errors(unseen).mean(), rel=1e-4)
    assert (
        result.mean_error < result.interface_error and result.mean_error < result.nearest_run_mean_error / 5
    )
    assert result.correlations["estimated_error"] > 0.7
    assert 0.8 < result.coverage < 0.97
    assessment = front.learner.assess()
    assert assessment.space_error == pytest.approx(result.mean_error, rel=0.4)
    assert assessment.error_bound > assessment.space_error


def test_a_saved_state_and_small_chunks_give_the_same_predictions(front, unseen, monkeypatch):
    front.learner.assess()
    expected = list(front.learner.model().predict(unseen[:3]))
    monkeypatch.setattr(selection, "TABLE_BYTES", 1e6)
    monkeypatch.setattr(dataset, "READ_BYTES", 5e4)
    again = front_bench(16)
    again.learner.restore(front.learner.state)
    model = again.learner.model()
    assert len(selection.in_groups(model.data.all_frames, model.surrogate.frame_bytes())) > 2
    for got, wanted in zip(model.predict(unseen[2::-1]), expected[::-1], strict=True):
        np.testing.assert_allclose(got.values, wanted.values, atol=1e-6)
        np.testing.assert_allclose(got.std, wanted.std, atol=1e-6)
        assert got.estimated_error == wanted.estimated_error


@pytest.mark.parametrize("surrogate", ["local-gp", "pod-gp"])
def test_duplicate_points_and_constant_fields_are_fitted(surrogate):
    def simulate(params):
        return toys.front(params) | {"zero": np.zeros((7, 48, 32)), "same": np.full((7, 48, 32), 3e5)}

    bench = front_bench(5, simulate, surrogate=surrogate)
    bench.tell(bench.design(2))
    prediction = bench.learner.predict(bench.design(1, seed=1)[0])
    assert not prediction["zero"].any() and np.allclose(prediction["same"], 3e5, rtol=1e-5)
    assert 0 < prediction.estimated_error < 0.2


@pytest.mark.parametrize("surrogate", ["local-gp", "pod-gp"])
def test_runs_that_are_all_the_same_are_fitted(surrogate):
    point = {"depth": 0.06, "k": 22, "phase": 1}
    bench = front_bench(
        8, lambda _: toys.front(point), start=lambda _: toys.front_start(point), surrogate=surrogate
    )
    assert len(bench.learner.ask(2)) == 2 and bench.learner.trouble is None
    assert bench.errors([point]).max() < 1e-3


def test_in_one_dimension_each_cell_is_a_sample():
    x, t = (np.arange(96) + 0.5) / 96, np.linspace(0, 1, 5)

    def start(params):
        return {"u": params["a"] * np.cos(20 * params["k"] * x)}

    def diffuse(params):
        u = start(params)["u"]
        return {"t": t, "x": x, "u": [gaussian_filter1d(np.tanh(u), 0.5 + 2 * time) for time in t]}

    auto, pod = (front_bench(10, diffuse, WAVE, start, surrogate=name) for name in ("auto", "pod-gp"))
    points = auto.design(8, seed=1)
    assert auto.errors(points).mean() < pod.errors(points).mean() / 10


def test_a_simulator_that_gives_velocity_in_a_vacuum_is_followed():
    def simulate(params):
        return toys.front(params) | {"velocity_x": np.full((7, 48, 32), params["depth"])}

    prediction = front_bench(8, simulate, surrogate="pod-gp").learner.predict(
        {"depth": 0.06, "k": 22, "phase": 1}
    )
    assert prediction["density"].min() == 0 and prediction["velocity_x"].min() > 0.03


@pytest.mark.parametrize("along", ["y", "x"])
def test_a_large_grid_is_fitted_on_a_subsample_and_predicted_whole(along, front, unseen, monkeypatch):
    monkeypatch.setattr(sizes, "MOST_RUN_VALUES", 12_000)
    monkeypatch.setattr(lines, "SAMPLED_LINES", 24)
    thin = front_bench(16, partial(toys.front, along=along), start=partial(toys.front_start, along=along))
    data = thin.learner.model().data
    assert data.table(data.subsample).shape == (16, 7, 4, 384)
    error = thin.errors(unseen).mean()
    assert error < 2 * front.errors(unseen).mean()
    assert thin.learner.assess().space_error == pytest.approx(error, rel=0.4)


def test_some_frames_are_those_of_the_whole_history(front, unseen):
    model = front.learner.model()
    whole = next(model.predict(unseen[:1]))
    some = next(model.predict(unseen[:1], whole["t"][[5, 1, 2]]))
    np.testing.assert_array_equal(some.values, whole.values[[5, 1, 2]])
    np.testing.assert_array_equal(some.std, whole.std[[5, 1, 2]])
    np.testing.assert_array_equal(model.fields(unseen[0]).values, whole.values)
