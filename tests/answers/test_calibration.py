"""`invert` on traces, histories and quantities, against posteriors that are known in closed form."""

import json

import arviz
import numpy as np
import pytest
import toys
from answers import exact
from helpers import WAVE, told, toy_config
from PIL import Image

from active_rmi import Campaign, InputError, invert, write_posterior
from active_rmi.data.arrays import read_arrays
from active_rmi.testing import problems

TRUTH = {"a": 1.4, "c": 0.3}
TIMES = np.linspace(0.02, 0.98, 25)


@pytest.fixture(scope="module")
def traces(tmp_path_factory):
    return exact.told(tmp_path_factory.mktemp("traces"), exact.probe, 16, {"parameters": exact.BUMP})


def trace(noise=0.05, seed=0, **truth):
    clean = np.interp(TIMES, exact.X, exact.probe(TRUTH | truth)["speed"])
    return {"t": TIMES, "speed": np.random.default_rng(seed).normal(clean, noise)}


def test_a_linear_trace_with_a_normal_prior_has_the_conjugate_posterior(traces):
    prior = exact.BUMP | {
        "a": exact.BUMP["a"] | {"distribution": {"name": "norm", "loc": 1.5, "scale": 0.02}}
    }
    result = invert(
        Campaign(traces.folder, {"parameters": prior}), seen := trace(), noise=0.05, discrepancy=0
    )
    slopes, weight = np.column_stack([TIMES, np.cos(4 * TIMES)]) / 0.05, np.diag([0.02**-2, 0])
    covariance = np.linalg.inv(slopes.T @ slopes + weight)
    draws = np.array([result.samples[name].ravel() for name in "ac"])
    np.testing.assert_allclose(
        draws.mean(axis=1), covariance @ (slopes.T @ seen["speed"] / 0.05 + weight @ [1.5, 0]), atol=0.002
    )
    np.testing.assert_allclose(np.cov(draws), covariance, rtol=0.15)
    assert result.converged and not result.unconstrained


def test_the_command_reads_a_trace_and_writes_what_arviz_opens(cli, traces):
    rows = "".join(f"{t} {v}\n" for t, v in zip(*trace().values(), strict=True))
    found = []
    for top in (
        "#308 m/s\n#time [us] speed[m/s]\n",
        "# t speed\n",
        "Shot 3 at time zero\nTime Velocity\n",
        "",
    ):
        with open("pdv.txt", "w") as file:  # noqa: PTH123
            file.write(top + rows + "7.0 1.0\n")
        found.append(json.loads(cli("invert", "pdv.txt", "--dir", traces.folder, "--json").out)["ranges"])
    assert found[1:] == found[:-1]
    assert "has converged" in cli("invert", "pdv.txt", "--dir", traces.folder, "-o", "post.nc").out
    summary = arviz.summary(arviz.from_netcdf("post.nc"))
    assert summary["mean"].to_dict() == pytest.approx(TRUTH, abs=0.06) and summary["r_hat"].max() <= 1.05
    assert Image.open("post-corner.png").width > 300 and Image.open("post-fit.png").width > 300


def test_a_discrepancy_is_found_and_widens_the_ranges_until_they_hold_the_truth(traces):
    seen = trace(0.005)
    seen["speed"] += 0.1 * np.sin(9 * TIMES)
    trusting, found = (invert(traces, seen, noise=0.005, discrepancy=size) for size in (0, None))
    assert not found.explained and found.discrepancy["speed"] == pytest.approx(0.07, rel=0.4)
    assert all(low < TRUTH[name] < high for name, (low, high) in found.ranges.items())
    assert not trusting.ranges["a"][0] < TRUTH["a"] < trusting.ranges["a"][1]
    assert invert(traces, seen, noise=0.005, discrepancy=0.1).explained
    assert invert(traces, trace(0.005), noise=0.005).discrepancy == {"speed": 0}


def test_frames_a_probe_and_a_quantity_are_taken_together(cli, bumps):
    rng = np.random.default_rng(0)
    for name, time in (("early", 0.25), ("late", 0.8)):
        np.savez(name, u=rng.normal(exact.bump(TRUTH, t=np.array([time]))["u"][0], 0.01))
    np.savetxt(
        "probe.csv",
        np.column_stack([TIMES, 0 * TIMES + 0.5, exact.bump(TRUTH, t=TIMES, x=np.array([0.5]))["u"]]),
        delimiter=",",
        header="t,x,u",
    )
    asked = [
        "invert",
        "early.npz",
        "late.npz",
        "probe.csv",
        "--dir",
        bumps.folder,
        "--noise",
        "u=0.01",
        "--json",
    ]
    both = json.loads(cli(*asked).out)
    assert [answer["probability"] for answer in both["answers"]] == pytest.approx([0.5, 0.5], abs=0.15)
    times = ["--time", "-", "--time", 0.8, "--time", "-"]
    (answer,) = json.loads(cli(*asked, "-q", "tilt=0.25", "--noise", "tilt=0.1", *times, "-o", "p.nc").out)[
        "answers"
    ]
    assert answer["params"] == pytest.approx(TRUTH, abs=0.02)
    assert answer["times"][:2] == pytest.approx([0.25, 0.8], abs=0.02)
    assert "one time for each of the 3" in cli(*asked, "--time", 0.8).err


def test_one_quantity_leaves_a_ring_and_another_leaves_a_parameter_open(bumps):
    ring = invert(bumps, quantities={"bowl": 1.04}, noise=0.004)
    offsets = (ring.samples["a"] - 1.7 + 1j * (ring.samples["c"] + 0.3)).ravel()
    assert np.quantile(abs(offsets), [0.05, 0.95]) == pytest.approx([0.183, 0.216], abs=0.008)
    assert abs(np.mean(offsets / abs(offsets))) < 0.2
    assert invert(bumps, quantities={"tilt": 0.3}, noise=0.05).unconstrained == ["a"]
    assert "taken as exact" in invert(bumps, quantities={"tilt": 0.3}).warnings[0]
    with pytest.raises(InputError, match="something that was measured"):
        invert(bumps)


def test_walkers_that_have_not_mixed_are_owned_up_to(traces, monkeypatch):
    monkeypatch.setattr("active_rmi.analysis.invert.sampling.GREATEST_R_HAT", 1.0001)
    monkeypatch.setattr("active_rmi.analysis.invert.sampling.MOST_STEPS", 400)
    result = invert(traces, trace())
    assert not result.converged and "has not converged" in result.warnings[0]


@pytest.mark.slow
def test_ranges_hold_the_truth_where_the_models_error_outweighs_the_noise(tmp_path):
    campaign, rng, held = exact.told(tmp_path, exact.bump, 12, exact.config()), np.random.default_rng(2), []
    for truth in campaign.config.space.random(40, rng):
        run = exact.bump(truth)
        result = invert(
            campaign, {"t": run["t"], "u": rng.normal(run["u"], 1e-3), "ramp": rng.normal(run["ramp"], 0.3)}
        )
        held += [low <= truth[name] <= high for name, (low, high) in result.ranges.items()]
    assert result.model_error["u"] > 3e-3 and 0.8 <= np.mean(held) < 1


@pytest.mark.slow
@pytest.mark.parametrize("problem", problems.PROBLEMS)
def test_a_whole_run_on_any_domain_is_fitted_and_drawn(tmp_path, problem):
    result = invert(
        told(tmp_path / "c", problem), read_arrays(problem({"a": 1.43, "k": 2.17})), known={"k": 2.17}
    )
    assert result.answers[0].params["a"] == pytest.approx(1.43, abs=0.05)
    assert len(write_posterior(tmp_path / "p.nc", result)) == 3


@pytest.mark.slow
def test_a_budget_is_spent_where_the_posterior_is_and_narrows_it(tmp_path):
    truth, campaign = {"a": 1.6, "k": 3.4}, Campaign(tmp_path, toy_config("chirp"))
    before, after = (
        invert(campaign, toys.chirp(truth), noise={"height": 0.01, "slope": 0.05}, budget=n) for n in (8, 20)
    )
    runs = campaign.status().runs
    assert [run.origin for run in runs] == ["initial"] * 6 + ["posterior"] * 14
    assert np.median([abs(run.params["k"] - 3.4) for run in runs[-8:]]) < 0.05 * np.ptp(
        list(WAVE["k"].values())
    )
    assert np.ptp(after.ranges["k"]) < np.ptp(before.ranges["k"]) / 4
    assert after.answers[0].params == pytest.approx(truth, abs=0.01)
