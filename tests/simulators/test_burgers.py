import numpy as np
from helpers import Bench

from active_rmi.simulators import burgers

POINT = {"a": 0.8, "w": 1.0}


def exact(x, t):
    """By characteristics: u = u0(x - u t)."""
    u = np.zeros_like(x)
    for _ in range(200):
        u = 0.8 * np.exp(-0.5 * ((x - u * t + 3) % 6 - 3) ** 2)
    return u


def test_it_converges_to_the_exact_solution_at_first_order():
    errors = []
    for points in (251, 501):
        output = burgers.simulate(POINT, None, points=points, steps=points - 1)
        errors.append(np.abs(output["u"][-1] - exact(output["x"], 1.0)).mean())
    assert errors[1] < 2e-3 and 1.8 < errors[0] / errors[1] < 2.2


def test_the_residual_vanishes_at_a_run_and_grows_away_from_the_runs():
    bench = Bench(
        lambda params: burgers.simulate(params, None, points=101, steps=50),
        {"a": {"low": 0.7, "high": 0.9}, "w": {"low": 0.9, "high": 1.1}},
        physics={"indicators": ["active_rmi.simulators.burgers:residual"]},
    )
    model = bench.tell(bench.design(6)).learner.model()
    at_a_run, far = (model.signs(point)["residual"] for point in (model.data.points[0], np.array([1.5, 1.5])))
    assert at_a_run < 1e-4 and far > 30 * at_a_run
