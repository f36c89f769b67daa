import numpy as np
import pytest
import toys
from helpers import FRONT, WAVE, Bench
from scipy.spatial.distance import cdist, pdist
from scipy.stats import gmean, qmc

from active_rmi.learner.surrogates.pod_gp import PodGP

ADAPTIVE = ["variance", "ivr", "physics", "lcmd", "sbal", "hybrid"]


def unit(bench, proposals):
    return bench.space.to_unit(proposal.params for proposal in proposals)


@pytest.mark.parametrize("strategy", ADAPTIVE)
def test_a_batch_keeps_clear_of_itself_and_of_pending_runs(strategy):
    bench = Bench(toys.front, FRONT, strategy=strategy)
    bench.run(8, batch=8)
    pending = bench.learner.ask(8)
    batch = bench.learner.ask(8, [proposal.params for proposal in pending])
    assert pdist(np.vstack([bench.learner.model().data.points, unit(bench, pending + batch)])).min() > 0.04
    assert all(proposal.origin == strategy and "score" in proposal.scores for proposal in batch)


def test_the_local_model_spreads_a_batch_too():
    bench = Bench(toys.front, FRONT, toys.front_start)
    bench.run(8, batch=8)
    batch = bench.learner.ask(12)
    assert pdist(unit(bench, batch)).min() > 0.08
    assert {"estimated_error", "physics_factor"} <= batch[0].scores.keys()


def test_sobol_is_the_sobol_sequence_however_it_is_asked_for():
    bench = Bench(toys.wave, strategy="sobol", seed=5)
    np.testing.assert_allclose(
        unit(bench, bench.run(16, batch=3)), qmc.Sobol(2, rng=5).random(16), atol=1e-12
    )


def test_lhs_puts_one_point_in_every_stratum():
    bench = Bench(toys.wave, strategy="lhs", initial=4)
    strata = (unit(bench, bench.run(20, batch=3)) * 20).astype(int)
    assert (np.sort(strata, axis=0) == np.arange(20)[:, None]).all()


def test_random_points_are_uniform_and_seeded():
    first, again = (Bench(toys.wave, strategy="random").learner.ask(200) for _ in range(2))
    assert first == again
    assert np.histogram([proposal.params["a"] for proposal in first], 4, (1, 2))[0].min() > 30


def test_the_largest_variance_beats_sobol_in_the_corners():
    worst = {}
    for strategy in ("sobol", "variance"):
        bench = Bench(toys.wave, strategy=strategy)
        bench.run(14, batch=2)
        worst[strategy] = bench.errors([{"a": a, "k": k} for a in (1, 2) for k in (1, 4)]).max()
    assert worst["variance"] < 0.75 * worst["sobol"]


def test_hybrid_lowers_the_worst_error_at_no_cost_to_the_mean():
    def mean_and_worst(strategy, seed):
        bench = Bench(toys.wave, WAVE | {"k": {"low": 1, "high": 16}}, strategy=strategy, seed=seed)
        bench.run(16)
        errors = bench.errors(bench.design(32, seed=1))
        return np.array([errors.mean(), errors.max()])

    mean, worst = gmean([mean_and_worst("hybrid", seed) / mean_and_worst("sobol", seed) for seed in range(4)])
    assert mean < 1 and worst < 0.85


def test_a_region_that_crashes_is_avoided_and_flagged():
    def fragile(params):
        if params["a"] > 1.6 and params["k"] > 2.8:
            raise ArithmeticError
        return toys.wave(params)

    bench = Bench(fragile, strategy="variance")
    bench.run(32)
    failed = len(bench.failed)
    bench.run(16)
    assert failed >= 2 and len(bench.failed) - failed <= 3
    assert "have failed" in bench.learner.predict({"a": 1.95, "k": 3.9}).warnings[0]
    assert not bench.learner.predict({"a": 1.2, "k": 1.5}).warnings


def test_other_units_give_the_same_proposals_and_error():
    def rescaled(params):
        output = toys.wave({"a": params["a"] * 1e19, "k": params["k"] / 1e11})
        return output | {"height": output["height"] * 1e-19, "slope": output["slope"] * 1e11}

    plain = Bench(toys.wave, WAVE)
    other = Bench(rescaled, {"a": {"low": 1e-19, "high": 2e-19}, "k": {"low": 1e11, "high": 4e11}})
    np.testing.assert_allclose(unit(plain, plain.run(12)), unit(other, other.run(12)), atol=1e-9)
    assert plain.learner.assess().space_error == pytest.approx(other.learner.assess().space_error, rel=0.02)


def test_a_fit_that_fails_is_reported_and_space_is_filled(monkeypatch):
    bench = Bench(toys.wave)
    bench.run(6)
    monkeypatch.setattr(PodGP, "fit", lambda *_: np.linalg.cholesky(-np.eye(2)))
    bench.tell(bench.design(1))
    assert [proposal.origin for proposal in bench.learner.ask(2)] == ["space-filling"] * 2
    assert "not positive definite" in bench.learner.trouble and bench.learner.assess() is None


def test_a_pool_gives_each_of_its_points_once():
    bench = Bench(toys.wave)
    pool = bench.design(10)
    bench.tell(proposal.params for proposal in bench.learner.ask(6, pool=pool))
    rest = [proposal.params for proposal in bench.learner.ask(9, pool=pool)]
    assert sorted(map(str, [sample.params for sample in bench.samples] + rest)) == sorted(map(str, pool))


def test_a_users_strategy_is_one_short_function(tmp_path):
    (tmp_path / "mine.py").write_text("def steep(menu):\n    return menu.best(menu.candidates[:, 1])\n")
    bench = Bench(toys.wave, strategy=f"{tmp_path}/mine.py:steep")
    chosen = bench.run(8)[6:]
    assert [proposal.origin for proposal in chosen] == ["mine.py:steep"] * 2
    assert unit(bench, chosen)[:, 1].min() > 0.95 and cdist(*unit(bench, chosen)[:, None]) > 0
