"""Faults of the model and the strategies, as a campaign meets them."""

import numpy as np
import pytest
import toys
from helpers import FRONT, Bench

from active_rmi.data.run import point_key


@pytest.mark.slow
def test_sixteen_runs_in_flight_are_all_apart(rig):
    def release_once_full(progress):
        if progress.running == 16:
            rig.release()

    rig.edit('"sobol"', '"hybrid"')
    rig.campaign.run(6)
    rig.hold("all")
    runs = rig.campaign.run(22, workers=16, report=release_once_full).status.runs
    points = rig.campaign.config.space.to_unit(run.params for run in runs)
    distances = np.linalg.norm(points[:, None] - points, axis=2) + np.eye(22)
    assert len({point_key(run.params) for run in runs}) == 22 and distances.min() > 0.02
    assert {run.origin for run in runs[6:]} == {"hybrid"}


def test_a_fit_that_fails_is_reported_and_loses_no_run(rig):
    (rig.folder / "broken.py").write_text(
        "from active_rmi.learner.surrogates.pod_gp import PodGP\n"
        "class Model(PodGP):\n"
        "    def fit(self, *_):\n"
        "        raise ArithmeticError('not positive definite')\n"
    )
    rig.edit('"pod-gp"', '"broken.py:Model"')
    rig.edit('"sobol"', '"variance"')
    troubles = set()
    status = rig.campaign.run(8, report=lambda progress: troubles.add(progress.trouble)).status
    assert "ArithmeticError: not positive definite" in troubles and status.runs[-1].origin == "space-filling"
    assert rig.runs("started") == rig.runs("finished") == list(range(8)) and status.completed == 8


@pytest.mark.slow
@pytest.mark.parametrize("surrogate", ["local-gp", "pod-gp"])
def test_a_query_alone_equals_the_same_in_a_shuffled_batch(surrogate):
    bench = Bench(toys.front, FRONT, toys.front_start, surrogate=surrogate)
    known = bench.design(8)
    points = [*bench.design(2, seed=1), known[0], known[0] | {"k": 90}]  # new, simulated, out of bounds
    model = bench.tell(known).learner.model()
    shuffled = [points[index] for index in (2, 0, 3, 1)]
    for point, batched in zip(shuffled, model.predict(shuffled), strict=True):
        [alone] = model.predict([point])
        np.testing.assert_allclose([alone.values, alone.std], [batched.values, batched.std], atol=1e-5)
        assert np.isfinite(alone.std).all() and (alone.std >= 0).all()
