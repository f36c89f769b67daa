"""Conservation laws, as they are declared, scored and trained on."""

import numpy as np
import pytest
import torch
from helpers import Bench
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import Delaunay

from active_rmi import InputError, load_config
from active_rmi.data.evidence import Evidence
from active_rmi.data.expression import Expression
from active_rmi.learner.indicators.conservation import conservation
from active_rmi.learner.surrogates.neural.boxes import FACE_POINTS, SIDE, Boxes
from active_rmi.learner.surrogates.neural.coordinates import POSITION, TIME, Inputs, Outputs
from active_rmi.simulators import gas

T, X = np.linspace(0, 1, 5), np.linspace(0, 1, 48)
BURGERS = {"laws": {"u": {"density": "u", "flux_x": "u^2 / 2"}}}
LEFT = {"left": {"low": 0.6, "high": 1.2}}


def step(left, t, x, speed=0.5):
    """With a speed of a half, it is the shock that Rankine and Hugoniot give."""
    return left * (x < 0.2 + speed * left * t)


def dataset(simulate, space, physics):
    bench = Bench(simulate, space, physics=physics, surrogate="pod-gp")
    return bench.tell(bench.design(4)).learner.model().data


@given(st.floats(0.1, 9), st.floats(-9, 9))
def test_an_expression_is_the_same_in_python_numpy_and_torch(a, b):
    expression = Expression("-a^2 / (1 + abs(b)) +\n sqrt(a) * maximum(b, 2) - 2**-1 * sin(pi * b)")
    expected = -(a**2) / (1 + abs(b)) + a**0.5 * max(b, 2) - np.sin(np.pi * b) / 2
    assert expression.names == {"a", "b"}
    for library in (np, torch):
        values = {name: library.asarray(value, dtype=library.float64) for name, value in (("a", a), ("b", b))}
        assert float(expression(values, library)) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    "text", ["__import__('os')", "u.real", "u[0]", "u if u else 1", "2 u", "'u'", "", "u+" * 900]
)
def test_what_is_not_arithmetic_is_refused_with_its_key(text):
    with pytest.raises(InputError, match=r"physics\.laws\.mine\.density"):
        load_config({"parameters": LEFT, "physics": {"laws": {"mine": {"density": text}}}})


def test_a_law_that_names_no_field_says_which_there_are():
    with pytest.raises(InputError, match=r"laws\.u: 'u' is no field or parameter\. There are v, left"):
        dataset(lambda p: {"t": T, "x": X, "v": step(p["left"], T[:, None], X)}, LEFT, BURGERS)


def test_a_true_shock_leaves_no_residual_in_boxes_and_a_slow_one_does():
    data = dataset(lambda p: {"t": T, "x": X, "u": step(p["left"], T[:, None], X)}, LEFT, BURGERS)
    outputs, point, rng = Outputs.of(data), np.array([[0.5]]), np.random.default_rng(0)
    boxes = Boxes.of(data, outputs)
    rows = boxes.rows(Inputs.of(data), point, np.arange(256)[:, None].repeat(64, axis=1), FACE_POINTS, rng)
    x, t = (rows[..., 0] / POSITION + 1) / 2, (rows[..., 1] / TIME + 1) / 2

    def residual(speed):
        values = (step(0.9, t, x, speed)[..., None] - outputs.middle[0]) / outputs.span[0]
        return boxes.residuals(values, point).mean(dim=-1).abs().max()

    assert residual(0.5) < 0.01 and residual(0.3) > 0.08


def test_boxes_keep_out_of_a_hole_in_a_mesh():
    points = np.random.default_rng(0).random((6000, 2))
    points = points[np.hypot(*(points - 0.5).T) > 0.25]
    mesh = {"t": T, "points": points, "cells": Delaunay(points).simplices}
    data = dataset(lambda p: mesh | {"u": step(p["left"], T[:, None], points[:, 0])}, LEFT, BURGERS)
    centres = Boxes.of(data, Outputs.of(data)).corners[:, 1:] + SIDE / 2
    assert len(centres) > 200 and np.hypot(*(centres - 0.5).T).min() > 0.27


@pytest.mark.parametrize(
    ("preset", "dimensions"), [("blast-wave", 1), ("shock-bubble", 2), ("shock-bubble-3d", 3)]
)
def test_the_gas_solver_obeys_the_laws_that_its_presets_declare(preset, dimensions):
    config = load_config(preset)
    options = config.simulator.options | {
        "dimensions": dimensions,
        "cells": 96 if dimensions < 3 else 48,
        "frames": 13,
        "end_time": 0.12,
    }
    space = {name: parameter.model_dump() for name, parameter in config.parameters.items()}
    data = dataset(lambda p: gas.simulate(p, None, **options), space, {"laws": config.physics.laws})
    assert {"mass", "momentum_x", "energy"} <= set(data.laws.names)
    run = data.fields(data.samples[0])

    def score(fields):
        return conservation(
            Evidence(data.samples[0].params, fields, fields, np.arange(12), {}, {}, {}, (), data.laws)
        )

    assert score(run) < 0.2 * score(type(run)(run.layout, run.values[::-1].copy()))


def carried(p):
    return {
        "t": T,
        "x": X,
        "u": np.sin(6 * (X - p["speed"] * T[:, None]) + p["a"])
        + p["b"] * np.cos(11 * (X - p["speed"] * T[:, None])),
    }


def trained(flux, **table):
    space = {name: {"low": 0, "high": high} for name, high in (("speed", 1), ("a", 4), ("b", 1))}
    physics = {"laws": {"u": {"density": "u", "flux_x": flux}}}
    bench = Bench(
        carried,
        space,
        lambda p: {"u": carried(p)["u"][0]},
        physics,
        surrogate="neural-field",
        **{"neural-field": {"steps": 1000} | table},
    )
    model = bench.tell(bench.design(6)).learner.model()
    return model.surrogate.state.get("penalty"), bench.errors(bench.design(16, seed=1)).mean(), model


@pytest.mark.slow
def test_a_true_law_proves_its_weight_and_lowers_the_error_and_a_false_one_gets_none():
    (penalty, error, model), (false, *_) = trained("speed * u"), trained("-2 * u")
    assert penalty > 0 and false == 0
    assert error < 0.75 * trained("speed * u", penalty=0)[1]
    assert model.signs(np.full(3, 0.5))["conservation"] > 0
