import json

import numpy as np
import pytest
from answers import exact

from active_rmi import Campaign, InputError, invert, optimize, quantities, reads, sensitivity, simulate
from active_rmi.analysis.intervals import RelativeStd, reach
from active_rmi.data.domain import Grid
from active_rmi.data.fields import Fields, Layout
from active_rmi.simulators.impact.quantities import jet_length, jet_speed

CELL = 0.07


def spike(tip):
    """Copper up to x = 1, and one row that goes on to `tip`. Its velocity is x / 10."""
    x = CELL * (np.arange(50) + 0.5)
    filled = np.clip((np.array([[1.0], [tip]]) - x) / CELL + 0.5, 0, 1)
    velocity = (filled > 0) * (x - CELL * (1 - filled) / 2) / 10
    layout = Layout(("density", "velocity_x"), np.zeros(1), Grid(x=x, y=np.arange(2.0)))
    return Fields(layout, np.array([[8.9 * filled, velocity]]))


def test_the_jet_is_followed_evenly_through_a_cell():
    tips = 2 + CELL * np.linspace(0, 1, 21)
    lengths, speeds = (np.array([measure(spike(tip)) for tip in tips]) for measure in (jet_length, jet_speed))
    assert lengths == pytest.approx(tips - 1, abs=CELL / 5)
    assert speeds == pytest.approx(tips / 10, abs=CELL / 10)
    for rates in (np.diff(lengths) / np.diff(tips), 10 * np.diff(speeds) / np.diff(tips)):
        assert 0.3 < rates.min() < rates.max() < 2.5


@pytest.mark.slow
def test_a_real_jet_lengthens_evenly_and_its_tip_has_the_speed_that_is_measured():
    run = simulate({"b": 0.175, "q": 12, "s": 1}, "impact")
    late = [Fields(run.layout.at(np.array([frame])), run.values[[frame]]) for frame in range(38, 51)]
    lengths, t = np.array([jet_length(fields) for fields in late]), run["t"][38:]
    assert np.abs(lengths - np.polyval(np.polyfit(t, lengths, 2), t)).max() < 0.1 * CELL
    tips = [run["x"][np.flatnonzero(run["density"][frame].max(axis=0) > 1)[-1]] for frame in (30, 50)]
    assert jet_speed(late[-1]) == pytest.approx(np.diff(tips)[0] / (run["t"][50] - run["t"][30]), rel=0.12)


@pytest.mark.parametrize("count", [3, 8, 9, 48])
def test_intervals_hold_nine_new_misses_in_ten_however_few_runs_set_them(count):
    misses = np.random.default_rng(0).normal(size=(count + 1, 20_000))
    assert (np.abs(misses[0]) < reach(misses[1:])).mean() == pytest.approx(0.9, abs=0.01)


def test_doubt_is_one_at_a_typical_point_after_the_default_design(tmp_path):
    campaign = Campaign(tmp_path, exact.config())
    for run in campaign.ask(8):
        campaign.tell(run, exact.bump(run.params))
    assert 0.3 < RelativeStd(campaign.model())(np.random.default_rng(0).random((64, 2))).mean() < 3


def test_a_new_quantity_is_predicted_with_an_interval_and_a_run_gives_its_own_value(bumps):
    run = bumps.store.runs()[3]
    points = [{"a": 1.4, "c": 0.5}, run.params, {"a": 2.2, "c": 0}]
    (result,) = quantities(bumps, lambda fields: fields["ramp"][0, 0] ** 2, points=points).values()
    predicted, simulated, outside = result.values
    assert predicted.low < predicted.value < predicted.high < predicted.low + 0.05
    assert (predicted.value, predicted.simulated) == (pytest.approx(1.96, abs=0.01), False)
    assert simulated.simulated
    assert simulated.low == simulated.high == pytest.approx(run.params["a"] ** 2)
    assert "extrapolation" in outside.warnings[0]


def test_a_rough_function_of_smooth_fields_is_taken_from_the_fields(bumps):
    (result,) = quantities(bumps, lambda fields: np.sin(25 * np.ptp(fields["ramp"][0]))).values()
    assert result.method != "direct"
    assert result.cross_validated["fields"].mean_error < result.cross_validated["direct"].mean_error / 5


def test_a_peak_that_the_fields_blur_is_modelled_directly(tmp_path):
    def pulse(params):
        x = np.linspace(0, 1, 400)
        u = params["a"] * np.exp(-(((x - 0.5 - 0.4 * params["c"]) / 0.02) ** 2))
        return {"t": exact.T[:1], "x": x, "u": u[None]}

    campaign = exact.told(tmp_path, pulse, 12, {"parameters": exact.BUMP})
    (result,) = quantities(campaign, lambda fields: fields["u"].max(), points=[{"a": 1.3, "c": 0.1}]).values()
    assert result.method == "direct"
    assert result.values[0].value == pytest.approx(1.3, abs=0.02)


def test_the_command_scores_held_out_runs_and_reads_points(cli, bumps, tmp_path):
    others = exact.told(tmp_path / "others", exact.bump, 12, exact.config(), seed=5)
    (tmp_path / "points.csv").write_text("a;c\n1,5;0,25\n")
    (tmp_path / "mine.py").write_text(
        "def level(fields):\n    print('hm')\n    return fields['ramp'][0, 0]\n"
    )
    asked = ["quantities", "--dir", bumps.folder, "--held-out", others.folder, "--points", "points.csv"]
    (result,) = json.loads(cli(*asked, "-q", "mine.py:level", "--json").out).values()
    score = result["held_out"][result["method"]]
    assert (score["runs"], score["mean_error"] < 0.005, score["coverage"] > 0.6) == (12, True, True)
    assert result["values"][0]["value"] == pytest.approx(1.5, abs=0.005)
    (tmp_path / "more.toml").write_text(
        "[parameters]\na = {low = 1, high = 2}\nc = {low = -1, high = 1}\n"
        '[quantities]\n"up\\u001b[2J" = { function = "mine.py:level", units = "m" }\n'
    )
    text = cli(*asked, "--config", "more.toml").out
    assert all(
        words in text for words in ("up [2J has", " m over 24 runs", "(in use)", "12 held out", "predicted")
    )


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda fields: fields["pressure"], "failed on the run at .*KeyError.*fields u, ramp"),
        (lambda fields: fields["u"], r"one finite number, but gave an array of shape \(11, 60\)"),
        (lambda fields: np.nan, "one finite number, but gave nan"),
        (lambda fields: None, "one finite number, but gave None"),
        (reads(frames=[11])(lambda fields: 1), "from -11 to 10"),
        ("length", "not one of the quantities: bowl, tilt"),
        ("missing.py:length", "there is no file"),
    ],
)
def test_a_bad_quantity_is_named(bumps, function, message):
    with pytest.raises(InputError, match=message):
        quantities(bumps, function)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["quantities", "--dir", "nowhere"], "There is no campaign"),
        (["optimize", "--dir", "nowhere"], "There is no campaign"),
        (["optimize", "--budget", 9, "--config", "burgers"], "No quantity is named"),
        (["optimize", "--budget", 9, "--confirm", 2], "either --budget or --confirm"),
        (["optimize", "--confirm", -1], "Confirm 0 to 32"),
        (["optimize", "--budget", 0], "The budget must be"),
        (["sensitivity", "--dir", "nowhere"], "There is no campaign"),
    ],
)
def test_bad_input_writes_nothing(cli, tmp_path, arguments, message):
    result = cli(*arguments)
    assert (result.code, result.out, list(tmp_path.iterdir())) == (2, "", [])
    assert message in result.err


def test_indices_of_a_sum_of_squares(cli, bumps):
    a, c = np.linspace(1, 2, 10_001), np.linspace(-1, 1, 10_001)
    variances = np.array([((a - 1.7) ** 2).var(), ((c + 0.3) ** 2).var()])
    result = sensitivity(bumps, "bowl", samples=64)
    for name, share in zip("ac", variances / variances.sum(), strict=True):
        for index in (result.first_order[name], result.total[name]):
            assert index.value == pytest.approx(share, abs=0.05)
            assert index.with_model_error[0] <= index.interval[0] <= share <= index.interval[1]
    assert "The model's error is" in cli("sensitivity", "--dir", bumps.folder, "--samples", 16).out
    with pytest.raises(InputError, match="power of two"):
        sensitivity(bumps, samples=100)
    with pytest.raises(InputError, match="same in every run"):
        sensitivity(bumps, lambda fields: 3)


@pytest.mark.slow
@pytest.mark.parametrize(("runs", "tolerance"), [(60, None), (200, 0.03)])
def test_ishigami_through_a_campaign(tmp_path, runs, tolerance):
    parameters = {name: {"low": -np.pi, "high": np.pi} for name in "abc"}
    campaign = exact.told(tmp_path, exact.ishigami, runs, {"parameters": parameters})
    result = sensitivity(campaign, exact.first_cell, samples=1024)
    first, second, both = (1 + np.pi**4 / 50) ** 2 / 2, 49 / 8, 0.01 * np.pi**8 * 8 / 225
    shares = np.array([first, second, 0, first + both, second, both]) / (first + second + both)
    indices = [*result.first_order.values(), *result.total.values()]
    print(runs, result.model_error, np.abs([index.value for index in indices] - shares).max())
    for index, share in zip(indices, shares, strict=True):
        assert index.with_model_error[0] <= share <= index.with_model_error[1]
    if tolerance:
        assert [index.value for index in indices] == pytest.approx(shares, abs=tolerance)
    assert (result.model_error < 0.1) == bool(tolerance)


@pytest.mark.slow
@pytest.mark.parametrize(("dimension", "runs"), [(1, 4), (10, 30)])
def test_every_answer_holds_for_few_and_many_parameters(tmp_path, dimension, runs):
    names = [f"p{index}" for index in range(dimension)]

    def echo(params):
        return {"t": exact.T[:1], "x": exact.X[:20], "u": np.resize(list(params.values()), (1, 20))}

    campaign = exact.told(tmp_path, echo, runs, {"parameters": {n: {"low": 0, "high": 1} for n in names}})
    indices = sensitivity(campaign, exact.first_cell, samples=64).total
    assert [index.value for index in indices.values()] == pytest.approx(np.eye(dimension)[0], abs=0.06)
    assert optimize(campaign, exact.first_cell).unconfirmed[0].params["p0"] < 0.01
    truth = dict(zip(names, np.linspace(0.3, 0.7, dimension), strict=True))
    assert invert(campaign, echo(truth)).answers[0].params == pytest.approx(truth, abs=0.02)
