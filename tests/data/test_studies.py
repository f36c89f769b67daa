"""Choices, fixed values, constraints and distributions, in the space and in the files that hold points."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from active_rmi import InputError, load_config
from active_rmi.io.table import format_points, read_points

UNIT = {"low": 0, "high": 1}
PARAMETERS = {
    "eos": {"choices": ["mean", "1,5", "Tabular"], "weights": [1, 1, 2]},
    "gamma": {"value": 1.4},
    "cells": {"value": 64},
    "lambda": UNIT,
    "speed": {"low": 0.1, "high": 0.21, "distribution": {"name": "norm", "loc": 0.2, "scale": 0.01}},
}
RULES = {"thick": "lambda + speed <= 0.9", "tables": "eos != 'Tabular' or 0.2 < lambda"}


def space_of(parameters=PARAMETERS, **constraints):
    return load_config({"parameters": parameters, "constraints": constraints}).space


SPACE = space_of(**RULES)


def is_allowed(point):
    return point["lambda"] + point["speed"] <= 0.9 and (point["eos"] != "Tabular" or point["lambda"] > 0.2)


def test_draws_follow_the_distributions_cut_at_the_bounds():
    space = space_of(
        PARAMETERS
        | {"n": {"low": 1, "high": 9, "integer": True, "distribution": {"name": "poisson", "mu": 2}}}
        | {
            "mu": {
                "low": 1,
                "high": 1e4,
                "scale": "log",
                "distribution": {"name": "lognorm", "s": 1, "scale": 100},
            }
        }
    )
    for points in (space.points(space.sobol(4096, 0)), space.random(4096, 0)):
        columns = {name: np.array([point[name] for point in points]) for name in space.names}
        assert stats.kstest(columns["speed"], stats.truncnorm(-10, 1, 0.2, 0.01).cdf).statistic < 0.025
        assert stats.kstest(np.log(columns["mu"] / 100), "norm").statistic < 0.025
        assert (columns["n"] == 1).mean() == pytest.approx(2 / (np.e**2 - 1), abs=0.02)
        assert (columns["eos"] == "Tabular").mean() == pytest.approx(0.5, abs=0.02)
        assert {(p["gamma"], p["cells"], type(p["cells"])) for p in points} == {(1.4, 64, int)}


def test_the_density_is_that_of_the_draws():
    parameter = {"low": 1, "high": 50, "scale": "log", "distribution": {"name": "gamma", "a": 3, "scale": 2}}
    space, positions = space_of({"mu": parameter}), np.linspace(0, 1, 2001)[:, None]
    mean = np.average(positions[:, 0], weights=np.exp(space.log_density(positions)))
    assert space.sobol(4096, 0).mean() == pytest.approx(mean, abs=1e-3)


def test_draws_fill_the_feasible_part_evenly_and_more_begin_with_the_fewer():
    space = space_of({"a": UNIT, "b": UNIT}, triangle=in_the_triangle)
    rows = space.sobol(1000, 3)
    assert rows.sum(axis=1).max() <= 1 and rows.mean(axis=0) == pytest.approx([1 / 3] * 2, abs=0.005)
    np.testing.assert_array_equal(space.sobol(7, 3, skip=5), rows[5:12])
    assert space.random(40, 1)[:9] == space.random(9, 1)


def in_the_triangle(point):
    return point["a"] + point["b"] <= 1


@given(st.lists(st.floats(-0.5, 1.5), min_size=7, max_size=7))
def test_any_row_snaps_to_a_point_that_can_be_simulated(row):
    point = SPACE.from_unit(snapped := SPACE.snap(np.array([row]))[0])
    assert is_allowed(point) and not SPACE.outside(point)
    np.testing.assert_allclose(SPACE.to_unit([point])[0], snapped, atol=1e-12)


def test_the_centre_is_feasible_and_no_choice_lies_between_two_others():
    ring = space_of({"a": UNIT, "b": UNIT}, ring="(a - 0.5)^2 + (b - 0.5)^2 > 0.1")
    assert not ring.outside(ring.centre)
    rows = SPACE.to_unit(SPACE.centre | {"eos": name} for name in SPACE.choices["eos"])
    assert len({np.linalg.norm(rows[i] - rows[i - 1]) for i in range(3)}) == 1


def test_a_discrete_space_counts_its_feasible_points():
    whole = {"low": 1, "high": 4, "integer": True}
    assert space_of({"i": whole, "j": whole, "eos": {"choices": ["a", "b"]}}, ordered="i < j").size == 12


@pytest.mark.parametrize(
    ("change", "constraint", "message"),
    [
        ({}, "speed > 1", "None of 32,768 random points meets"),
        ({}, "lambda < 0.0003", "Only 0.0.% of the space"),
        ({}, "lambda == 0.5", "In place of an equality"),
        ({}, "lambda + speed", "must compare two sides"),
        ({}, "lambda = 1", "is not a condition"),
        ({}, "depth < 1", "'depth' is not one of the parameters"),
        ({}, "eos < 1", "eos is a choice"),
        ({}, "eos == 'tabular'", "'tabular' is not a choice of eos"),
        ({}, "open('made', 'w') < 1", "cannot be used"),
        ({}, "lambda.real < 1", "cannot be used"),
        ({}, "math:floor", "failed at"),
        ({}, "builtins:len", "must return True or False"),
        ({"eos": {"choices": ["a", "A"]}}, None, "listed twice"),
        ({"eos": {"choices": ["a", "b"], "weights": [1]}}, None, "one weight for each"),
        ({"eos": {"choices": [1, 2]}}, None, r"parameters\.eos\.choices\.0: .*string"),
        ({"gamma": {"value": 1, "low": 0}}, None, "give a value, or low and high"),
        ({"speed": UNIT | {"distribution": {"name": "gauss"}}}, None, "not a distribution of scipy.stats"),
        ({"speed": UNIT | {"distribution": {"name": "norm", "mean": 1}}}, None, "takes the keys loc, scale"),
        ({"speed": UNIT | {"distribution": {"name": "norm", "scale": -1}}}, None, "must be positive"),
        ({"speed": UNIT | {"distribution": {"name": "norm", "loc": 200}}}, None, "Check its units"),
        ({"speed": UNIT | {"distribution": {"name": "poisson", "mu": 1}}}, None, "needs integer = true"),
    ],
)
def test_a_mistake_is_named_at_once(change, constraint, message):
    with pytest.raises(InputError, match=message):
        space_of(PARAMETERS | change, **({"rule": constraint} if constraint else {}))


def test_a_table_holds_choices_in_any_case_and_may_leave_out_what_is_fixed(tmp_path):
    points = SPACE.random(12, 0)
    (file := tmp_path / "points.csv").write_text(format_points(points, SPACE))
    assert [row.params for row in read_points(file, SPACE)] == points
    file.write_text("EOS;speed;lambda\nmean;0,2;0,5\ntabular;0,2;0,5\nideal;0,2;0,5\n")
    with pytest.raises(InputError, match="line 4: eos must be one of mean, 1,5, Tabular, not 'ideal'"):
        read_points(file, SPACE)
    file.write_text(file.read_text().replace("ideal", "1,5"))
    assert [(row.params["eos"], row.params["gamma"]) for row in read_points(file, SPACE)] == [
        (name, 1.4) for name in ("mean", "Tabular", "1,5")
    ]


def test_a_preset_may_have_a_parameter_fixed():
    config = load_config({"extends": "impact", "parameters": {"b": {"value": 0.2}}})
    assert (config.space.free, config.units["b"], config.initial_runs) == (["q", "s"], "cm", 6)
