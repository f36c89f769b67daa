import json

import numpy as np
import pytest
import xarray
from answers import exact
from helpers import told
from PIL import Image
from scipy.stats import norm

from active_rmi import Campaign, InputError, propagate, write_propagation
from active_rmi.testing import problems

NORMAL = {
    "a": exact.BUMP["a"] | {"distribution": {"name": "norm", "loc": 1.5, "scale": 0.1}},
    "c": exact.BUMP["c"] | {"distribution": {"name": "norm", "loc": 0.2, "scale": 0.15}},
}


def test_a_linear_field_has_the_statistics_of_a_normal_under_another_configs_distributions(bumps):
    campaign = Campaign(bumps.folder, exact.config(parameters=NORMAL))
    result = propagate(campaign, "tilt", thresholds={"TILT": [0.2, 0.35]}, times=[0.5])
    mean, std = 1.5 + 0.2 * exact.X, np.hypot(0.1, 0.15 * exact.X)
    for name, truth in {
        "mean": mean,
        "std": std,
        "q05": mean - 1.645 * std,
        "q50": mean,
        "q95": mean + 1.645 * std,
    }.items():
        np.testing.assert_allclose(result.fields[f"ramp_{name}"][0], truth, atol=0.012)
    assert 0 < result.model_error["ramp"] < result.spread["ramp"] / 20 and not result.warnings
    tilt = result.quantities["tilt"]
    assert (tilt.mean, tilt.std, tilt.quantiles["q95"]) == pytest.approx((0.2, 0.15, 0.447), abs=0.005)
    for passing, truth in zip(tilt.exceedances, norm.sf([0, 1]), strict=True):
        assert passing.interval[0] <= passing.chance == pytest.approx(truth, abs=0.01)
        assert passing.chance <= passing.interval[1]
    assert bumps.store.config.space.parameters["a"].distribution is None


def test_frames_in_groups_give_the_same(bumps, monkeypatch):
    whole = propagate(bumps, "tilt", samples=32).fields.values
    monkeypatch.setattr("active_rmi.analysis.propagate.HELD_BYTES", 50_000)
    np.testing.assert_allclose(
        propagate(bumps, "tilt", samples=32).fields.values, whole, rtol=1e-5, atol=1e-6
    )


def test_the_command_writes_named_arrays_and_draws_them(cli, bumps):
    asked = ["propagate", "--dir", bumps.folder, "--samples", 64, "--threshold", "tilt=0.5"]
    text = cli(*asked, "-o", "stats.nc", "-o", "stats.png", "-o", "stats.pvd").out
    assert "tilt is above 0.5 with a chance of 25.0%" in text and Image.open("stats.png").width > 1000
    with xarray.open_dataset("stats.nc") as stats:
        assert stats["u_mean"].dims == stats["u_std"].dims == stats["u_model_std"].dims == ("t", "x")
        assert float(stats["tilt_samples"].std()) == pytest.approx(3**-0.5, abs=0.01)
    assert json.loads(cli(*asked, "--json").out)["quantities"]["bowl"]["units"] == "cm"
    for words, message in (
        ("-o s.csv", "End its name"),
        ("--threshold u=1", "one of the quantities"),
        ("--times 9", "never"),
    ):
        assert message in cli(*asked, *words.split()).err


@pytest.mark.slow
@pytest.mark.parametrize("problem", problems.PROBLEMS)
def test_every_kind_of_domain_agrees_with_the_simulator_and_is_drawn(tmp_path, problem):
    campaign = told(tmp_path / "c", problem, 24)
    narrow = {"a": {"low": 1, "high": 2}, "k": {"low": 1, "high": 3}}
    result = propagate(Campaign(campaign.folder, {"parameters": narrow}), samples=64)
    points = Campaign(campaign.folder, {"parameters": narrow}).config.space
    runs = np.ma.array(
        [np.ma.masked_invalid(problem(point)["u"]) for point in points.points(points.sobol(64, 0))]
    )
    for name, truth in (("u_mean", runs.mean(axis=0)), ("u_std", runs.std(axis=0))):
        assert np.ma.abs(np.ma.masked_invalid(result.fields[name]) - truth).mean() < 0.02 * np.ptp(
            runs.compressed()
        )
    for name in ("s.nc", "s.png"):
        write_propagation(tmp_path / name, result)


def test_what_lies_beyond_the_campaign_is_said_and_other_parameters_are_refused(bumps):
    wide = Campaign(bumps.folder, {"parameters": exact.BUMP | {"a": {"low": 1, "high": 3}}})
    assert "50.0% of the samples lie beyond" in propagate(wide, samples=16).warnings[0]
    with pytest.raises(InputError, match="must be the campaign's: a, c"):
        propagate(Campaign(bumps.folder, {"parameters": {"a": exact.BUMP["a"]}}))
