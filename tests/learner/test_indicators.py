import numpy as np
import pytest
import toys
from helpers import Bench

from active_rmi import InputError
from active_rmi.data.arrays import read_arrays
from active_rmi.data.evidence import Evidence
from active_rmi.learner.indicators.continuity import continuity, weak_continuity
from active_rmi.learner.indicators.inadmissible import inadmissible
from active_rmi.learner.indicators.initial_mismatch import initial_mismatch
from active_rmi.learner.indicators.totals import ROUNDING, mass_variance, momentum_variance
from active_rmi.learner.uncertainty.error_model import ErrorModel

T, Y, X = np.linspace(0, 0.1, 5), np.arange(60) / 60, np.arange(96) / 48


def evidence(density, u=1.0, v=-0.5, conserved=("mass", "momentum_x"), initial=None, roles=None):
    t, y, x = np.meshgrid(T, Y, X, indexing="ij")
    arrays = {"density": density(t, y, x) + 0 * t, "velocity_x": u + 0 * t, "velocity_y": v + 0 * t}
    fields = read_arrays({"t": T, "y": Y, "x": X} | arrays)
    roles = {name: name for name in arrays} if roles is None else roles
    return Evidence(
        {}, fields, fields, np.arange(4), dict.fromkeys(arrays, 1.0), initial or {}, roles, conserved
    )


def carried(t, y, x):
    return 2 + np.sin(np.pi * (x - t)) * np.cos(2 * np.pi * (y + 0.5 * t))


def test_an_exact_flow_violates_nothing_and_a_wrong_velocity_does():
    assert continuity(evidence(carried)) < 0.01 * continuity(evidence(carried, u=-0.5, v=1.0))
    assert mass_variance(evidence(carried)) == momentum_variance(evidence(carried)) == ROUNDING


def test_a_known_source_of_mass_is_measured_exactly():
    leaking = evidence(lambda t, y, x: 1 + 3 * x + 5 * y + 7 * t)
    assert continuity(leaking) == pytest.approx((7 + 3 - 2.5) * 0.1, rel=1e-3)
    assert weak_continuity(leaking) == pytest.approx(continuity(leaking), rel=1e-3)
    growing = evidence(lambda t, y, x: 1 + t)
    assert mass_variance(growing) == pytest.approx(T.var() / 1.05**2, rel=1e-3)


def test_the_weak_form_forgives_a_sharp_front():
    front = evidence(lambda t, y, x: 1 + (np.sin(5 * np.pi * (x - 1.3 * t)) > 0), u=1.3)
    assert weak_continuity(front) < 0.5 * continuity(front)


def test_the_initial_mismatch_and_negative_density_are_measured():
    assert initial_mismatch(
        evidence(lambda t, y, x: 1 + t, initial={"density": np.full((60, 96), 1.25)})
    ) == pytest.approx(0.25)
    assert inadmissible(evidence(lambda t, y, x: np.where(x < 1, -0.5, 1))) == pytest.approx(0.25)


def test_indicators_keep_silent_where_they_do_not_apply():
    unnamed = evidence(carried, roles={})
    every = continuity, weak_continuity, mass_variance, momentum_variance, initial_mismatch, inadmissible
    assert [indicator(unnamed) for indicator in every] == [None] * 6
    assert momentum_variance(evidence(carried, conserved=["mass"])) is None


def test_weights_are_earned_never_negative_and_shrunk_towards_uncertainty():
    uncertainty, hidden, noise = np.exp(np.random.default_rng(0).normal(size=(3, 60)))
    errors = uncertainty * hidden
    signs = [
        {"uncertainty": u, "useful": h, "misleading": 1 / h, "noise": n}
        for u, h, n in zip(uncertainty, hidden, noise, strict=True)
    ]
    many, few = ErrorModel.fit(signs, errors), ErrorModel.fit(signs[:4], errors[:4])
    assert many.weights == pytest.approx(
        {"uncertainty": 1, "useful": 1, "misleading": 0, "noise": 0}, abs=0.15
    )
    assert min(many.weights.values()) >= 0 and few.weights["useful"] < 0.7 * many.weights["useful"]
    assert np.mean([many.estimate(row) for row in signs]) == pytest.approx(errors.mean())


def test_a_users_indicator_earns_a_weight_and_a_broken_one_is_named(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from toys import ridge\n"
        "def oracle(evidence):\n"
        "    return abs(evidence.fields['slope'] - ridge(evidence.params)['slope']).mean()\n"
        "def broken(evidence):\n"
        "    return -1\n"
    )
    good, bad = (
        Bench(toys.ridge, physics={"indicators": [f"{tmp_path}/mine.py:{n}"]}) for n in ("oracle", "broken")
    )
    assert good.tell(good.design(24)).learner.assess().weights["oracle"] > 0.3
    with pytest.raises(InputError, match="indicator broken failed"):
        bad.tell(bad.design(4)).learner.assess()


def test_the_flow_indicators_are_exact_in_three_dimensions():
    z = np.array([0, 0.1, 0.2, 0.3])
    t, zz, y, x = np.meshgrid(T, z, Y[:5], X[:6], indexing="ij")
    arrays = {"density": 1 + 3 * x + 5 * y + 11 * zz + 7 * t}
    arrays |= {f"velocity_{axis}": speed + 0 * t for axis, speed in zip("xyz", (1, -0.5, 2), strict=True)}
    fields = read_arrays({"t": T, "z": z, "y": Y[:5], "x": X[:6]} | arrays)
    roles = {name: name for name in arrays}
    leaking = Evidence(
        {}, fields, fields, np.arange(4), dict.fromkeys(arrays, 1.0), {}, roles, ["momentum_z"]
    )
    assert (
        continuity(leaking)
        == pytest.approx(weak_continuity(leaking))
        == pytest.approx((7 + 3 - 2.5 + 22) * 0.1, rel=1e-3)
    )
    assert momentum_variance(leaking) == pytest.approx(
        (7 * T).var() / arrays["density"].mean() ** 2, rel=1e-3
    )


def test_totals_on_a_mesh_count_cells_by_their_size():
    mesh = {"t": [0, 1], "points": [0, 1, 4], "cells": [[0, 1], [1, 2]]}

    def variance(later):
        fields = read_arrays(mesh | {"density": [[3, 1], later]})
        return mass_variance(
            Evidence({}, fields, fields, [0], {"density": 1}, {}, {"density": "density"}, ["mass"])
        )

    assert variance([0, 2]) == ROUNDING and variance([1, 3]) == pytest.approx(1 / 16)
