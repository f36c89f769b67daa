import csv
import json

import numpy as np
import pytest
import toys
from helpers import WAVE, Bench, toy_config, toy_file

from active_rmi import InputError, compare
from active_rmi.analysis.compare.statistics import curve
from active_rmi.data.arrays import read_arrays
from active_rmi.io.runfile import write_run

BUDGETS = np.array([8, 16, 24, 32, 48, 64])


def noisy(runs, seeds, rng):
    return np.exp(rng.normal(0, 0.03, (seeds, 1)) + rng.normal(0, 0.02, (seeds, len(runs)))) / np.sqrt(runs)


def test_runs_saved_are_recovered_with_their_sign():
    rng = np.random.default_rng(0)
    faster, baseline = noisy(2 * BUDGETS, 10, rng), noisy(BUDGETS, 10, rng)
    better, worse = curve(BUDGETS, faster, baseline), curve(BUDGETS, baseline, faster)
    assert (better.verdict, worse.verdict) == ("better", "worse")
    assert 0 < better.runs_saved.low < 32 < better.runs_saved.high < 40
    assert worse.runs_saved.value == -better.runs_saved.value
    assert better.ratio[2].low < 0.5**0.5 < better.ratio[2].high
    assert curve(BUDGETS, faster[:1], baseline[:1]).verdict == "too few seeds"


@pytest.mark.parametrize("seeds", [3, 10])
def test_equal_strategies_are_seldom_called_different(seeds):
    rng = np.random.default_rng(1)
    verdicts = [
        curve(BUDGETS, noisy(BUDGETS, seeds, rng), noisy(BUDGETS, seeds, rng)).verdict for _ in range(200)
    ]
    assert verdicts.count("no difference") >= 184


@pytest.mark.slow
def test_live_campaigns_on_ray_share_every_simulation_and_resume(cli, tmp_path):
    config = toy_file(tmp_path, extra=f"options = {{ log = '{tmp_path}/log' }}")
    command = (
        "compare",
        "--strategies",
        "variance,sobol,sobol",
        "--seeds",
        2,
        "--config",
        config,
        "--dir",
        "c",
    )
    done = cli(*command, "--budget", 8, "--held-out", 4, "--round-size", 2, "--workers", 2)
    assert done.code == 0
    assert [line.endswith("no difference") for line in done.out.splitlines() if "(2)" in line] == [True] * 2
    first = json.loads((tmp_path / "c/comparison.json").read_text())["entries"]
    assert cli(*command, "--budget", 10, "--held-out", 4, "--executor", "local").code == 0
    simulated = (tmp_path / "log").read_text().splitlines()
    assert len(simulated) == len(set(simulated)) <= 4 + 2 * (6 + 2 * 4)
    second = json.loads((tmp_path / "c/comparison.json").read_text())["entries"]
    assert [row[:2] for row in second["variance"]["mean"]["by_seed"]] == first["variance"]["mean"]["by_seed"]
    assert second["variance"]["mean"]["error"][0] == second["sobol"]["mean"]["error"][0]
    with (tmp_path / "c/comparison.csv").open() as file:
        assert len(list(csv.DictReader(file))) == 3 * 2 * 3
    assert (tmp_path / "c/learning-curves.png").read_bytes().startswith(b"\x89PNG")
    refused = cli(*command, "--budget", 10, "--held-out", 5)
    assert refused.code == 2 and "held-out runs: 4" in refused.err


@pytest.fixture
def pool(tmp_path):
    (tmp_path / "pool").mkdir()
    for index, point in enumerate(Bench(toys.wave).design(40)):
        write_run(tmp_path / f"pool/{index}.h5", point, read_arrays(toys.wave(point)), {})
    return tmp_path / "pool"


def test_a_pool_is_replayed_with_no_simulator_and_surrogates_are_compared(pool, tmp_path):
    (tmp_path / "mine.py").write_text(
        "from active_rmi.learner.surrogates.pod_gp import PodGP\n"
        "class Dim(PodGP):\n"
        "    def predict(self, *arguments, **keywords):\n"
        "        return 0.9 * super().predict(*arguments, **keywords)\n"
    )
    surrogates = ["pod-gp", f"{tmp_path}/mine.py:Dim"]
    terms = {"config": {"parameters": WAVE}, "pool": pool, "executor": "local", "round_size": 5}
    result = compare(tmp_path / "c", budget=16, seeds=3, surrogates=surrogates, **terms)
    assert (result.baseline, result.held_out, result.replayed) == ("pod-gp", 8, True)
    assert result.entries["mine.py:Dim"]["mean"].verdict == "worse"
    assert not list((tmp_path / "c").rglob("*.h5"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"budget": 36}, "too few for a budget of 36"),
        ({"budget": 6}, "past the initial design"),
        ({"seeds": 0}, "seeds"),
        ({"strategies": ["best"]}, "not one of the strategies"),
        ({"strategies": []}, "Say what to compare"),
        ({"pool": "nowhere"}, "not a folder"),
    ],
)
def test_bad_terms_are_refused_before_anything_is_written(pool, tmp_path, change, message):
    terms = {"budget": 8, "seeds": 2, "strategies": ["ivr"], "config": toy_config(), "pool": pool}
    with pytest.raises(InputError, match=message):
        compare(tmp_path / "c", **terms | change)
    assert not (tmp_path / "c").exists()
