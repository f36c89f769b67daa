import os
import shutil

import numpy as np
import pytest
import torch
import toys
from helpers import Bench, toy_config, toy_file
from helpers import start as start_command

from active_rmi import Campaign, load_model
from active_rmi.learner.surrogates.neural import examples, lineage, trials
from active_rmi.learner.surrogates.neural.coordinates import Outputs
from active_rmi.learner.surrogates.neural.soap import Soap
from active_rmi.learner.surrogates.neural.training import Trainer

T, X = np.linspace(0, 1, 6), np.linspace(0, 1, 64)
SPACE = {"start": {"low": 0.1, "high": 0.4}, "speed": {"low": 0.1, "high": 0.5}}
SMALL, TINY = {"width": 24, "depth": 3, "steps": 1000}, {"width": 4, "depth": 2, "steps": 5}
POINT = {"start": 0.22, "speed": 0.37}


def shock(p, t=T):
    """A sharp front, and a pulse at it which is zero nearly everywhere."""
    ahead = 60 * (X - p["start"] - p["speed"] * t[:, None])
    return {"t": t, "x": X, "pressure": 1.01 - np.tanh(ahead), "pulse": np.maximum(1 - ahead**2 / 9, 0)}


def start(p):
    return {"pressure": shock(p)["pressure"][0]}


def bench(runs, table=SMALL, simulate=shock, initial_state=start, surrogate="neural-field", **more):
    made = Bench(simulate, SPACE, initial_state, surrogate=surrogate, **{"neural-field": table}, **more)
    return made.tell(made.design(runs))


@pytest.fixture(scope="module")
def trained():
    return bench(10)


@pytest.fixture
def trainings(monkeypatch):
    """The start, the points and the steps of each."""
    seen, train = [], Trainer.train

    def noted(self, ensemble, steps, *rest):
        seen.append((ensemble, self.runs.points[self.runs.used].numpy(), steps))
        return train(self, ensemble, steps, *rest)

    monkeypatch.setattr(Trainer, "train", noted)
    return seen


def test_where_a_shock_moves_it_beats_pod_with_four_times_the_runs_and_knows_its_error(trained):
    unseen = trained.design(24, seed=1)
    error = trained.errors(unseen).mean()
    assert error < bench(40, surrogate="pod-gp").errors(unseen).mean() / 2
    assert error / 2 < trained.learner.assess().space_error < 3 * error
    for point in unseen:
        prediction = trained.learner.predict(point)
        assert prediction["pressure"].min() > 0 and prediction["pulse"].max(axis=1).min() > 0.6


def test_between_frames_a_shock_is_in_one_place(trained):
    truth, ends = shock(POINT, np.array([0.5]))["pressure"], shock(POINT, T[2:4])["pressure"]
    found = trained.learner.predict(POINT, [0.5])["pressure"]
    assert np.abs(found - truth).mean() < np.abs(ends.mean(axis=0) - truth).mean() / 2


def test_it_carries_on_from_its_weights_and_validates_only_on_runs_that_they_had_not_seen(trainings):
    growing = bench(9, TINY)
    first = growing.learner.model()
    model = growing.tell(growing.design(2, seed=1)).learner.model()
    (_, blind, _), (_, whole, _), (carried, every, _) = trainings
    assert (len(blind), len(whole), len(every)) == (6, 9, 11)
    assert torch.equal(carried.hidden, first.surrogate._lineage.ensemble().hidden)
    taught = {id(trainings[1][0]): blind, id(carried): whole}  # what each ensemble had seen
    assert len(model.validated_runs) == 5
    for run in model.validated_runs:
        own = model.surrogate._lineage.ensemble(run).hidden
        [seen] = [taught[id(e)] for e, *_ in trainings[1:] if torch.equal(e.hidden, own)]
        assert not (seen == model.data.points[run]).all(axis=1).any()


def test_a_field_whose_range_grows_manyfold_is_trained_from_nothing(trainings):
    growing = bench(6, TINY, lambda p: shock(p) | {"pulse": shock(p)["pulse"] * (1 + 99 * (p == POINT))})
    growing.learner.model()
    growing.tell([POINT]).learner.model()
    assert [len(points) for _, points, _ in trainings] == [4, 6, 5, 7]


def test_runs_beyond_its_memory_are_sampled_evenly_and_exactly(monkeypatch):
    monkeypatch.setattr(examples, "MOST_BYTES", 8 * 16 * 120)
    monkeypatch.setattr("active_rmi.learner.dataset.READ_BYTES", 1100)  # two frames at a time
    data = bench(8, surrogate="pod-gp").learner.model().data
    drawn = examples.from_runs(data, outputs := Outputs.of(data), 10**6, np.random.default_rng(0))
    assert drawn.values.shape == (8, 120, 2) and np.bincount(drawn.frames[3]).tolist() == [20] * 6
    expected = data.table()[np.arange(8)[:, None], drawn.frames, :, drawn.cells]
    gain, shift = outputs.to_channels(data.encoding)
    np.testing.assert_allclose(drawn.values * gain + shift, expected, atol=1e-6)


@pytest.mark.parametrize(("offset", "used"), [(0, True), (0.3, False)])
def test_an_initial_state_is_learned_from_only_if_the_runs_start_with_it(offset, used):
    own = bench(4, initial_state=lambda p: {"pressure": start(p)["pressure"] + offset}, surrogate="pod-gp")
    data = own.learner.model().data
    drawn = examples.from_initial_states(data, Outputs.of(data), np.random.default_rng(0))
    assert (drawn is not None) == used
    assert not used or (drawn.values[..., 0].isfinite().all() and drawn.values[..., 1].isnan().all())


def test_soap_is_not_slowed_by_a_skewed_problem():
    generator = torch.Generator().manual_seed(0)
    turn = torch.linalg.qr(torch.randn(12, 12, generator=generator))[0]
    inputs = torch.randn(200, 12, generator=generator) * torch.logspace(0, -3, 12) @ turn
    truth, weights = torch.randn(2, 12, 3, generator=generator), torch.zeros(2, 12, 3)
    optimiser = Soap(weights)
    for step in range(600):
        optimiser.step(inputs.T @ (inputs @ (weights - truth)), 0.1 * (1 - step / 600))
    assert (weights - truth).abs().mean() < 0.02


def test_training_follows_what_a_simulation_costs(tmp_path, trainings, monkeypatch):
    monkeypatch.setattr(lineage, "STEPS", {0: 5, 30: 10, 600: 20})
    learner = {"surrogate": "neural-field", "neural-field": {"width": 4, "depth": 2}}
    campaign = Campaign(tmp_path, toy_config() | {"learner": learner})
    campaign.run(4, executor="local", sync=True)
    assert trainings[-1][2] == 5
    for marker in tmp_path.glob("runs/*/attempt-1/started"):
        os.utime(marker, (0, marker.stat().st_mtime - 1800))
    (tmp_path / "model.json").unlink()
    Campaign.open(tmp_path).fit()
    assert trainings[-1][2] == 20


@pytest.mark.slow
def test_it_resumes_to_the_same_points_exports_small_and_outlives_its_weights(tmp_path):
    config = toy_config() | {"learner": {"surrogate": "neural-field", "neural-field": TINY}}
    whole = Campaign(tmp_path / "whole", config).run(14, executor="local", sync=True).status
    for budget in (10, 14):
        (campaign := Campaign(tmp_path / "cut", config)).run(budget, executor="local", sync=True)
    assert [run.params for run in campaign.status().runs] == [run.params for run in whole.runs]
    point = campaign.config.space.centre
    campaign.export_model(tmp_path / "model")
    np.testing.assert_array_equal(
        load_model(tmp_path / "model").predict(point).values, campaign.predict(point).values
    )
    assert sum(file.stat().st_size for file in (tmp_path / "model").iterdir()) < 60_000
    shutil.rmtree(campaign.folder / "checkpoints")
    assert np.isfinite(Campaign.open(campaign.folder).predict(point).std).all()


def test_auto_chooses_it_where_a_shock_moves():
    rivals = bench(12, SMALL | {"steps": 500}, initial_state=None, surrogate="auto")
    assert rivals.learner.model().surrogate.state["shares"].get("neural-field", 0) >= 0.8


def test_auto_spares_it_on_a_smooth_problem_and_after_a_brief_training_that_is_far_off(trainings):
    smooth = Bench(toys.wave, surrogate="auto")
    for count in (6, 4, 14):
        assert smooth.tell(smooth.design(count, seed=count)).learner.model().surrogate.name == "pod-gp"
    assert not trainings

    def fine(p):  # rows that are alike teach the local GP, and are far too many for a small network
        return {"t": T, "x": 1e-3 * np.arange(900), "u": (1 + T[:, None]) * ripple(p)["u"] ** 3}

    def ripple(p):
        return {"u": np.sin((0.5 + p["start"]) * np.arange(900) + 40 * p["speed"])}

    local = bench(10, simulate=fine, initial_state=lambda p: {"u": fine(p)["u"][0]}, surrogate="auto")
    assert local.learner.model().surrogate.name == "local-gp"
    assert [steps for *_, steps in trainings] == [trials.BRIEF_STEPS]


@pytest.mark.slow
def test_on_ray_its_members_are_spread_over_workers_and_train_as_on_one(tmp_path):
    found = []
    for workers in (1, 2):
        table = f"[learner.neural-field]\nwidth = 4\ndepth = 2\nsteps = 8\nmembers = 3\nworkers = {workers}"
        options = "--config", toy_file(tmp_path, extra=table), "--dir", tmp_path / str(workers)
        assert (
            start_command("loop", "--budget", 6, "--sync", "--surrogate", "neural-field", *options).wait()
            == 0
        )
        found.append(Campaign.open(tmp_path / str(workers)).predict({"a": 1.3, "k": 2}).values)
    np.testing.assert_allclose(*found, atol=0.02)
