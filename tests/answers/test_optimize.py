import json
import os
import subprocess

import numpy as np
import pytest
from answers import exact
from helpers import COMMAND
from scipy.spatial.distance import pdist

from active_rmi import Campaign, InputError, optimize
from active_rmi.analysis.lookup import find_quantity
from active_rmi.analysis.optimize import Aim
from active_rmi.analysis.optimize.limits import find_limits
from active_rmi.data.run import Proposal

STAIRS = {"n": {"low": 1, "high": 9, "integer": True}, "rate": {"low": 0.01, "high": 100, "scale": "log"}}


def test_the_best_point_is_confirmed_by_a_run_that_joins_the_campaign(cli, own_bumps):
    result = json.loads(cli("optimize", "--dir", own_bumps.folder, "--confirm", 1, "--json").out)
    best = result["best"]
    assert best["params"] == pytest.approx({"a": 1.7, "c": -0.3}, abs=0.02)
    assert (best["simulated"], best["predicted"]) == pytest.approx((1, 1), abs=0.002)
    assert (result["tried"], result["unconfirmed"], result["units"]) == ([best], [], "cm")
    last = own_bumps.store.runs()[-1]
    assert (last.id, last.origin, last.state) == (best["run"], "minimize bowl", "completed")


@pytest.mark.slow
def test_with_no_simulator_the_answer_is_called_unconfirmed(cli, tmp_path):
    campaign = exact.told(tmp_path / "data", exact.stairs, 10, {"parameters": STAIRS})
    (tmp_path / "mine.py").write_text(
        "def peak(fields):\n    u = fields['u'][0]\n    return -(u[0] - 6.2) ** 2 - (u[-1] - 1) ** 2\n"
    )
    best = optimize(campaign, "mine.py:peak", maximize=True).unconfirmed[0]
    assert best.params == {"n": 6, "rate": pytest.approx(10, rel=0.1)}
    assert (best.simulated, best.predicted) == (None, pytest.approx(-0.04, abs=0.02))
    assert "UNCONFIRMED" in cli("optimize", "-q", "mine.py:peak", "--maximize", "--dir", "data").out
    with pytest.raises(InputError, match="no simulator"):
        optimize(campaign, "mine.py:peak", confirm=1)
    assert len(campaign.store.runs()) == 10


@pytest.mark.slow
def test_a_batch_keeps_away_from_pending_points_and_crashes(own_bumps):
    for a in (1.62, 1.7, 1.8):
        for c in (-0.5, -0.3, -0.1):
            own_bumps.tell({"a": a, "c": c}, failure="crashed")
    learner, aim = own_bumps._planner.learner, Aim(find_quantity(own_bumps.config, "bowl"), False)
    (first,) = learner.ask(1, strategy=aim)
    points = own_bumps.config.space.to_unit(
        p.params for p in [first, *learner.ask(2, [first.params], strategy=aim)]
    )
    assert (learner.model().failures.chance(points) < 0.5).all()
    assert len(np.unique(points, axis=0)) == 3


@pytest.mark.slow
def test_an_interrupted_confirmation_is_finished_and_not_repeated(own_bumps):
    own_bumps.store.add(Proposal({"a": 1.7, "c": -0.3}, "minimize bowl"))
    own_bumps.tell({"a": 3, "c": 0}, exact.bump({"a": 1.7, "c": -0.3}))  # as good, but out of bounds
    result = optimize(own_bumps)
    assert (result.runs, result.best.run, result.best.simulated) == (26, 24, pytest.approx(1))


@pytest.mark.slow
def test_a_budget_is_spent_on_the_goal_up_to_where_runs_crash_and_resumes(tmp_path):
    campaign = Campaign(tmp_path, exact.config(crash_above=1.8))
    assert optimize(campaign, budget=10, sync=True).best.simulated < 1.05
    result = optimize(tmp_path, budget=14, sync=True)
    assert result.best.simulated == pytest.approx(1, abs=1e-3)
    status = campaign.status()
    assert (status.spent, len(result.tried), campaign.store.config.learner.strategy) == (14, 8, "hybrid")
    assert status.failed >= 1
    assert optimize(tmp_path, budget=14) == result


@pytest.mark.slow
def test_a_users_file_reaches_ray_and_another_package_named_pyro_does_no_harm(own_bumps, tmp_path):
    (tmp_path / "pyro.py").touch()
    (tmp_path / "mine.py").write_text("def level(fields):\n    return fields['ramp'][0, -1]\n")
    arguments = ["optimize", "-q", "mine.py:level", "--maximize", "--budget", "1", "--executor", "ray"]
    result = subprocess.run(
        [*COMMAND, *arguments, "--dir", own_bumps.folder],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])},
        capture_output=True,
        text=True,
    )
    assert "The greatest level of 25 simulations is 3, in run 24:\n  a=2 c=1\n" in result.stdout, (
        result.stderr
    )


def test_a_limit_on_another_quantity_moves_the_optimum_onto_it(cli, own_bumps):
    asked = ["optimize", "--dir", own_bumps.folder, "--limit", "tilt >= 0.1"]
    result = json.loads(cli(*asked, "--confirm", 2, "--json").out)
    assert result["feasible"] and result["best"]["limited"]["tilt"] >= 0.1
    assert result["best"]["params"] == pytest.approx({"a": 1.7, "c": 0.1}, abs=0.03)
    assert "NO RUN is within" in cli(*asked, "--limit", "tilt>2", "--confirm", 0).out
    for limit, message in (
        ("tilt=1", "Write a limit as"),
        ("tilt<0", "leave it a range"),
        ("u<1", "not one of"),
    ):
        assert message in cli(*asked, "--limit", limit).err


def test_a_batch_keeps_its_points_apart_and_within_the_limits(bumps):
    aim = Aim(find_quantity(bumps.config, "bowl"), False, find_limits(bumps.config, {"tilt": (0.1, None)}))
    points = [
        proposal.params for proposal in Campaign.open(bumps.folder)._planner.learner.ask(10, strategy=aim)
    ]
    assert pdist(bumps.config.space.to_unit(points)).min() > 0.03
    assert points[0] == pytest.approx({"a": 1.7, "c": 0.1}, abs=0.05)


def test_a_quantity_that_cannot_be_measured_costs_one_run_at_most(tmp_path):
    campaign = Campaign(tmp_path / "c", exact.config())
    with pytest.raises(InputError, match="must take the fields alone"):
        optimize(campaign, lambda fields, depth: 0, budget=12)
    assert not campaign.store.exists()
    for _ in range(2):
        with pytest.raises(InputError, match="KeyError"):
            optimize(campaign, limits={lambda fields: fields["density"]: (0, 1)}, budget=12)
        assert campaign.status().spent == 1
